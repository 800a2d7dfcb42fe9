#pragma once

#include <vector>

#include "codegen/kernel/kernel.h"
#include "codegen/stage/stage.h"
#include "codegen/target.h"

namespace quorem::codegen {

/// A kernel for each stage, in order, and a second for a reduction with too few outputs to share
/// out, which combines partial results. The slot of each argument is the number of its array;
/// arrays for partial results are added to `pipeline`.
std::vector<Kernel> schedule(Pipeline& pipeline, const Target& target);

}  // namespace quorem::codegen
