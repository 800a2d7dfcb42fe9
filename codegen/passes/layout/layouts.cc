#include "codegen/passes/layout/layouts.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/layout/overlaps.h"
#include "codegen/passes/layout/pairs.h"
#include "codegen/passes/layout/panels.h"
#include "codegen/passes/layout/winograd.h"
#include "codegen/passes/loops.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/process/interruption.h"

namespace quorem::codegen {

namespace {

/// Weights that change are packed on every run, which pays only if so many rows meet them.
constexpr double kRowsToPackEachRun = 128;
/// A part of a value is worth an array of its own only if it is read this many times over.
constexpr double kLeastRereads = 4;
/// A copy of a GEMM's rows costs little beside so many columns. A run of rows shorter than
/// `kLongRun` leaves part of the microkernel idle.
constexpr double kColumnsToCopyRows = 128;
constexpr double kLongRun = 24;
/// Pairing a factor costs little beside so many of the other's columns, which are several panels.
constexpr double kColumnsToPair = 65;
/// Windows are copied out (im2col) only up to this many times the size of L2.
constexpr double kMostRepeated = 8;
/// The least that either size of a dense layer's weights is, and their greatest ratio.
constexpr double kLeastDense = 96;
constexpr double kMostWidening = 4;
/// The share of a plan's inputs and results that the copies of one GEMM's factors may add.
constexpr double kCopiedShare = 0.25;

/// The factor of a contraction that holds its weights.
struct Weights {
  int side = 0;
  Expression factor = nullptr;
  Expression other = nullptr;
  /// The loops that only the weights use, and those that only the other factor does.
  std::vector<Index> own;
  std::vector<Index> rows;

