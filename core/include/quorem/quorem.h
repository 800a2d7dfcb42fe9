#pragma once

// The whole tensor API. Functions follow the Python array API standard, then NumPy.

#include "quorem/contract.h"
#include "quorem/creation.h"
#include "quorem/device.h"
#include "quorem/dtype.h"
#include "quorem/dtype_functions.h"
#include "quorem/elementwise.h"
#include "quorem/equations.h"
#include "quorem/errors.h"
#include "quorem/inspect.h"
#include "quorem/jit.h"
#include "quorem/linear_algebra.h"
#include "quorem/manipulation.h"
#include "quorem/nn.h"
#include "quorem/quantization.h"
#include "quorem/reductions.h"
#include "quorem/scalar.h"
#include "quorem/scans.h"
#include "quorem/shape.h"
#include "quorem/sorting.h"
#include "quorem/tensor.h"
