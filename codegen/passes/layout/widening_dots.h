#pragma once

#include <array>
#include <optional>

#include "codegen/ir/stage/analysis.h"
#include "codegen/ir/target.h"

// Sums of products of narrow elements, a 32-bit *word* of them at a time. One instruction
// (Opcode::Dot) multiplies the elements of two words, and adds the products to a wider sum.

namespace quorem::codegen {

/// The term of such a sum.
struct WideningDot {
  /// Its factors are int32 words.
  Product words;
  /// What each factor's words hold, from the least significant bits up. Both are of one size.
  std::array<DType, 2> elements{};
};

constexpr int elements_in_word(DType element) { return itemsize(DType::Int32) / itemsize(element); }

/// Whether the target has an instruction for these elements, in either order.
bool has_widening_dot(const Target& target, std::array<DType, 2> elements);

/// The term as plain arithmetic in `dtype`, so that it is right under any schedule.
Expression term_of(ExpressionPool& pool, const WideningDot& dot, DType dtype);
/// Nothing unless `sum` adds such terms.
std::optional<WideningDot> widening_dot_of(Expression sum);
/// `product_of`, or else the words of `widening_dot_of`.
std::optional<Product> any_product_of(Expression sum);

}  // namespace quorem::codegen
