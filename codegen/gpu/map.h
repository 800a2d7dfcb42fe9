#pragma once

#include <string>

#include "codegen/kernel/kernel.h"
#include "codegen/stage/stage.h"

namespace quorem::codegen::gpu {

/// For a normalised definition with no reduction. Neighbouring invocations store neighbouring
/// elements or vectors; loads that run along another loop go through tiles of shared memory.
Kernel write_map(Pipeline& pipeline, const Definition& definition, const Target& target,
                 const std::string& suffix);

}  // namespace quorem::codegen::gpu
