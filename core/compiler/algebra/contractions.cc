#include "core/compiler/algebra/contractions.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::algebra {

namespace {

using codegen::Definition;
using codegen::Expression;
using codegen::ExpressionPool;
using codegen::Index;
using codegen::Operation;

/// A product is not taken further apart than this, since repeated squaring doubles it each time.
constexpr size_t kMostMultiplicands = 16;

struct Multiplicand {
  Expression value = nullptr;
  bool divides = false;
};

struct FlatProduct {
  std::vector<Multiplicand> parts;
  bool is_negated = false;
};

FlatProduct flatten_product(Expression product) {
  FlatProduct flat;
  std::vector<Multiplicand> pending = {{product}};
  while (!pending.empty()) {
    const Multiplicand next = pending.back();
    pending.pop_back();
    const Expression node = next.value;
    const bool opens = !next.divides && flat.parts.size() + pending.size() < kMostMultiplicands;
    if (opens && node->applies(Operation::Negate)) {
      flat.is_negated = !flat.is_negated;
      pending.push_back({node->operands[0]});
    } else if (opens && (node->applies(Operation::Multiply) || node->applies(Operation::Divide))) {
      pending.push_back({node->operands[1], node->applies(Operation::Divide)});
      pending.push_back({node->operands[0]});
    } else {
      flat.parts.push_back(next);
    }
  }
  return flat;
}

/// Null if all the parts divide, since a reciprocal would round once more.
Expression multiplied(ExpressionPool& pool, std::span<const Multiplicand> parts) {
  const auto first = std::ranges::find(parts, false, &Multiplicand::divides);
  if (first == parts.end()) return nullptr;
  Expression product = first->value;
  for (const Multiplicand& part : parts) {
    if (&part == &*first) continue;
    product = pool.apply(part.divides ? Operation::Divide : Operation::Multiply, product->dtype,
                         {product, part.value});
  }
  return product;
}

bool uses_any(Expression value, std::span<const Index> loops) {
  return std::ranges::any_of(loops, [&](const Index& loop) { return value->depends_on(loop); });
}

/// The longest two loops to be a GEMM's rows and columns: each is used by a factor that varies with
/// the terms, and none of those uses both. The shorter comes first.
std::optional<std::array<Index, 2>> choose_sides(const std::vector<Index>& loops,
                                                 std::span<const Index> terms,
                                                 const FlatProduct& product) {
  const auto some_part_uses = [&](const Index& first, const Index& second) {
    return std::ranges::any_of(product.parts, [&](const Multiplicand& part) {
      return uses_any(part.value, terms) && part.value->depends_on(first) &&
             part.value->depends_on(second);
    });
  };
  const auto length = [](const Index& loop) { return codegen::largest(codegen::extent(loop)); };
  std::optional<std::array<Index, 2>> best;
  for (const Index& first : loops) {
    for (const Index& second : loops) {
      if (length(first) > length(second) || (best && length(first) <= length((*best)[0]))) continue;
      if (some_part_uses(first, first) && some_part_uses(second, second) &&
          !some_part_uses(first, second)) {
        best = {first, second};
      }
    }
  }
  return best;
}

bool always_has_terms(Expression sum) {
  return sum->predicate.is_true() && std::ranges::all_of(sum->indices, [](const Index& loop) {
           return bounds(codegen::extent(loop)).lower > 0;
         });
}

}  // namespace

bool is_contraction(const Definition& definition) { return factors_of(definition).has_value(); }

void separate_factors(ExpressionPool& pool, Definition& definition) {
  const Expression sum = reduction_of(definition);
  if (sum->operation != Operation::Add || is_contraction(definition)) return;
  const FlatProduct product = flatten_product(sum->operands[0]);
  const auto loops = choose_sides(definition.loops, sum->indices, product);
  if (!loops) return;
  // The third list is of the factors that leave the sum.
  std::array<std::vector<Multiplicand>, 3> sides;
  for (const Multiplicand& part : product.parts) {
    const bool is_second = part.value->depends_on((*loops)[1]);
    sides.at(is_second ? (part.value->depends_on((*loops)[0]) ? 2 : 1) : 0).push_back(part);
  }
  const Expression left = multiplied(pool, sides[0]);
  const Expression right = multiplied(pool, sides[1]);
  // An empty sum is zero whatever its factors are.
  if (left == nullptr || right == nullptr || (!sides[2].empty() && !always_has_terms(sum))) return;
  Expression total = with_product(pool, sum, {.factors = {left, right}});
  if (product.is_negated) {
    // Unlike a negation, this leaves a sum of zero positive.
    total =
        pool.apply(Operation::Subtract, sum->dtype, {pool.constant({.dtype = sum->dtype}), total});
  }
  sides[2].insert(sides[2].begin(), {total});
  definition.value = pool.replace(definition.value, sum, multiplied(pool, sides[2]));
}

void gather_scales(ExpressionPool& pool, Definition& definition) {
  const std::optional<codegen::Factors> factors = factors_of(definition);
  if (!factors) return;
  const Expression sum = reduction_of(definition);
  codegen::Product product = product_of(sum).value();
  const double depth = codegen::iterations(sum->indices);
  if (product.absorbing || depth >= std::min(codegen::iterations(factors->left_loops),
                                             codegen::iterations(factors->right_loops))) {
    return;
  }
  const int inner = factors->left->depends_on(definition.loops.back()) ? 0 : 1;
  FlatProduct stays = flatten_product(product.factors.at(inner));
  std::vector<Multiplicand> moved = {{product.factors.at(1 - inner)}};
  std::erase_if(stays.parts, [&](const Multiplicand& part) {
    if (part.value->free.empty()) moved.push_back(part);
    return part.value->free.empty();
  });
  if (moved.size() == 1 || stays.is_negated || stays.parts.size() != 1 || stays.parts[0].divides) {
    return;
  }
  product.factors.at(inner) = stays.parts[0].value;
  product.factors.at(1 - inner) = multiplied(pool, moved);
  definition.value = pool.replace(definition.value, sum, with_product(pool, sum, product));
}

}  // namespace quorem::algebra
