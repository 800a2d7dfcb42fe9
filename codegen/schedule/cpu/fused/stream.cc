#include "codegen/schedule/cpu/fused/stream.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/loops.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

bool reads_any(Expression root, const std::set<int>& arrays) {
  return std::ranges::any_of(nodes_of(root), [&](Expression node) {
    return node->kind == ExpressionNode::Kind::Load && arrays.contains(node->number);
  });
}

bool is_load_of(Expression node, int array) {
  return node->kind == ExpressionNode::Kind::Load && node->number == array;
}

class Streamer {
 public:
  Streamer(Pipeline& pipeline, const Stage& stage, const Index& length, bool sums_widely)
      : pipeline_(pipeline),
        pool_(pipeline.pool),
        stage_(stage),
        sums_widely_(sums_widely),
        stream_{.loop = pool_.loop("i", length)} {}

  std::optional<Stream> run() && {
    for (const Definition& definition : stage_.definitions) {
      if (!add(definition)) return std::nullopt;
    }
    if (!late_.contains(stage_.definitions.back().array)) return std::nullopt;
    if (std::ranges::count(guards_, guards_[0]) == std::ssize(guards_)) stream_.guard = guards_[0];
    return std::move(stream_);
  }

 private:
  bool is_long(const std::vector<Index>& loops) const {
    return loops.size() == 1 && extent(loops[0]) == extent(stream_.loop);
  }

  /// Whether `definition` writes one of the long rows.
  bool is_row(const Definition& definition) const {
    const std::vector<Index> own = own_loops(stage_, definition);
    return &definition != &stage_.definitions.back() && is_long(own) &&
           definition.coordinates[0] == own[0];
  }

  Definition along_stream(Definition row) const {
    const Index own = row.coordinates[0];
    std::ranges::replace(row.loops, own, stream_.loop);
    return substitute(pool_, std::move(row), {{own, stream_.loop}});
  }

  /// Whether `root` reads only the current chunk and values known before the stream starts.
  bool keeps_in_step(Expression root) const {
    return !reads_any(root, late_) && std::ranges::all_of(nodes_of(root), [&](Expression node) {
      return node->kind != ExpressionNode::Kind::Load || !stream_.chunked.contains(node->number) ||
             node->indices[0] == stream_.loop;
    });
  }

  std::vector<Definition>& each_chunk() {
    return stream_.softmax ? stream_.summing : stream_.scoring;
  }

  Expression apply(Operation operation, Expression left, Expression right) const {
    return pool_.apply(operation, left->dtype, {left, right});
  }

  /// Adds scratch with an element for each value of `loops`, set to `value`, and returns its load.
  Expression new_elements(const Literal& value, const std::vector<Index>& loops = {}) {
    const Shape shape = extents_of(loops);
    const int array = pipeline_.add_array(value.dtype, shape);
    const Expression elements =
        pool_.load(value.dtype, array, {address_of(pipeline_.arrays[array], loops)});
    stream_.before.push_back(assign(elements, pool_.constant(value), loops));
    return elements;
  }

  Definition assign(Expression elements, Expression value,
                    const std::vector<Index>& own = {}) const {
    Definition definition{elements->number, stage_.shared, elements->indices, value};
    definition.loops.insert(definition.loops.end(), own.begin(), own.end());
    return definition;
  }

  bool add(const Definition& definition) {
    if (definition.array == weights_) return true;
    if (is_row(definition)) {
      Definition row = along_stream(definition);
      if (!keeps_in_step(row.value) || reads_any(row.value, {weights_})) return false;
      stream_.chunked.insert(row.array);
      each_chunk().push_back(std::move(row));
      return true;
    }
    if (reads_any(definition.value, stream_.chunked)) return add_reduction(definition);
    const bool is_late = reads_any(definition.value, late_);
    if (is_late) late_.insert(definition.array);
    (is_late ? stream_.after : stream_.before).push_back(definition);
    return true;
  }

  bool add_reduction(const Definition& definition) {
    const Expression written = reduction_of(definition);
    if (written == nullptr || !is_long(written->indices)) return false;
    const symbolic::Substitution renaming = {{written->indices[0], stream_.loop}};
    const Expression reduction = pool_.reduce(written->operation, {stream_.loop},
                                              pool_.substitute(written->operands[0], renaming),
                                              simplify(substitute(written->predicate, renaming)));
    if (reduction->kind != ExpressionNode::Kind::Reduce || is_half(reduction->dtype) ||
        !keeps_in_step(reduction) ||
        (reads_any(reduction, {weights_}) && !is_weighted_sum(reduction))) {
      return false;
    }
    const Definition* weights =
        is_row_max(definition, reduction) ? weights_of(definition, reduction) : nullptr;
    Definition rest = definition;
    rest.value = pool_.replace(definition.value, written,
                               weights != nullptr ? begin_softmax(*weights, reduction)
                                                  : accumulate(definition, reduction));
    guards_.push_back(reduction->predicate);
    late_.insert(definition.array);
    stream_.after.push_back(rest);
    if (weights != nullptr) end_softmax(rest);
    return !reads_any(rest.value, stream_.chunked);
  }

