#pragma once

#include <map>
#include <optional>

#include "codegen/ir/stage/analysis.h"

// Products of small integers, two terms at a time. Each factor holds two int16s in an int32, and
// one instruction (x86's pmaddwd) multiplies both pairs and adds them. The sum stays exact.

namespace quorem::codegen {

/// Bounds the int32s of a pipeline, which it must be shown in order.
class Magnitudes {
 public:
  void note(const Definition& definition);
  /// Whether an int32 is known to fit an int16, as a byte less its zero point does.
  bool fits_int16(Expression value) const;

 private:
  double of(Expression value, int depth) const;

  std::map<int, double> of_array_;
};

/// `factor` at `pair`, and at `pair` plus half the extent of `term`, as one int32. Halves that far
/// apart are each contiguous, so no shuffle joins them.
Expression in_pairs(ExpressionPool& pool, Expression factor, const Index& term, const Index& pair);

/// The term of a sum of such pairs. It is plain arithmetic, so it is right under any schedule.
Expression paired_term(ExpressionPool& pool, const Product& pairs);
/// Nothing unless `sum` adds such terms.
std::optional<Product> paired_product_of(Expression sum);
/// `product_of`, or else `paired_product_of`.
std::optional<Product> any_product_of(Expression sum);

}  // namespace quorem::codegen
