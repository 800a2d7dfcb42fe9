#include "codegen/schedule/gpu/tiles/product.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen::gpu {
namespace {

using Use = SharedArrays::Use;

/// Pads the rows of halves against shared-memory bank conflicts. It keeps them aligned to the 16
/// bytes that a cooperative matrix needs.
constexpr int kHalfPadding = 8;

/// The length of a padded row of `count` other elements.
int padded_row(int count) { return count + kLanes; }

/// The side of the part of a tile in which each invocation has one run.
int quadrant(const TileSide& side) { return side.invocations * kLanes; }

int matrix_side(const MatrixShape& shape, size_t side) {
  return side == 0 ? shape.rows : shape.columns;
}

/// `factor` in the half type `dtype`, if that is exact because it only widens and selects such
/// values. Otherwise null.
Expression narrowed(ExpressionPool& pool, Expression factor, DType dtype) {
  if (factor->applies(Operation::Cast)) {
    return factor->operands[0]->dtype == dtype ? factor->operands[0] : nullptr;
  }
  if (factor->kind == ExpressionNode::Kind::Constant) {
    return factor->literal.bits == 0 ? pool.constant({.dtype = dtype}) : nullptr;
  }
  if (!factor->applies(Operation::Where)) return nullptr;
  const Expression taken = narrowed(pool, factor->operands[1], dtype);
  const Expression otherwise = narrowed(pool, factor->operands[2], dtype);
  if (taken == nullptr || otherwise == nullptr) return nullptr;
  return pool.apply(Operation::Where, dtype, {factor->operands[0], taken, otherwise});
}

/// Splits the subgroups between the two sides of a quadrant, whose matrices must be no fewer.
std::array<int, 2> arrange_subgroups(const TileProduct& product, int subgroups) {
  std::array<int, 2> counts = {1, 1};
  const auto share = [&](size_t side) {
    return quadrant(product.sides[side]) / matrix_side(product.matrices, side) / counts[side];
  };
  while (counts[0] * counts[1] < subgroups) counts[share(1) >= share(0) ? 1 : 0] *= 2;
  return counts;
}

/// Adds the loops' values at the row-major `position`. They are meaningless if it is out of range.
void add_values(symbolic::Substitution& values, const std::vector<Index>& loops, Index position) {
  for (size_t axis = loops.size(); axis-- > 0;) {
    const Index size = maximum(extent(loops[axis]), 1);
    values.emplace_back(loops[axis], axis == 0 ? position : remainder(position, size));
    position = floor_divide(position, size);
  }
}

/// The conditions of a sum that packing cannot apply, since they use the other side's loops. Each
/// side's own do for the other factor, whose masked terms may be infinite.
Predicate varying_conditions(const TileProduct& product) {
  return conditions_on(product.sum->predicate, product.sides[0].loops, true) &
         conditions_on(product.sum->predicate, product.sides[1].loops, true);
}

/// The terms of the first level.
int64_t first_level_terms(const Target& target) { return 4 * target.terms_in_a_row; }

}  // namespace

bool sums_in_two_levels(Expression sum, const Target& target) {
  return is_floating(sum->dtype) &&
         iterations(sum->indices) > static_cast<double>(first_level_terms(target));
}

void TileProduct::consider_matrices(ExpressionPool& pool, const Gpu& gpu) {
  const int subgroups = sides[0].invocations * sides[1].invocations / gpu.subgroup;
  if (sum->dtype != DType::Float32 || sides[0].run() < kLanes || sides[1].run() < kLanes ||
      subgroups == 0 || product_of(sum).value().absorbing || !varying_conditions(*this).is_true()) {
    return;
  }
  for (const auto& [dtype, shape] : {std::pair{DType::Float16, gpu.float16_matrices},
                                     std::pair{DType::BFloat16, gpu.bfloat16_matrices}}) {
    if (shape.rows == 0 ||
        quadrant(sides[0]) / shape.rows * (quadrant(sides[1]) / shape.columns) < subgroups) {
      continue;
    }
    const std::array halves = {narrowed(pool, factors[0], dtype),
                               narrowed(pool, factors[1], dtype)};
    if (halves[0] == nullptr || halves[1] == nullptr) continue;
    factors = halves;
    matrices = shape;
    depth = std::max(depth, least_depth());
    return;
  }
}

int TileProduct::least_depth() const {
  return uses_matrices() ? std::max(matrices.depth, kHalfPadding) : 1;
}

