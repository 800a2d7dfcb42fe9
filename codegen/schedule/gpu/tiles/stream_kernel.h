#pragma once

#include <string>

#include "codegen/schedule/gpu/tiles/stream_plan.h"

namespace quorem::codegen::gpu {

/// FlashAttention on the GPU, forward or backward, for any stage that has a StreamPlan.
Kernel write_stream(Pipeline& pipeline, StreamPlan plan, const Target& target,
                    const std::string& name);

}  // namespace quorem::codegen::gpu
