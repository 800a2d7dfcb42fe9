#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "codegen/ir/stage/stage.h"

// The cost model's analyses of stages: trip counts, work, strides, and the matching of sums of
// products (GEMM). A symbolic size counts as its upper bound.

namespace quorem::codegen {

inline Index extent(const Index& loop) { return loop.upper() + 1; }

/// The most that `size` can be, and at least zero.
int64_t largest(const Index& size);
double largest_count(std::span<const Index> shape);
/// How often the body of `loops` runs.
double iterations(std::span<const Index> loops);

/// Roughly the scalar instructions for one value of `expression`.
double work(Expression expression);
double work(const Definition& definition);

/// The size in bytes of the widest dtype that `expression` computes in, which sets the SIMD width.
int widest(Expression expression);

/// Whether an int64 is widened from an unsigned type, and perhaps padded, so that it is not
/// negative.
bool is_nonnegative(Expression position);

/// How far an address moves when a variable grows by one.
struct Stride {
  int64_t step = 0;
  /// False if the step varies, other than at the few points that `seams_of` finds.
  bool regular = true;

  bool is_zero() const { return regular && step == 0; }
  bool is_unit() const { return regular && (step == 1 || step == -1); }
};

Stride stride_of(const Index& address, const Index& variable);

/// The *seams* of an address: where a quotient with only a few values steps, as a roll's does when
/// it wraps. Each is a condition on `variable` alone, at which loop partitioning can cut.
std::vector<Index> seams_of(const Index& address, const Index& variable);

/// The term of a sum of products.
struct Product {
  std::array<Expression, 2> factors;
  /// If set, the term is `where(factor != 0, product, 0)` for this factor, so that its zeros give
  /// zero even against infinities and NaN.
  std::optional<int> absorbing;
};

/// Nothing if `sum` is null, or is not a sum of products.
std::optional<Product> product_of(Expression sum);
/// `sum`, with `product` as its term.
Expression with_product(ExpressionPool& pool, Expression sum, const Product& product);

/// The operands of a contraction (GEMM): each has loops that the other lacks, and so reuses it.
struct Factors {
  Expression left = nullptr;
  Expression right = nullptr;
  /// The loops that only one factor uses.
  std::vector<Index> left_loops;
  std::vector<Index> right_loops;
};

std::optional<Factors> factors_of(const Definition& definition);
/// The same, given the product that the definition sums.
std::optional<Factors> factors_of(const Definition& definition, const Product& product);

}  // namespace quorem::codegen