  /// Adds a running total for the reduction, and returns the expression of its final value.
  Expression accumulate(const Definition& definition, Expression reduction) {
    const Operation operation = reduction->operation;
    const bool widens =
        sums_widely_ && operation == Operation::Add && is_floating(reduction->dtype);
    const DType dtype = widens ? DType::Float64 : reduction->dtype;
    const std::vector<Index> own = own_loops(stage_, definition);
    const Expression total = new_elements(identity(operation, dtype), own);
    Expression so_far = total;
    if (reads_any(reduction, {weights_})) {
      so_far = apply(Operation::Multiply, total, pool_.cast(softmax().rescale, dtype));
      reduction = pool_.rewrite(reduction, [&](ExpressionNode& node) {
        if (is_load_of(&node, weights_)) node.number = softmax().scores->number;
      });
    }
    each_chunk().push_back(
        assign(total, apply(operation, so_far, pool_.cast(reduction, dtype)), own));
    each_chunk().back().needed = definition.needed;
    return pool_.cast(so_far, reduction->dtype);
  }

  // The rest matches a softmax, and rewrites it as an online softmax.

  const OnlineSoftmax& softmax() const { return stream_.softmax.value(); }

  /// Whether `definition` is a row's maximum. If the row may be empty, it must also replace -inf by
  /// a finite number, or the rescale would turn the row's sums from zero to NaN.
  bool is_row_max(const Definition& definition, Expression reduction) const {
    if (stream_.softmax || reduction->operation != Operation::Maximum ||
        !is_floating(reduction->dtype) ||
        reduction->operands[0]->kind != ExpressionNode::Kind::Load ||
        !own_loops(stage_, definition).empty()) {
      return false;
    }
    const Expression value = definition.value;
    const Expression written = reduction_of(definition);
    if (value == written) {
      const Predicate first = substitute(reduction->predicate, {{stream_.loop, Index(0)}});
      return simplify(first & less(0, extent(stream_.loop))).is_true();
    }
    const Expression least = pool_.constant(identity(Operation::Maximum, written->dtype));
    return value->applies(Operation::Where) && value->operands[2] == written &&
           value->operands[0] == pool_.apply(Operation::Equal, DType::Bool, {written, least}) &&
           value->operands[1]->kind == ExpressionNode::Kind::Constant &&
           std::isfinite(value->operands[1]->literal.to_double());
  }

  /// The definition of `exp(score - max)`, if no other later one reads the scores or the maximum.
  const Definition* weights_of(const Definition& running_max, Expression reduction) const {
    const Expression scores = reduction->operands[0];
    std::vector<const Definition*> readers;
    for (const Definition& later : std::span(&running_max + 1, &stage_.definitions.back() + 1)) {
      if (reads_any(later.value, {scores->number, running_max.array})) readers.push_back(&later);
    }
    if (readers.size() != 1 || !is_row(*readers[0])) return nullptr;
    const Expression excess =
        apply(Operation::Subtract, scores,
              pool_.load(scores->dtype, running_max.array, running_max.coordinates));
    const Expression weight = pool_.apply(Operation::Exp, scores->dtype, {excess});
    return along_stream(*readers[0]).value == weight ? readers[0] : nullptr;
  }

  /// Whether the sum can be rescaled: it is linear in the weights, with a term for each score.
  bool is_weighted_sum(Expression sum) const {
    if (sum->operation != Operation::Add || sum->predicate != softmax().guard) return false;
    const std::optional<Product> product = product_of(sum);
    if (!product) return is_load_of(sum->operands[0], weights_);
    const int side = is_load_of(product->factors[0], weights_) ? 0 : 1;
    return is_load_of(product->factors[side], weights_) &&
           !reads_any(product->factors[1 - side], {weights_});
  }

  /// Returns the running maximum.
  Expression begin_softmax(const Definition& weights, Expression maximum) {
    weights_ = weights.array;
    stream_.chunked.insert(weights_);
    const Expression running_max = new_elements(identity(Operation::Maximum, maximum->dtype));
    const Expression rescale = new_elements(identity(Operation::Multiply, maximum->dtype));
    stream_.softmax = {maximum->operands[0], running_max, rescale, maximum->predicate};
    return running_max;
  }

  /// A last rescale converts to the stage's own maximum. It is 1 unless that is not finite.
  void end_softmax(const Definition& running_max) {
    const DType dtype = running_max.value->dtype;
    const Expression used =
        apply(Operation::Maximum, softmax().running_max, pool_.constant(lowest_running_max(dtype)));
    const Expression excess = apply(Operation::Subtract, used,
                                    pool_.load(dtype, running_max.array, running_max.coordinates));
    stream_.after.push_back(
        assign(softmax().rescale, pool_.apply(Operation::Exp, dtype, {excess})));
  }

  Pipeline& pipeline_;
  ExpressionPool& pool_;
  const Stage& stage_;
  bool sums_widely_;
  Stream stream_;
  /// The arrays that are not known until the row is over.
  std::set<int> late_;
  /// The guard of each reduction along the stream.
  std::vector<Predicate> guards_;
  /// The stage's array of exponentials, once an online softmax has been matched.
  int weights_ = -1;
};

}  // namespace

Literal lowest_running_max(DType dtype) {
  return Literal::from_double(dtype, dtype == DType::Float32
                                         ? std::numeric_limits<float>::lowest()
                                         : std::numeric_limits<double>::lowest());
}

std::optional<Stream> stream_of(Pipeline& pipeline, const Stage& stage, const Index& length,
                                bool sums_widely) {
  return Streamer(pipeline, stage, length, sums_widely).run();
}

}  // namespace quorem::codegen