void TileProduct::reserve(SharedArrays& arrays) const {
  for (const size_t side : {0, 1}) {
    const int64_t tile = sides[side].tile();
    const int terms = side == 0 && resident_terms > 0 ? resident_terms : depth;
    arrays.reserve(factors[side]->dtype, side == 0 ? Use::Left : Use::Right,
                   uses_matrices()
                       ? (tile * terms) + (kHalfPadding * std::max<int64_t>(tile, terms))
                       : int64_t{terms} * padded_row(tile));
  }
  if (uses_matrices()) {
    arrays.reserve(sum->dtype, Use::Left,
                   int64_t{quadrant(sides[0])} * padded_row(quadrant(sides[1])));
  }
}

double TileProduct::loop_steps(double terms) const {
  const int invocations = sides[0].invocations * sides[1].invocations;
  const double packing =
      static_cast<double>(sides[0].tile() + sides[1].tile()) * depth / invocations;
  // Each loop tests once more than it runs, and a mask that varies has a loop of its own.
  const int products = varying_conditions(*this).is_true() ? 1 : 2;
  return (std::ceil(terms / depth) + 1) * (packing + 5 + (products * (depth + 1)));
}

ProductWriter::ProductWriter(Workgroup& group, EmitContext& batch, SharedArrays& arrays,
                             const TileProduct& product)
    : group_(group),
      builder_(group.builder()),
      pool_(group.workspace().pool()),
      batch_(batch),
      arrays_(arrays),
      product_(product),
      sides_(product.sides),
      sum_(product.sum),
      varying_(varying_conditions(product)) {
  for (const size_t side : {0, 1}) {
    const Expression factor = product.factors[side];
    slabs_[side] = arrays.memory(group, factor->dtype, side == 0 ? Use::Left : Use::Right);
    is_along_terms_[side] = std::ranges::any_of(nodes_of(factor), [&](Expression node) {
      return node->kind == ExpressionNode::Kind::Load &&
             stride_of(node->indices[0], sum_->indices.back()).is_unit() &&
             !stride_of(node->indices[0], sides_[side].loops.back()).is_unit();
    });
  }
  if (product.uses_matrices()) {
    const int invocations = sides_[0].invocations * sides_[1].invocations;
    subgroups_ = arrange_subgroups(product, invocations / builder_.target().gpu.subgroup);
  }
}

Values ProductWriter::zeros() const {
  Values all(static_cast<size_t>(sides_[0].held) * sides_[1].held,
             builder_.constant({.dtype = sum_->dtype}));
  return all;
}

// Matrices take one level, whose rounding error is far below a half's.
Values ProductWriter::add_all() {
  const int depth = product_.depth;
  const Index slabs = ceil_divide(total_elements(sum_->indices), depth);
  if (product_.uses_matrices()) {
    const size_t count = static_cast<size_t>(matrix_count(0)) * matrix_count(1);
    return distribute(add_slabs(0, slabs, Values(count, builder_.zero_matrix())));
  }
  if (!sums_in_two_levels(sum_, builder_.target())) return add_slabs(0, slabs, zeros());
  const int64_t run = first_level_terms(builder_.target()) / depth;
  const Index part = pool_.loop("s", simplify(ceil_divide(slabs, run)));
  return builder_.loop(part, zeros(), [&](Values totals) {
    const Values sums = add_slabs(part * run * depth, minimum(slabs - part * run, run), zeros());
    for (size_t k = 0; k < sums.size(); ++k) {
      totals[k] = builder_.apply(Opcode::Add, {totals[k], sums[k]});
    }
    return totals;
  });
}

Values ProductWriter::add_resident(const TileSide& terms, const Values& left) {
  resident_first_ = terms.first;
  for (int term = 0; term < terms.held; ++term) {
    for (int row = 0; row < sides_[0].held; ++row) {
      builder_.store({slabs_[0], address(0, terms.offset(term), sides_[0].offset(row))},
                     left[(row * terms.held) + term]);
    }
  }
  // If a mask hides every slab, no other barrier comes before the next stores.
  if (!varying_.is_true()) builder_.barrier();
  return add_slabs(terms.first, terms.tile() / product_.depth, zeros());
}

Values ProductWriter::add_slabs(const Index& first, const Index& count, const Values& sums) {
  const Index slab = pool_.loop("s", simplify(count));
  return builder_.loop(slab, sums, [&](const Values& so_far) {
    return add_slab(first + slab * product_.depth, so_far);
  });
}

