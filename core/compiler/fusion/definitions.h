#pragma once

#include <vector>

#include "codegen/ir/stage/stage.h"
#include "core/compiler/fusion/uses.h"

namespace quorem::fusion {

/// Adds to `pipeline` the arrays of the steps that have one, and a stage for each definition.
/// Returns each step's array, or -1. A step that only shows an array in its own order shares it.
std::vector<int> build_definitions(const graph::Program& program, Placement& placement,
                                   codegen::Pipeline& pipeline);

/// The array that `definition` copies whole and in order, or -1.
int copied_array(const codegen::Pipeline& pipeline, const codegen::Definition& definition);

}  // namespace quorem::fusion
