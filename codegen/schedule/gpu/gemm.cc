#include "codegen/schedule/gpu/gemm.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/gpu/workgroup.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen::gpu {
namespace {

using Side = ContractionTiles::Side;

constexpr int kColumnInvocations = 16;
constexpr int kDeepestSlab = 16;
/// The sums of one invocation along one side fill at most this many bytes.
constexpr int kHeldBytes = 32;
/// With less reuse, or less work, reading a factor again from the cache is as good.
constexpr double kLeastReuse = 8;
constexpr double kLeastProducts = 8192;
/// Keeps a kernel within kMostLoopSteps, since a term takes under five steps, packing included.
constexpr double kMostTerms = 8192;
constexpr double kFewestSplitTerms = 256;

/// The length of a slab's row, padded to avoid shared-memory bank conflicts.
int64_t slab_row(const Side& side) { return side.tile() + kLanes; }

bool depends_on_any(const Index& index, const std::vector<Index>& loops) {
  return std::ranges::any_of(loops, [&](const Index& loop) { return depends_on(index, loop); });
}

template <class Test>
Predicate conditions_where(const Predicate& predicate, Test test) {
  std::vector<Index> kept;
  std::ranges::copy_if(predicate.conditions(), std::back_inserter(kept), test);
  return Predicate(kept);
}

/// The elements of `loops` from `first`, `count` of them.
struct LoopSlice {
  const std::vector<Index>* loops;
  Index first;
  int count;
};

/// Eliminates the loops of `slices` from `predicate`. With `anywhere`, the result holds if
/// `predicate` does at some element of the slices; otherwise it implies that `predicate` holds at
/// all of them.
Predicate over(const Predicate& predicate, const std::vector<LoopSlice>& slices, bool anywhere) {
  std::vector<Index> extremes;
  for (Index condition : predicate.conditions()) {
    for (const LoopSlice& slice : slices) {
      if (!depends_on_any(condition, *slice.loops)) continue;
      const Index& loop = slice.loops->front();
      const Index part = part_with(condition, loop);
      if (slice.loops->size() > 1 || part.terms().size() > 1 || part.terms()[0].atom != loop) {
        condition = anywhere ? 0 : -1;
      } else {
        const int64_t slope = part.terms()[0].coefficient;
        condition = condition - part +
                    (slice.first + ((slope > 0) == anywhere ? slice.count - 1 : 0)) * slope;
      }
    }
    extremes.push_back(condition);
  }
  return Predicate(extremes);
}

/// Adds the loops' values at the row-major `position`. They are meaningless if it is out of range.
void add_values(symbolic::Substitution& values, const std::vector<Index>& loops, Index position) {
  for (size_t axis = loops.size(); axis-- > 0;) {
    const Index size = maximum(extent(loops[axis]), 1);
    values.emplace_back(loops[axis], axis == 0 ? position : remainder(position, size));
    position = floor_divide(position, size);
  }
}

Shape task_shape(const ContractionTiles& tiles) {
  Shape shape = shape_of(tiles.batch);
  for (const Side& side : tiles.sides) {
    shape.push_back(simplify(ceil_divide(total_elements(side.loops), side.tile())));
  }
  return shape;
}

class ContractionWriter {
 public:
  ContractionWriter(Pipeline& pipeline, const Definition& definition, const ContractionTiles& tiles,
                    const Target& target)
      : pool_(pipeline.pool),
        definition_(definition),
        sum_(reduction_of(definition)),
        tiles_(tiles),
        sides_(tiles.sides),
        invocations_(sides_[0].invocations * sides_[1].invocations),
        group_(pipeline, target, symbolic::element_count(task_shape(tiles)), invocations_),
        builder_(group_.builder()),
        task_(group_.coordinates(group_.task(), task_shape(tiles))),
        batch_(group_.root(), tiles.batch, task_),
        zero_(builder_.constant({.dtype = sum_->dtype})) {
    const std::vector<Index> place =
        group_.coordinates(group_.invocation(), {sides_[0].invocations, sides_[1].invocations});
    for (size_t side = 0; side < 2; ++side) {
      place_[side] = place[side];
      first_[side] = task_[tiles.batch.size() + side] * sides_[side].tile();
      slabs_[side] = group_.shared(sum_->dtype, tiles.depth * slab_row(sides_[side]));
      slices_.push_back({&sides_[side].loops, first_[side], sides_[side].tile()});
    }
    varying_ = conditions_where(sum_->predicate, [&](const Index& condition) {
      return depends_on_any(condition, sides_[0].loops) ||
             depends_on_any(condition, sides_[1].loops);
    });
  }

