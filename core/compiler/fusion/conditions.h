#pragma once

#include <optional>
#include <vector>

#include "core/ir/program.h"

namespace quorem::fusion {

/// The value of a bool step at `coordinates` as a predicate, if it only compares positions, as a
/// causal mask does. Loops can then be cut at it instead of testing it.
std::optional<symbolic::Predicate> as_predicate(const graph::Program& program, int step,
                                                const std::vector<symbolic::Index>& coordinates);

}  // namespace quorem::fusion
