#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "codegen/ir/stage/stage.h"

// Estimates that steer fusion and schedules. A symbolic size counts as its upper bound.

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

/// The bytes in the widest value under `expression`.
int widest(Expression expression);

/// How far an address moves when a variable grows by one.
struct Stride {
  int64_t step = 0;
  /// False if the step is not the same everywhere, leaving aside a few seams.
  bool regular = true;

  bool is_zero() const { return regular && step == 0; }
  bool is_unit() const { return regular && (step == 1 || step == -1); }
};

Stride stride_of(const Index& address, const Index& variable);

/// Conditions on `variable` alone that change wherever a quotient in `address` does, for quotients
/// that take only a few values, as a roll's does.
std::vector<Index> seams_of(const Index& address, const Index& variable);

/// The term of a sum of products.
struct Product {
  std::array<Expression, 2> factors;
  /// The term is `where(factor != 0, product, 0)` for the factor on this side, whose zeros so
  /// absorb infinities and NaN.
  std::optional<int> absorbing;
};

/// Nothing if `sum` is null, or another kind of reduction.
std::optional<Product> product_of(Expression sum);
/// `sum`, with other terms.
Expression with_product(ExpressionPool& pool, Expression sum, const Product& product);

/// A sum of products, in which each factor is the same along loops that the other is not.
struct Factors {
  Expression left = nullptr;
  Expression right = nullptr;
  /// The loops that only one factor uses.
  std::vector<Index> left_loops;
  std::vector<Index> right_loops;
};

std::optional<Factors> factors_of(const Definition& definition);

}  // namespace quorem::codegen
