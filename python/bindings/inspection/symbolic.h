#pragma once

#include <pybind11/pybind11.h>

#include "quorem/symbolic/formula.h"

namespace quorem::python {

/// An Index or a Predicate that prints, and is walked, as `formula` is written.
pybind11::object formula_object(const symbolic::Formula& formula);

}  // namespace quorem::python
