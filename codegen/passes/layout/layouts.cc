#include "codegen/passes/layout/layouts.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/layout/overlaps.h"
#include "codegen/passes/layout/panels.h"
#include "codegen/passes/layout/weights.h"
#include "codegen/passes/layout/widening_dots.h"
#include "codegen/passes/layout/winograd.h"
#include "codegen/passes/layout/words.h"
#include "codegen/passes/loops.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/process/interruption.h"

namespace quorem::codegen {

namespace {

/// Weights that change are packed on every run, which pays only if so many rows meet them.
constexpr double kRowsToPackEachRun = 128;
/// As words they halve the arithmetic at least, so fewer rows repay that.
constexpr double kRowsToPackWords = 48;
/// A part of a value is worth an array of its own only if it is read this many times over.
constexpr double kLeastRereads = 4;
/// The least that either size of a dense layer's weights is, and their greatest ratio.
constexpr double kLeastDense = 96;
constexpr double kMostWidening = 4;
/// The share of a plan's inputs and results that the copies of one GEMM's factors may add.
constexpr double kCopiedShare = 0.25;

bool has_fixed_loops(const Pipeline& pipeline, Expression value) {
  return std::ranges::all_of(value->free, [&](const Index& variable) {
    return extent(variable).is_constant() && std::ranges::count(pipeline.sizes, variable) == 0;
  });
}

bool has_blocks(const Definition& definition) {
  return std::ranges::any_of(loads_of(definition),
                             [](Expression load) { return load->format.has_value(); });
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
      const bool is_contraction = factors_of(definition).has_value();
      const bool is_added =
          is_contraction && (add_in_words(definition) || add_convolution(definition));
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
    // Narrow elements are widened before anything is computed from them.
    const DType dtype = itemsize(source->dtype) < 4 ? DType::Float32 : source->dtype;
    const auto channel = std::ranges::find_if(definition.loops, [&](const Index& loop) {
      return coefficient_of(source->indices.back(), loop) == 1 &&
             fills_a_vector(loop, dtype, target_);
    });
    if (channel == definition.loops.end()) return;
    const Index& loop = *channel;
    put_last(definition, loop);
    hoist_parts(hoister_, definition, loop, [&](Expression part) {
      return part->kind == ExpressionNode::Kind::Load && !part->format && part->depends_on(loop) &&
             !runs_along(part->number, part->indices, loop);
    });
  }

  /// Makes a contraction of widened bytes or bfloat16s one of their words.
  bool add_in_words(const Definition& written) {
    const Expression sum = reduction_of(written);
    if (!narrow_elements(factors_of(written).value(), magnitudes_, target_) ||
        product_of(sum).value().absorbing || !sum->predicate.is_true() ||
        !written.needed.is_true() || has_blocks(written)) {
      return false;
    }
    Definition definition = split_loops(pipeline_, written, {});
    const std::optional<Factors> factors = factors_of(definition);
    const auto elements = factors ? narrow_elements(*factors, magnitudes_, target_) : std::nullopt;
    if (!factors || !elements) return false;
    for (const int side : {1, 0}) {
      const Weights weights = weights_at(*factors, side);
      const bool convolves = is_convolution(definition, weights);
      const std::optional<Index> columns =
          convolves ? weights.longest() : choose_columns(pipeline_, definition, weights, target_);
      const std::optional<Index> term =
          choose_word_term(pipeline_, definition, weights, elements->front());
      const auto weighs = [&](const Index& loop) { return weights.factor->depends_on(loop); };
      if (!columns || !term || !std::ranges::all_of(sum->indices, weighs) ||
          !overlaps_of(weights.factor, weights.own, sum->indices).empty()) {
        continue;
      }
      const double growth = 1.0 / elements_in_word(elements->front());
      if (!claim_constant(hoister_, weights.factor, growth) &&
          (!is_worth_packing_each_run(weights, kRowsToPackWords) ||
           (!convolves && may_be_attention(definition, *factors)))) {
        continue;
      }
      if (convolves) put_last(definition, *columns);
      definition = in_words(hoister_, definition, weights, *elements, *term, *columns, target_);
      pipeline_.stages.push_back({.definitions = {std::move(definition)}});
      return true;
    }
    return false;
  }

  /// Whether a GEMM is better left for fusion: it is a batch of floats, or one of its matrices is a
  /// temporary that is far larger than the others, and should not be stored at all.
  bool may_be_attention(const Definition& definition, const Factors& factors) const {
    if (is_floating(factors.left->dtype) && is_batched(definition)) return true;
    const auto is_stored = [&](Expression factor) {
      return std::ranges::all_of(nodes_of(factor), [&](Expression node) {
        return node->kind != ExpressionNode::Kind::Load || writers_[node->number] == 0 ||
               kept_[node->number];
      });
    };
    std::array matrices = {
        std::pair(value_count(factors.left), is_stored(factors.left)),
        std::pair(value_count(factors.right), is_stored(factors.right)),
        std::pair(iterations(definition.loops), static_cast<bool>(kept_[definition.array]))};
    std::ranges::sort(matrices);
    return !matrices[2].second && matrices[2].first > kMostWidening * matrices[1].first;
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

  bool is_worth_packing_each_run(const Weights& weights,
                                 double least_rows = kRowsToPackEachRun) const {
    return !hoister_.is_constant(weights.factor) && iterations(weights.rows) >= least_rows &&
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
      if (definition.value->is_ordered()) continue;
      // The elements of a word must stay as they are, to be recognised.
      const std::optional<WideningDot> dot = widening_dot_of(reduction_of(definition));
      const auto is_in_dot = [&](Expression part) {
        return dot && std::ranges::any_of(nodes_of(part), [&](Expression node) {
                 return std::ranges::count(dot->words.factors, node) != 0;
               });
      };
      hoist_parts(hoister, definition, 0, [&](Expression part) {
        return part->kind != ExpressionNode::Kind::Load && !is_in_dot(part) &&
               claim_constant(hoister, part);
      });
    }
  }
}

}  // namespace quorem::codegen
