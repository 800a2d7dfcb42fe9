#pragma once

#include <vector>

#include "codegen/ir/stage/stage.h"
#include "codegen/ir/target.h"

namespace quorem::fusion {

/// Producer-consumer fusion, as by Halide's `compute_at`. Moves each definition whose array only
/// one stage reads, row by row, into that stage, where the array becomes scratch. This makes
/// softmax, a norm or attention one kernel. Stages that are fused already stay so; arrays for which
/// `kept` is set stay whole. One that is `saved` may join its first reader and be stored as well.
void group_stages(codegen::Pipeline& pipeline, const std::vector<bool>& kept,
                  const codegen::Target& target, const std::vector<bool>& saved = {});

/// For a GPU, before `group_stages`: makes one stage of each attention that it can stream. Extends
/// `kept` to the new arrays.
void group_streams(codegen::Pipeline& pipeline, std::vector<bool>& kept,
                   const codegen::Target& target);

}  // namespace quorem::fusion