// A fully masked slab is skipped, and only a partly masked one is tested term by term.
Values ProductWriter::add_slab(const Index& first, const Values& sums) {
  const std::vector slices = {slice_of(sides_[0]), slice_of(sides_[1]),
                              LoopSlice{&sum_->indices, first, product_.depth}};
  const auto add = [&] {
    if (product_.resident_terms == 0) pack(0, first);
    pack(1, first);
    builder_.barrier();
    Values next = product_.uses_matrices() ? multiply_matrices(sums)
                                           : builder_.branch(
                                                 at_batch(over(varying_, slices, false)),
                                                 [&] { return multiply(first, sums, {}); },
                                                 [&] { return multiply(first, sums, varying_); });
    builder_.barrier();
    return next;
  };
  return builder_.branch(at_batch(over(varying_, slices, true)), add, [&] { return sums; });
}

// Matrices load from either layout, so their slabs keep the factors' own.
Index ProductWriter::address(size_t side, const Index& term, const Index& element) const {
  const int tile = sides_[side].tile();
  if (!product_.uses_matrices()) return term * padded_row(tile) + element;
  return is_along_terms_[side] ? element * (product_.depth + kHalfPadding) + term
                               : term * (tile + kHalfPadding) + element;
}

// Elements that are out of range, or masked by a condition that does not use the other side's
// loops, are zero.
void ProductWriter::pack(size_t side, const Index& first_term) {
  const Expression factor = product_.factors[side];
  const bool along_terms = is_along_terms_[side];
  const int invocations = sides_[0].invocations * sides_[1].invocations;
  const Predicate guard = conditions_on(sum_->predicate, sides_[1 - side].loops, false);
  // The slow axis of the walk through the slab, and then the fast one.
  std::array axes = {LoopSlice{&sum_->indices, first_term, product_.depth}, slice_of(sides_[side])};
  if (along_terms) std::swap(axes[0], axes[1]);
  const Index& fastest = axes[1].loops->back();
  const bool fills =
      axes[0].count * axes[1].count >= kLanes * invocations && axes[1].count % kLanes == 0;
  const int lanes = std::min({fills ? kLanes : 1, vector_lanes(factor, fastest),
                              vector_lanes(pool_.condition(guard), fastest)});

  const std::array elements = {pool_.loop("p", axes[0].count),
                               pool_.loop("p", axes[1].count / lanes)};
  const Values nothing = {builder_.constant({.dtype = factor->dtype}, lanes)};
  const Workgroup::Body evaluate = [&](EmitContext& context, const Values&) {
    return Values{builder_.broadcast(context.value(factor, 0), lanes)};
  };
  const Team team{group_.invocation(), invocations};
  group_.share(batch_, elements, 1, team, {}, [&](EmitContext& context, const Values&) {
    const Index slow = context.at(elements[0], 0);
    const Index fast = context.at(elements[1], 0);
    const Index vector = simplify(floor_divide(axes[1].first, lanes)) + fast;
    const Value value =
        group_.at(context, *axes[0].loops, 1, axes[0].first + slow, nothing,
                  [&](EmitContext& outer, const Values&) {
                    return group_.at(outer, *axes[1].loops, lanes, vector, nothing,
                                     [&](EmitContext& inner, const Values&) {
                                       return where(inner, guard, nothing, evaluate);
                                     });
                  })[0];
    for (int lane = 0; lane < lanes; ++lane) {
      const Index element = fast * lanes + lane;
      builder_.store(
          {slabs_[side], along_terms ? address(side, element, slow) : address(side, slow, element)},
          builder_.extract(value, lane));
    }
    return Values();
  });
}

