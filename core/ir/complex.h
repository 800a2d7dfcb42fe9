#pragma once

#include "core/ir/program.h"

// Complex numbers in the graph IR. Views, selections, sums and loops take them as they take reals,
// but no Constant or Parameter is one, and nothing multiplies along an axis or orders them.

namespace quorem::graph {

/// Whether an Elementwise step may have complex operands: Where, a Cast between complex dtypes, and
/// the holomorphic functions.
bool takes_complex(codegen::Operation operation);

/// The same program in real numbers, with each Fourier step written out as butterflies. A complex
/// input or output gains a last axis for its two parts, so its bytes are the same. So do the
/// operands and the result of a LibraryCall, where that axis has size 1 if they are real.
Program lowered(const Program& program);

}  // namespace quorem::graph
