#include "codegen/passes/layout/weights.h"

#include "codegen/passes/layout/layouts.h"
#include "codegen/passes/layout/overlaps.h"
#include "codegen/passes/layout/panels.h"
#include "codegen/passes/loops.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

/// A copy of a GEMM's rows costs little beside so many columns. A run of rows shorter than
/// `kLongRun` leaves part of the microkernel idle.
constexpr double kColumnsToCopyRows = 128;
constexpr double kLongRun = 24;
/// Windows are copied out (im2col) only up to this many times the size of L2.
constexpr double kMostRepeated = 8;

Definition with_factor(ExpressionPool& pool, Definition definition, int side, Expression factor) {
  const Expression sum = reduction_of(definition);
  Product product = product_of(sum).value();
  product.factors[side] = factor;
  definition.value = pool.replace(definition.value, sum, with_product(pool, sum, product));
  return definition;
}

}  // namespace

bool is_batched(const Definition& definition) {
  const std::optional<Factors> factors = factors_of(definition);
  return !factors ||
         factors->left_loops.size() + factors->right_loops.size() < definition.loops.size();
}

Weights weights_at(const Factors& factors, int side) {
  if (side == 0) return {0, factors.left, factors.right, factors.left_loops, factors.right_loops};
  return {1, factors.right, factors.left, factors.right_loops, factors.left_loops};
}

bool claim_constant(Hoister& hoister, Expression weights, double growth) {
  return hoister.is_constant(weights) && hoister.is_compact(weights, value_count(weights)) &&
         hoister.reserve(growth * value_count(weights) * itemsize(weights->dtype));
}

bool fills_a_vector(const Index& loop, DType dtype, const Target& target) {
  return extent(loop).is_constant() &&
         extent(loop).offset() * itemsize(dtype) >= target.vector_bytes;
}

Expression dense_rows(Hoister& hoister, const Weights& weights, const std::vector<Index>& terms,
                      const Target& target) {
  const Pipeline& pipeline = hoister.pipeline();
  const Expression other = weights.other;
  std::vector<Index> loops = in_memory_order(pipeline, other, weights.rows);
  const bool is_narrow = loops.size() > 1 && iterations({&loops.back(), 1}) < kLongRun;
  loops.insert(loops.end(), terms.begin(), terms.end());
  const Shape shape = extents_of(loops);
  const Index address = simplify(symbolic::flatten(loops, shape));
  const auto is_covered = [&](const Index& variable) {
    return std::ranges::count(loops, variable) + std::ranges::count(pipeline.sizes, variable) != 0;
  };
  if (iterations(weights.own) < kColumnsToCopyRows ||
      !std::ranges::all_of(other->free, is_covered)) {
    return other;
  }
  if (other->kind == ExpressionNode::Kind::Load && !other->format) {
    const Index given = address_of(pipeline.arrays[other->number], other->indices);
    const Stride along = stride_of(given, terms.back());
    const bool has_windows = !overlaps_of(other, weights.rows, terms).empty();
    if (along.regular && (along.step == 1 || has_windows) &&
        (!is_narrow || (given - address).is_constant()))
      return other;
  }
  const double bytes = iterations(loops) * itemsize(other->dtype);
  const bool repeats = !overlaps_of(other, weights.rows, terms).empty() ||
                       !hoister.is_compact(other, iterations(loops));
  if (repeats && (!is_narrow || bytes > kMostRepeated * static_cast<double>(target.level2_bytes))) {
    return other;
  }
  const int array = hoister.store(loops, address, symbolic::element_count(shape), other);
  return hoister.pipeline().pool.load(other->dtype, array, {address});
}

std::vector<Index> terms_of(const Pipeline& pipeline, const Definition& definition,
                            const Weights& weights) {
  return in_memory_order(pipeline, weights.other, reduction_of(definition)->indices);
}

Definition with_packed_weights(Hoister& hoister, const Definition& definition,
                               const Weights& weights, const Index& columns, const Target& target) {
  const std::vector<Index> terms = terms_of(hoister.pipeline(), definition, weights);
  return with_factor(hoister.pipeline().pool, definition, weights.side,
                     pack_in_panels(hoister, weights.factor, columns, terms, target));
}

Definition with_dense_rows(Hoister& hoister, const Definition& definition, const Target& target) {
  const std::optional<Factors> factors = factors_of(definition);
  const std::optional<Prepacked> prepacked = find_prepacked(definition, target);
  if (!factors || !prepacked || !reduction_of(definition)->predicate.is_true() ||
      !definition.needed.is_true()) {
    return definition;
  }
  const Weights weights = weights_at(*factors, prepacked->side);
  const std::vector<Index> terms = terms_of(hoister.pipeline(), definition, weights);
  return with_factor(hoister.pipeline().pool, definition, 1 - weights.side,
                     dense_rows(hoister, weights, terms, target));
}

std::optional<Index> choose_columns(const Pipeline& pipeline, const Definition& definition,
                                    const Weights& weights, const Target& target) {
  const Expression sum = reduction_of(definition);
  const Index stored = address_of(pipeline.arrays[definition.array], definition.coordinates);
  for (const Index& loop : weights.own) {
    if (stride_of(stored, loop).step == 1 && fills_a_vector(loop, sum->dtype, target)) return loop;
  }
  const Index& longest = weights.longest();
  const bool runs_along_terms =
      in_memory_order(pipeline, weights.other, {sum->indices.back(), weights.rows.back()}).back() ==
      sum->indices.back();
  return runs_along_terms && is_dense_layer(definition) &&
                 fills_a_vector(longest, sum->dtype, target)
             ? std::optional(longest)
             : std::nullopt;
}

void pack_constant_factor(Hoister& hoister, Definition& definition, const Target& target) {
  const std::optional<Factors> factors = factors_of(definition);
  if (!factors || find_prepacked(definition, target)) return;
  const Expression sum = reduction_of(definition);
  for (const int side : {1, 0}) {
    const Weights weights = weights_at(*factors, side);
    const auto weighs = [&](const Index& term) { return weights.factor->depends_on(term); };
    if (!hoister.is_constant(weights.factor) || hoister.is_constant(weights.other) ||
        !std::ranges::all_of(sum->indices, weighs)) {
      continue;
    }
    const std::optional<Index> columns =
        choose_columns(hoister.pipeline(), definition, weights, target);
    if (!columns) continue;
    // A single panel that is packed already needs no copy.
    const bool is_in_place = weights.factor->kind == ExpressionNode::Kind::Load &&
                             weights.factor->indices.size() == 1 &&
                             stride_of(weights.factor->indices[0], *columns).step == 1 &&
                             extent(*columns).offset() <= panel_width(sum->dtype, target);
    if (is_in_place || !claim_constant(hoister, weights.factor)) continue;
    definition = with_packed_weights(hoister, definition, weights, *columns, target);
    return;
  }
}

}  // namespace quorem::codegen