  Kernel run(const std::string& name) && {
    group_.workspace().when(at_batch(over(definition_.needed, slices_, true)),
                            [&] { store(add_all()); });
    return group_.finish(name);
  }

 private:
  Predicate at_batch(const Predicate& predicate) { return batch_.context().at(predicate, 0); }

  /// The position in the tile of this invocation's accumulator `number`. Accumulators come in runs
  /// of kLanes, interleaved across invocations so that accesses coalesce.
  Index offset(size_t side, int number) const {
    const int run = std::min(sides_[side].held, kLanes);
    return (place_[side] + int64_t{number / run} * sides_[side].invocations) * run + number % run;
  }

  /// Long float sums go in two levels, which bounds their rounding error.
  Values add_all() {
    const Values zeros(static_cast<size_t>(sides_[0].held) * sides_[1].held, zero_);
    const auto add_slabs = [&](const Index& first, const Index& count) {
      const Index slab = pool_.loop("s", simplify(count));
      return builder_.loop(slab, zeros, [&](const Values& sums) {
        return add_slab((first + slab) * tiles_.depth, sums);
      });
    };
    const Index slabs = ceil_divide(total_elements(sum_->indices), tiles_.depth);
    const int64_t run = 4 * builder_.target().terms_in_a_row / tiles_.depth;
    if (!is_floating(sum_->dtype) || largest(slabs) <= run) return add_slabs(0, slabs);
    const Index part = pool_.loop("s", simplify(ceil_divide(slabs, run)));
    return builder_.loop(part, zeros, [&](Values totals) {
      const Values sums = add_slabs(part * run, minimum(slabs - part * run, run));
      for (size_t k = 0; k < sums.size(); ++k) {
        totals[k] = builder_.apply(Opcode::Add, {totals[k], sums[k]});
      }
      return totals;
    });
  }

  /// Accumulates the slab that starts at the term `first`. A fully masked slab is skipped, and only
  /// a partly masked one is tested term by term.
  Values add_slab(const Index& first, const Values& sums) {
    std::vector<LoopSlice> slices = slices_;
    slices.push_back({&sum_->indices, first, tiles_.depth});
    const auto add = [&] {
      pack(0, first);
      pack(1, first);
      builder_.barrier();
      Values next = builder_.branch(
          at_batch(over(varying_, slices, false)), [&] { return multiply(first, sums, {}); },
          [&] { return multiply(first, sums, varying_); });
      builder_.barrier();
      return next;
    };
    return builder_.branch(at_batch(over(varying_, slices, true)), add, [&] { return sums; });
  }

