#pragma once

#include <vector>

#include "codegen/ir/stage/stage.h"
#include "core/compiler/fusion/uses.h"

namespace quorem::fusion {

/// Adds to `pipeline` an array for each stored step, and a stage for each definition. Returns each
/// step's array, or -1. A step that is an identity view of an array aliases that array.
std::vector<int> build_definitions(const graph::Program& program, Placement& placement,
                                   codegen::Pipeline& pipeline);

/// The array that `definition` copies whole and in order, or -1.
int copied_array(const codegen::Pipeline& pipeline, const codegen::Definition& definition);

}  // namespace quorem::fusion
