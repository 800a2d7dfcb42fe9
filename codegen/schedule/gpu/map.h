#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/schedule/common/emit_context.h"

namespace quorem::codegen::gpu {

/// Elementwise kernels and transposes on the GPU, for a normalised definition with no reduction.
/// Stores are coalesced; loads that are contiguous along another loop go through shared memory.
Kernel write_map(Pipeline& pipeline, const Definition& definition, const Target& target,
                 const std::string& suffix);

/// A kernel that runs `body` in one invocation for each element of `loops`.
Kernel write_elements(Pipeline& pipeline, const std::vector<Index>& loops, int lanes,
                      const Target& target, const std::string& name,
                      const std::function<void(EmitContext&)>& body);

}  // namespace quorem::codegen::gpu
