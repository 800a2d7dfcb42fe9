#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/ir/stage/expression.h"

// Finds the sliding windows of a contraction, by which it is a convolution.

namespace quorem::codegen {

/// A sliding window: an output loop and a reduction loop that a factor uses only as `step*output +
/// dilation*term`, as a convolution's input does.
struct Overlap {
  Index output;
  Index term;
  int64_t step = 1;
  int64_t dilation = 1;

  Index position(const Index& window, const Index& tap) const {
    return window * step + tap * dilation;
  }
};

/// Finds only overlaps whose windows cover every element, so that copying their span reads nothing
/// extra.
std::vector<Overlap> overlaps_of(Expression factor, const std::vector<Index>& outputs,
                                 const std::vector<Index>& terms);

/// `factor`, with `joint` in place of the overlap's position.
Expression in_terms_of(ExpressionPool& pool, Expression factor, const Overlap& overlap,
                       const Index& joint);

/// Nothing if `index` is not linear in `loop`.
std::optional<int64_t> coefficient_of(const Index& index, const Index& loop);

}  // namespace quorem::codegen