  const Index& longest() const {
    return *std::ranges::max_element(own, {},
                                     [](const Index& loop) { return largest(extent(loop)); });
  }
};

/// Whether a contraction has loops along which neither factor is reused.
bool is_batched(const Definition& definition) {
  const std::optional<Factors> factors = factors_of(definition);
  return !factors ||
         factors->left_loops.size() + factors->right_loops.size() < definition.loops.size();
}

Weights weights_at(const Factors& factors, int side) {
  if (side == 0) return {0, factors.left, factors.right, factors.left_loops, factors.right_loops};
  return {1, factors.right, factors.left, factors.right_loops, factors.left_loops};
}

double value_count(Expression expression) { return iterations(expression->free); }

/// Whether `weights` are constant, and there is room for a copy that is `growth` times as large.
bool claim_constant(Hoister& hoister, Expression weights, double growth = 1) {
  return hoister.is_constant(weights) && hoister.is_compact(weights, value_count(weights)) &&
         hoister.reserve(growth * value_count(weights) * itemsize(weights->dtype));
}

bool has_fixed_loops(const Pipeline& pipeline, Expression value) {
  return std::ranges::all_of(value->free, [&](const Index& variable) {
    return extent(variable).is_constant() && std::ranges::count(pipeline.sizes, variable) == 0;
  });
}

bool has_blocks(const Definition& definition) {
  return std::ranges::any_of(loads_of(definition),
                             [](Expression load) { return load->format.has_value(); });
}

bool fills_a_vector(const Index& loop, DType dtype, const Target& target) {
  return extent(loop).is_constant() &&
         extent(loop).offset() * itemsize(dtype) >= target.vector_bytes;
}

/// The other factor, stored once as a dense matrix if each tile of columns would otherwise compute
/// it again, or if its rows or terms come in runs too short for the microkernel, as a narrow
/// image's do.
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

Definition with_factor(ExpressionPool& pool, Definition definition, int side, Expression factor) {
  const Expression sum = reduction_of(definition);
  Product product = product_of(sum).value();
  product.factors[side] = factor;
  definition.value = pool.replace(definition.value, sum, with_product(pool, sum, product));
  return definition;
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

/// Changes only a contraction whose weights are in panels.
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

/// Replaces each largest part of the value for which `is_wanted` holds, and that is read again and
/// again, by an array of its own. `fastest`, if the part uses it, is that array's last axis.
void hoist_parts(Hoister& hoister, Definition& definition, const Index& fastest,
                 const auto& is_wanted) {
  Pipeline& pipeline = hoister.pipeline();
  std::vector<Index> loops = definition.loops;
  if (const Expression sum = reduction_of(definition)) {
    loops.insert(loops.end(), sum->indices.begin(), sum->indices.end());
  }
  const auto is_loop = [&](const Index& variable) {
    return std::ranges::count(loops, variable) != 0 && extent(variable).is_constant();
  };
  std::vector<Expression> parts;
  std::vector<Expression> pending = {definition.value};
  std::set<Expression> seen;
  while (!pending.empty()) {
    const Expression node = pending.back();
    pending.pop_back();
    if (node->free.empty() || !seen.insert(node).second) continue;
    const double count = value_count(node);
    if (kLeastRereads * count <= iterations(loops) && std::ranges::all_of(node->free, is_loop) &&
        hoister.is_compact(node, count) && is_wanted(node)) {
      parts.push_back(node);
    } else {
      pending.insert(pending.end(), node->operands.begin(), node->operands.end());
    }
  }
  // A part may lie within another, and replacing it first would change that one.
  std::ranges::stable_sort(parts, std::greater(),
                           [](Expression part) { return nodes_of(part).size(); });
  for (const Expression part : parts) {
    std::vector<Index> axes;
    std::ranges::copy_if(loops, std::back_inserter(axes),
                         [&](const Index& loop) { return part->depends_on(loop); });
    axes = in_memory_order(pipeline, part, std::move(axes));
    std::ranges::stable_partition(axes, [&](const Index& loop) { return loop != fastest; });
    const Shape shape = extents_of(axes);
    const Index address = symbolic::flatten(axes, shape);
    const int array = hoister.store(axes, address, symbolic::element_count(shape), part);
    definition.value = pipeline.pool.replace(definition.value, part,
                                             pipeline.pool.load(part->dtype, array, {address}));
  }
}

/// The loop along which to pack weights: the one in which the result is contiguous. Failing that,
/// a transposed result costs less than transposing rows that are contiguous along their terms.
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

/// Stores both factors of a GEMM of small integers in pairs, the one along the result's rows in
/// panels.
bool pair_small_integers(Hoister& hoister, const Magnitudes& magnitudes, Definition& definition,
                         const Target& target) {
  const Expression sum = reduction_of(definition);
  const std::optional<Factors> factors = factors_of(definition);
  if (!factors || !magnitudes.fits_int16(factors->left) || !magnitudes.fits_int16(factors->right) ||
      sum->indices.size() != 1 || !sum->predicate.is_true() || !definition.needed.is_true()) {
    return false;
  }
  Pipeline& pipeline = hoister.pipeline();
  const Index& term = sum->indices[0];
  const Index stored = address_of(pipeline.arrays[definition.array], definition.coordinates);
  for (const int side : {1, 0}) {
    const Weights weights = weights_at(*factors, side);
    const auto columns = std::ranges::find_if(weights.own, [&](const Index& loop) {
      return stride_of(stored, loop).step == 1 && iterations({&loop, 1}) >= kColumnsToPair;
    });
    if (columns == weights.own.end() || !weights.other->depends_on(term) ||
        !weights.factor->depends_on(term) || !has_fixed_loops(pipeline, weights.factor) ||
        !hoister.is_compact(weights.other, value_count(weights.other))) {
      continue;
    }
    if (hoister.is_constant(weights.factor)
            ? !claim_constant(hoister, weights.factor, 0.5)
            : iterations(weights.rows) < kColumnsToPair ||
                  !hoister.is_compact(weights.factor, value_count(weights.factor))) {
      continue;
    }
    ExpressionPool& pool = pipeline.pool;
    const Index pair = pool.loop("r", ceil_divide(extent(term), 2));
    std::vector<Index> loops = definition.loops;
    std::erase_if(loops, [&](const Index& loop) { return !weights.other->depends_on(loop); });
    loops.push_back(pair);
    const Shape shape = extents_of(loops);
    const Index address = simplify(symbolic::flatten(loops, shape));
    const int rows = hoister.store(loops, address, symbolic::element_count(shape),
                                   in_pairs(pool, weights.other, term, pair));
    const Product pairs{
        .factors = {pool.load(DType::Int32, rows, {address}),
                    pack_in_panels(hoister, in_pairs(pool, weights.factor, term, pair), *columns,
                                   {pair}, target)}};
    definition.value = pool.replace(definition.value, sum,
                                    pool.reduce(Operation::Add, {pair}, paired_term(pool, pairs)));
    return true;
  }
  return false;
}

class LayoutChooser {
 public:
  LayoutChooser(Hoister& hoister, std::vector<bool>& kept, const Target& target)
      : hoister_(hoister),
        pipeline_(hoister.pipeline()),
        target_(target),
        kept_(kept),
        is_settled_(kept),
        writers_(kept.size()) {}

  void run() {
    const std::vector<Stage> stages = std::exchange(pipeline_.stages, {});
    for (const Stage& stage : stages) ++writers_[stage.definitions[0].array];
    for (size_t array = 0; array < writers_.size(); ++array) {
      const bool is_held = writers_[array] == 0 || kept_[array];
      if (is_held) elements_ += largest_count(pipeline_.arrays[array].shape);
    }
    for (const Stage& stage : stages) {
      process::check_interruption();
      visit(in_chosen_layouts(stage.definitions[0]));
      is_settled_[stage.definitions[0].array] = true;
    }
  }

 private:
  void visit(Definition definition) {
    magnitudes_.note(definition);
    if (is_worth_preparing(definition)) return hoister_.prepare(definition);
    if (!definition.value->is_ordered()) {
      const bool is_contraction = factors_of(definition) &&
                                  !pair_small_integers(hoister_, magnitudes_, definition, target_);
      const bool is_added = is_contraction && add_convolution(definition);
      if (is_added ||
          (is_contraction && reads_moved(definition.value) && !is_batched(definition))) {
        // A fused kernel would put the pixels in the lanes again.
        kept_[definition.array] = true;
        for (const Expression load : loads_of(definition)) kept_[load->number] = true;
      }
      if (is_added) return;
      if (!is_contraction && reads_moved(definition.value)) follow_channels(definition);
      if (is_contraction && is_dense_layer(definition)) {
        pack_constant_factor(hoister_, definition, target_);
        pack_for_this_run(definition);
        definition = with_dense_rows(hoister_, definition, target_);
      }
    }
    pipeline_.stages.push_back({.definitions = {std::move(definition)}});
  }

  bool is_worth_preparing(const Definition& definition) {
    if (is_settled_[definition.array] || writers_[definition.array] > 1 ||
        !definition.needed.is_true() || !hoister_.is_constant(definition.value)) {
      return false;
    }
    const Array& array = pipeline_.arrays[definition.array];
    const double count = largest_count(array.shape);
    return std::ranges::all_of(array.shape, &Index::is_constant) &&
           hoister_.is_compact(definition.value, count) &&
           hoister_.reserve(count * itemsize(array.dtype));
  }

  static void move_last(std::vector<Index>& axes, size_t axis) {
    const auto moved = axes.begin() + static_cast<ptrdiff_t>(axis);
    std::rotate(moved, moved + 1, axes.end());
  }

  Definition in_chosen_layouts(Definition definition) const {
    if (moved_.empty()) return definition;
    const auto place = [&](int array, std::vector<Index>& coordinates) {
      const auto found = moved_.find(array);
      if (found != moved_.end()) move_last(coordinates, found->second);
    };
    place(definition.array, definition.coordinates);
    definition.value = pipeline_.pool.rewrite(definition.value, [&](ExpressionNode& node) {
      if (node.kind == ExpressionNode::Kind::Load) place(node.number, node.indices);
    });
    return definition;
  }

  bool is_moved(Expression node) const {
    return node->kind == ExpressionNode::Kind::Load && moved_.contains(node->number);
  }

  bool reads_moved(Expression value) const {
    return !moved_.empty() &&
           std::ranges::any_of(nodes_of(value), [&](Expression node) { return is_moved(node); });
  }

  bool runs_along(int array, const std::vector<Index>& coordinates, const Index& loop) const {
    return stride_of(address_of(pipeline_.arrays[array], coordinates), loop).is_unit();
  }

  /// Makes the result contiguous along `loop`, if its layout is still open.
  void put_last(Definition& definition, const Index& loop) {
    std::vector<Index>& coordinates = definition.coordinates;
    if (is_settled_[definition.array] || runs_along(definition.array, coordinates, loop)) return;
    for (size_t axis = 0; axis < coordinates.size(); ++axis) {
      if (coefficient_of(coordinates[axis], loop) != 1) continue;
      moved_[definition.array] = axis;
      // As scratch it would be cut along its channels, and read a cache line here and there.
      kept_[definition.array] = true;
      Array& array = pipeline_.arrays[definition.array];
      move_last(array.shape, axis);
      return move_last(coordinates, axis);
    }
  }

  /// Pools, depthwise convolutions and elementwise work keep the channels of their source last.
  void follow_channels(Definition& definition) {
    const std::vector<Expression> loads = loads_of(definition);
    const Expression source = std::ranges::max(
        loads, {}, [&](Expression load) { return is_moved(load) ? value_count(load) : 0; });
    const auto channel = std::ranges::find_if(definition.loops, [&](const Index& loop) {
      return coefficient_of(source->indices.back(), loop) == 1 &&
             fills_a_vector(loop, source->dtype, target_);
    });
    if (channel == definition.loops.end()) return;
    const Index& loop = *channel;
    put_last(definition, loop);
    hoist_parts(hoister_, definition, loop, [&](Expression part) {
      return part->kind == ExpressionNode::Kind::Load && !part->format && part->depends_on(loop) &&
             !runs_along(part->number, part->indices, loop);
    });
  }

  /// Makes the channels of a convolution's result the columns of its GEMM, with packed weights.
  bool add_convolution(const Definition& written) {
    if (reduction_of(written)->indices.size() < 2 && !reads_moved(written.value) &&
        !hoister_.has_constants()) {
      return false;
    }
    Definition definition = split_loops(pipeline_, written, {});
    const std::optional<Factors> factors = factors_of(definition);
    if (!factors) return false;
    for (const int side : {1, 0}) {
      const Weights weights = weights_at(*factors, side);
      if (!is_convolution(definition, weights)) continue;
      const Index& filters = weights.longest();
      // Winograd's weights are 16/9 of these.
      if (!claim_constant(hoister_, weights.factor, 2) && !is_worth_packing_each_run(weights)) {
        continue;
      }
      put_last(definition, filters);
      if (add_winograd_stages(hoister_, definition, side, filters, target_)) return true;
      if (!reads_moved(definition.value) &&
          !runs_along(definition.array, definition.coordinates, filters)) {
        return false;  // Both ends have the channels first, so a GEMM along the pixels suits them.
      }
      definition = with_packed_weights(hoister_, definition, weights, filters, target_);
      definition = with_dense_rows(hoister_, definition, target_);
      pipeline_.stages.push_back({.definitions = {std::move(definition)}});
      return true;
    }
    return false;
  }

  /// A GEMM that packs by tiles needs large ones, which leave threads waiting for each other. So
  /// within a larger plan, whose memory hides the copies, a factor is packed whole beforehand.
  void pack_for_this_run(Definition& definition) {
    const std::optional<Factors> factors = factors_of(definition);
    if (!factors || find_prepacked(definition, target_) || !definition.needed.is_true() ||
        !reduction_of(definition)->predicate.is_true() || has_blocks(definition)) {
      return;
    }
    std::array counts = {value_count(factors->left), value_count(factors->right),
                         iterations(definition.loops)};
    const double copies = counts[0] + counts[1];
    std::ranges::sort(counts);
    // A matrix far larger than the others is attention's, and should not be stored at all.
    if (counts[2] > kMostWidening * counts[1] || copies > kCopiedShare * elements_) return;
    const Index stored = address_of(pipeline_.arrays[definition.array], definition.coordinates);
    for (const int side : {1, 0}) {
      const Weights weights = weights_at(*factors, side);
      if (stride_of(stored, weights.longest()).step == 1 && is_worth_packing_each_run(weights)) {
        definition = with_packed_weights(hoister_, definition, weights, weights.longest(), target_);
        return;
      }
    }
  }

  bool is_convolution(const Definition& definition, const Weights& weights) const {
    const Expression sum = reduction_of(definition);
    const auto is_fixed = [](const Index& loop) { return extent(loop).is_constant(); };
    if (!fills_a_vector(weights.longest(), sum->dtype, target_) ||
        !std::ranges::all_of(sum->indices, is_fixed) || has_blocks(definition)) {
      return false;
    }
    if (!overlaps_of(weights.factor, weights.own, sum->indices).empty()) return false;
    if (!overlaps_of(weights.other, weights.rows, sum->indices).empty()) return true;
    // Without windows it is 1×1. One with a batch of weights is attention, which must stay fused.
    return reads_moved(weights.other) && !reads_moved(weights.factor) && !is_batched(definition);
  }

  bool is_worth_packing_each_run(const Weights& weights) const {
    return !hoister_.is_constant(weights.factor) &&
           iterations(weights.rows) >= kRowsToPackEachRun &&
           has_fixed_loops(pipeline_, weights.factor) &&
           hoister_.is_compact(weights.factor, value_count(weights.factor));
  }

  Hoister& hoister_;
  Pipeline& pipeline_;
  const Target& target_;
  /// For each array that the pipeline came with.
  std::vector<bool>& kept_;
  std::vector<bool> is_settled_;
  std::vector<int> writers_;
  Magnitudes magnitudes_;
  /// Of the inputs and the results, which are in memory throughout.
  double elements_ = 0;
  /// The arrays whose layout has changed, each with the axis that is now its last.
  std::map<int, size_t> moved_;
};

}  // namespace

void choose_layouts(Hoister& hoister, std::vector<bool>& kept, const Target& target) {
  LayoutChooser(hoister, kept, target).run();
  kept.resize(hoister.pipeline().arrays.size(), true);
}

bool is_dense_layer(const Definition& definition) {
  const std::optional<Factors> factors = factors_of(definition);
  if (!factors || is_batched(definition)) return false;
  const double depth = iterations(reduction_of(definition)->indices);
  return std::ranges::any_of(std::array{factors->left_loops, factors->right_loops},
                             [&](const std::vector<Index>& side) {
                               const auto [least, most] = std::minmax({depth, iterations(side)});
                               return least >= kLeastDense && most <= kMostWidening * least;
                             });
}

void prepare_constants(Hoister& hoister, const Target& target) {
  if (!hoister.has_constants()) return;
  // Only preparations are added here, so the stages stay where they are.
  for (Stage& stage : hoister.pipeline().stages) {
    process::check_interruption();
    if (stage.definitions.size() == 1) pack_constant_factor(hoister, stage.definitions[0], target);
    for (Definition& definition : stage.definitions) {
      if (definition.value->is_ordered() || paired_product_of(reduction_of(definition))) continue;
      hoist_parts(hoister, definition, 0, [&](Expression part) {
        return part->kind != ExpressionNode::Kind::Load && claim_constant(hoister, part);
      });
    }
  }
}

}  // namespace quorem::codegen
