#pragma once

#include <optional>
#include <vector>

#include "core/ir/program.h"

namespace quorem::fusion {

/// A bool step that only compares positions, as a causal mask does. Loops can be cut at its
/// conditions instead of testing them.
struct PositionalMask {
  /// A conjunction, with no `or` in it.
  symbolic::Predicate predicate;
  /// The step's value where that holds. It is false for `(j > i) | (j < i - w)`, outside a band.
  bool value = true;
};

std::optional<PositionalMask> as_positional_mask(const graph::Program& program, int step,
                                                 const std::vector<symbolic::Index>& coordinates);

}  // namespace quorem::fusion