  /// Packs one factor's slab into shared memory. Elements that are out of range, or masked by a
  /// condition that does not use the other side's loops, are zero.
  void pack(size_t number, const Index& first_term) {
    const Side& side = sides_[number];
    const std::vector<Index>& terms = sum_->indices;
    const Predicate guard = conditions_where(sum_->predicate, [&](const Index& condition) {
      return !depends_on_any(condition, sides_[1 - number].loops);
    });
    const bool along_terms = std::ranges::any_of(nodes_of(side.factor), [&](Expression node) {
      return node->kind == ExpressionNode::Kind::Load &&
             stride_of(node->indices[0], terms.back()).is_unit() &&
             !stride_of(node->indices[0], side.loops.back()).is_unit();
    });
    // The slow axis of the walk through the slab, and then the fast one.
    std::array<LoopSlice, 2> axes = {LoopSlice{&terms, first_term, tiles_.depth}, slices_[number]};
    if (along_terms) std::swap(axes[0], axes[1]);
    const Index& fastest = axes[1].loops->back();
    const bool fills = side.tile() * tiles_.depth >= kLanes * invocations_;
    const int lanes = std::min({fills ? kLanes : 1, vector_lanes(side.factor, fastest),
                                vector_lanes(pool_.condition(guard), fastest)});

    const std::array elements = {pool_.loop("p", axes[0].count),
                                 pool_.loop("p", axes[1].count / lanes)};
    const Values zeros = {builder_.broadcast(zero_, lanes)};
    const Workgroup::Body evaluate = [&](EmitContext& context, const Values&) {
      return Values{builder_.broadcast(context.value(side.factor, 0), lanes)};
    };
    const Team team{group_.invocation(), invocations_};
    group_.share(batch_.context(), elements, 1, team, {}, [&](EmitContext& context, const Values&) {
      const Index slow = context.at(elements[0], 0);
      const Index fast = context.at(elements[1], 0);
      const Index vector = simplify(floor_divide(axes[1].first, lanes)) + fast;
      const Value value =
          group_.at(context, *axes[0].loops, 1, axes[0].first + slow, zeros,
                    [&](EmitContext& outer, const Values&) {
                      return group_.at(outer, *axes[1].loops, lanes, vector, zeros,
                                       [&](EmitContext& inner, const Values&) {
                                         return where(inner, guard, zeros, evaluate);
                                       });
                    })[0];
      for (int lane = 0; lane < lanes; ++lane) {
        const Index element = fast * lanes + lane;
        const Index address =
            along_terms ? element * slab_row(side) + slow : slow * slab_row(side) + element;
        builder_.store({slabs_[number], address}, builder_.extract(value, lane));
      }
      return Values();
    });
  }

  Values multiply(const Index& first_term, const Values& initial, const Predicate& mask) {
    const Index term = pool_.loop("k", tiles_.depth);
    const std::optional<int> absorbing = product_of(sum_).value().absorbing;
    return builder_.loop(term, initial, [&](Values sums) {
      std::array<Values, 2> factors;
      for (size_t side = 0; side < 2; ++side) {
        for (int number = 0; number < sides_[side].held; ++number) {
          const Index address = term * slab_row(sides_[side]) + offset(side, number);
          factors[side].push_back(builder_.load({slabs_[side], address}));
        }
      }
      auto sum = sums.begin();
      for (int row = 0; row < sides_[0].held; ++row) {
        for (int column = 0; column < sides_[1].held; ++column, ++sum) {
          const std::array pair = {factors[0][row], factors[1][column]};
          Value next = builder_.apply(Opcode::MultiplyAdd, {pair[0], pair[1], *sum});
          if (absorbing) {
            const Value is_zero = builder_.apply(Opcode::Equal, {pair[*absorbing], zero_});
            next = builder_.apply(Opcode::Select, {is_zero, *sum, next});
          }
          symbolic::Substitution values;
          add_values(values, sum_->indices, first_term + term);
          add_values(values, sides_[0].loops, first_[0] + offset(0, row));
          add_values(values, sides_[1].loops, first_[1] + offset(1, column));
          const Value counts = builder_.condition(at_batch(substitute(mask, values)));
          *sum = builder_.apply(Opcode::Select, {counts, next, *sum});
        }
      }
      return sums;
    });
  }