Values ProductWriter::multiply(const Index& first_term, const Values& initial,
                               const Predicate& mask) {
  const Index term = pool_.loop("k", product_.depth);
  const Product written = product_of(sum_).value();
  const Value zero = builder_.constant({.dtype = sum_->dtype});
  const std::array<Index, 2> skipped = {
      product_.resident_terms > 0 ? first_term - resident_first_ : 0, 0};
  return builder_.loop(term, initial, [&](Values sums) {
    std::array<Values, 2> factors;
    for (const size_t side : {0, 1}) {
      for (int number = 0; number < sides_[side].held; ++number) {
        factors[side].push_back(builder_.load(
            {slabs_[side], address(side, skipped[side] + term, sides_[side].offset(number))}));
      }
    }
    auto sum = sums.begin();
    for (int row = 0; row < sides_[0].held; ++row) {
      for (int column = 0; column < sides_[1].held; ++column, ++sum) {
        const Value left = factors[0][row];
        const Value right = factors[1][column];
        Value next = builder_.apply(Opcode::MultiplyAdd, {left, right, *sum});
        if (written.absorbing) {
          const bool is_left = written.factors[*written.absorbing] == product_.factors[0];
          const Value is_zero = builder_.apply(Opcode::Equal, {is_left ? left : right, zero});
          next = builder_.apply(Opcode::Select, {is_zero, *sum, next});
        }
        if (!mask.is_true()) {
          symbolic::Substitution values;
          add_values(values, sum_->indices, first_term + term);
          add_values(values, sides_[0].loops, sides_[0].first + sides_[0].offset(row));
          add_values(values, sides_[1].loops, sides_[1].first + sides_[1].offset(column));
          const Value counts = builder_.condition(at_batch(substitute(mask, values)));
          next = builder_.apply(Opcode::Select, {counts, next, *sum});
        }
        *sum = next;
      }
    }
    return sums;
  });
}

int ProductWriter::matrix_count(size_t side) const {
  return sides_[side].tile() / matrix_side(product_.matrices, side) / subgroups_[side];
}

// The subgroups' matrices are interleaved, so each has as many in every quadrant.
Index ProductWriter::matrix_start(size_t side, int number) const {
  const Index subgroup = floor_divide(group_.invocation(), builder_.target().gpu.subgroup);
  const Index place =
      side == 0 ? floor_divide(subgroup, subgroups_[1]) : remainder(subgroup, subgroups_[1]);
  return simplify((place + int64_t{number} * subgroups_[side]) *
                  matrix_side(product_.matrices, side));
}

Values ProductWriter::multiply_matrices(Values sums) {
  const int depth = product_.matrices.depth;
  for (int term = 0; term < product_.depth; term += depth) {
    std::array<Values, 2> factors;
    for (const size_t side : {0, 1}) {
      const int width = matrix_side(product_.matrices, side);
      const bool along_terms = is_along_terms_[side];
      const MatrixLayout layout{
          .count = along_terms ? width : depth,
          .length = along_terms ? depth : width,
          .stride = (along_terms ? product_.depth : sides_[side].tile()) + kHalfPadding,
          .is_column_major = along_terms == (side == 1)};
      for (int number = 0; number < matrix_count(side); ++number) {
        const Index start = address(side, term, matrix_start(side, number));
        factors[side].push_back(
            builder_.load_matrix({.memory = slabs_[side], .address = start, .matrix = layout},
                                 side == 0 ? MatrixUse::Left : MatrixUse::Right));
      }
    }
    auto sum = sums.begin();
    for (const Value left : factors[0]) {
      for (const Value right : factors[1]) {
        *sum = builder_.apply(Opcode::MultiplyAdd, {left, right, *sum});
        ++sum;
      }
    }
  }
  return sums;
}

Values ProductWriter::distribute(const Values& matrices) {
  const int memory = arrays_.memory(group_, sum_->dtype, Use::Left);
  const int stride = padded_row(quadrant(sides_[1]));
  const MatrixLayout layout{product_.matrices.rows, product_.matrices.columns, stride};
  const std::array quadrants = {sides_[0].held / kLanes, sides_[1].held / kLanes};
  const std::array each = {matrix_count(0) / quadrants[0], matrix_count(1) / quadrants[1]};
  Values sums = zeros();
  for (int number = 0; number < quadrants[0] * quadrants[1]; ++number) {
    const int down = number / quadrants[1];
    const int across = number % quadrants[1];
    for (int row = 0; row < each[0]; ++row) {
      for (int column = 0; column < each[1]; ++column) {
        const Index start = matrix_start(0, row) * stride + matrix_start(1, column);
        builder_.store(
            {.memory = memory, .address = start, .matrix = layout},
            matrices[(((down * each[0]) + row) * matrix_count(1)) + (across * each[1]) + column]);
      }
    }
    builder_.barrier();
    for (int row = 0; row < kLanes; ++row) {
      for (int column = 0; column < kLanes; ++column) {
        sums[(((down * kLanes) + row) * sides_[1].held) + (across * kLanes) + column] =
            builder_.load({memory, sides_[0].offset(row) * stride + sides_[1].offset(column)});
      }
    }
    builder_.barrier();
  }
  return sums;
}

}  // namespace quorem::codegen::gpu
