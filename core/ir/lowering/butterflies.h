#pragma once

#include "core/ir/lowering/parts.h"

namespace quorem::graph::lowering {

/// A Fourier step as Stockham's autosort FFT, decimated in frequency: a Stack of butterflies on
/// views for each pass. The result is interleaved.
Real write_fourier(const Fourier& fourier, const Parts& values, const Real& twiddle_factors);

}  // namespace quorem::graph::lowering
