#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/runtime/sizes/skeleton.h"

namespace quorem::runtime {

/// The indices of some programs with one skeleton, as expressions in a few variables.
struct Formulas {
  std::vector<graph::Index> variables;
  /// For each variable, the position of an index that equals it.
  std::vector<size_t> sources;
  std::vector<graph::Index> expressions;
  /// For each index, its position among `expressions`, or -1 if all the examples agree on it.
  std::vector<int> expression_of;

  /// Each index, taken from `example` where it is constant.
  std::vector<graph::Index> indices(const Numbers& example) const;
};

/// Anti-unification: guesses how the indices of `examples` follow from a few of them, such as
/// `n - 1` or `8*n` from a length. A wrong guess costs only time, since whoever uses the formulas
/// checks them. The variables have room to grow. Nothing if no few variables explain the examples.
std::optional<Formulas> guess_formulas(const graph::Program& skeleton,
                                       std::span<const Numbers> examples);

}  // namespace quorem::runtime