  void store(const Values& sums) {
    const Side& columns = sides_[1];
    Definition epilogue = definition_;
    epilogue.value = pool_.replace(definition_.value, sum_, pool_.parameter(sum_->dtype, 0));
    const int lanes =
        columns.held < kLanes ? 1 : vector_lanes(pool_, epilogue, columns.loops.back());
    for (int row = 0; row < sides_[0].held; ++row) {
      const Workgroup::Body store_row = [&](EmitContext& outer, const Values&) {
        for (int column = 0; column < columns.held; column += lanes) {
          const auto own = sums.begin() + (int64_t{row} * columns.held) + column;
          const Index position = simplify(floor_divide(first_[1] + offset(1, column), lanes));
          group_.at(outer, columns.loops, lanes, position, {},
                    [&](EmitContext& context, const Values&) {
                      context.remember(sum_, 0, builder_.apply(Opcode::Build, {own, own + lanes}));
                      store_if_needed(context, definition_);
                      return Values();
                    });
        }
        return Values();
      };
      group_.at(batch_.context(), sides_[0].loops, 1, first_[0] + offset(0, row), {}, store_row);
    }
  }

  ExpressionPool& pool_;
  const Definition& definition_;
  Expression sum_;
  const ContractionTiles& tiles_;
  const std::array<Side, 2>& sides_;
  int invocations_;
  Workgroup group_;
  Builder& builder_;
  /// The batch's coordinates, and then the number of the tile along each side.
  std::vector<Index> task_;
  ElementContext batch_;
  Value zero_;
  // For each side: the invocation's number along it, the tile's first element, and the slab's
  // memory.
  std::array<Index, 2> place_;
  std::array<Index, 2> first_;
  std::array<int, 2> slabs_{};
  std::vector<LoopSlice> slices_;
  /// The conditions of the sum that differ within a tile.
  Predicate varying_;
};

}  // namespace

std::optional<ContractionTiles> choose_tiles(const Definition& definition, const Target& target) {
  const Gpu& gpu = target.gpu;
  const std::optional<Factors> factors = factors_of(definition);
  if (gpu.plain || !factors || loop_weight(definition.value) > 1) return std::nullopt;
  const double terms = iterations(reduction_of(definition)->indices);
  const double reuse = std::min(iterations(factors->left_loops), iterations(factors->right_loops));
  if (std::min(reuse, terms) < kLeastReuse ||
      terms * iterations(definition.loops) < kLeastProducts) {
    return std::nullopt;
  }

  ContractionTiles tiles{.sides = {Side{factors->left, factors->left_loops},
                                   Side{factors->right, factors->right_loops}},
                         .batch = definition.loops};
  auto& [rows, columns] = tiles.sides;
  if (rows.loops.back() == definition.loops.back()) std::swap(rows, columns);
  columns.invocations = kColumnInvocations;
  rows.invocations = gpu.invocations / kColumnInvocations;
  const int bytes = itemsize(factors->left->dtype);
  for (Side& side : tiles.sides) {
    side.held =
        power_of_two(iterations(side.loops) / side.invocations, kHeldBytes / std::max(bytes, 4));
    for (const Index& loop : side.loops) std::erase(tiles.batch, loop);
  }

  // With too few workgroups to fill the device, shrink the tiles, and then split the sum (split-K).
  const auto idleness = [&] {
    return static_cast<double>(gpu.busy_invocations) / gpu.invocations /
           std::max(largest_count(task_shape(tiles)), 1.0);
  };
  while (idleness() > 2 && std::max(rows.held, columns.held) > (idleness() > 8 ? 2 : kLanes)) {
    (rows.held >= columns.held ? rows : columns).held /= 2;
  }
  tiles.most_terms = kMostTerms;
  if (idleness() > 4 && terms >= 4 * kFewestSplitTerms) {
    tiles.most_terms = power_of_two(std::max(terms / idleness(), kFewestSplitTerms), kMostTerms);
  }
  tiles.depth = power_of_two(terms, kDeepestSlab);
  while (tiles.depth * (slab_row(rows) + slab_row(columns)) * bytes > gpu.shared_bytes) {
    tiles.depth /= 2;
  }
  return tiles;
}

Kernel write_contraction(Pipeline& pipeline, const Definition& definition,
                         const ContractionTiles& tiles, const Target& target,
                         const std::string& name) {
  return ContractionWriter(pipeline, definition, tiles, target).run(name);
}

}  // namespace quorem::codegen::gpu
