#include "codegen/schedule/common/stream.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <map>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/loops.h"
#include "codegen/schedule/common/weighted_sums.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

/// More would cost small values their precision, for the sake of rows that only a Dim's bound has.
constexpr int kMostHalvings = 24;

bool reads_any(Expression root, const std::set<int>& arrays) {
  return std::ranges::any_of(nodes_of(root), [&](Expression node) {
    return node->kind == ExpressionNode::Kind::Load && arrays.contains(node->number);
  });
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
    return is_long(own) && definition.coordinates[0] == own[0] &&
           writes_scratch(stage_, definition);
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

  bool add(Definition definition) {
    definition.value = with_deferred_rows(definition.value);
    if (is_row(definition)) return add_row(along_stream(std::move(definition)));
    if (reads_any(definition.value, stream_.chunked)) return add_reduction(definition);
    const bool is_late = reads_any(definition.value, late_);
    if (is_late) note_late(definition, definition.value);
    (is_late ? stream_.after : stream_.before).push_back(definition);
    return true;
  }

  bool add_row(const Definition& row) {
    if (row.value == exponential_ && weights_ == nullptr) {
      weights_ = pool_.load(row.value->dtype, row.array, row.coordinates);
    } else if (!keeps_in_step(row.value) || reads_weights(row.value)) {
      if (reduction_of(row) != nullptr) return false;
      deferred_[row.array] = row.value;
      return true;
    } else {
      stream_.scoring.push_back(row);
    }
    stream_.chunked.insert(row.array);
    return true;
  }

  Expression with_deferred_rows(Expression root) const {
    if (deferred_.empty()) return root;
    return pool_.rewrite(root, [&](ExpressionNode& node) {
      const auto found = deferred_.find(node.number);
      if (node.kind != ExpressionNode::Kind::Load || found == deferred_.end()) return;
      node = *pool_.substitute(found->second, {{stream_.loop, node.indices[0]}});
    });
  }

  /// `meaning` is the definition's value, with its reduction along the stream's own loop.
  void note_late(const Definition& definition, Expression meaning) {
    late_.insert(definition.array);
    if (!own_loops(stage_, definition).empty() || weights_ == nullptr) return;
    meanings_[definition.array] = with_meanings(meaning);
  }

  Expression with_meanings(Expression root) const {
    return pool_.rewrite(root, [&](ExpressionNode& node) {
      const auto found = meanings_.find(node.number);
      if (node.kind == ExpressionNode::Kind::Load && found != meanings_.end())
        node = *found->second;
    });
  }

  bool add_reduction(const Definition& definition) {
    const Expression written = reduction_of(definition);
    if (written == nullptr || !is_long(written->indices)) return false;
    const symbolic::Substitution renaming = {{written->indices[0], stream_.loop}};
    const Expression reduction = pool_.reduce(written->operation, {stream_.loop},
                                              pool_.substitute(written->operands[0], renaming),
                                              simplify(substitute(written->predicate, renaming)));
    if (reduction->kind != ExpressionNode::Kind::Reduce || is_half(reduction->dtype)) return false;
    const bool begins_softmax = is_softmax_max(definition, reduction);
    const Expression total =
        begins_softmax ? begin_softmax(definition, reduction) : total_of(definition, reduction);
    if (total == nullptr) return false;
    Definition rest = definition;
    rest.value = pool_.replace(definition.value, written, total);
    guards_.push_back(reduction->predicate);
    note_late(definition, pool_.replace(definition.value, written, reduction));
    stream_.after.push_back(rest);
    if (begins_softmax) end_softmax(rest);
    return !reads_any(rest.value, stream_.chunked);
  }

  /// The final value of a reduction, or null if it cannot be taken a chunk at a time.
  Expression total_of(const Definition& definition, Expression reduction) {
    if (keeps_in_step(reduction) && !reads_weights(reduction)) {
      stream_.has_only_weighted_sums = false;
      return accumulate(definition, reduction, reduction);
    }
    if (reduction->operation != Operation::Add || !is_floating(reduction->dtype)) return nullptr;
    if (weights_ != nullptr) {
      const Expression sum =
          pool_.reduce(Operation::Add, {stream_.loop}, weights_, softmax().guard);
      reduction = without_probability_tests(pool_, reduction, weights_, [&](Expression value) {
        return is_quotient(with_meanings(value), weights_, sum);
      });
    }
    const std::optional<ScaledSum> scaled =
        with_scalings_outside(pool_, reduction, [&](Expression x) { return reads_any(x, late_); });
    const std::optional<Predicate> has_terms = where_nonempty(reduction);
    if (!scaled || !has_terms || !keeps_in_step(scaled->sum)) return nullptr;
    const Expression sum = scaled->sum;
    const bool is_weighted = reads_weights(sum);
    if (is_weighted && (sum->predicate != softmax().guard || !is_linear_in(sum, weights_))) {
      return nullptr;
    }
    if (!is_weighted) stream_.has_only_weighted_sums = false;
    const bool is_plain_total = sum->operands[0] == weights_;
    Expression chunk = sum;
    if (is_weighted) {
      chunk = is_plain_total ? softmax().chunk_sum : pool_.replace(sum, weights_, softmax().scores);
    }
    Expression total = scaled->of(pool_, accumulate(definition, sum, chunk));
    if (is_weighted) {
      const Literal doublings = Literal::from_double(sum->dtype, std::ldexp(1, softmax().halvings));
      total = apply(Operation::Multiply, total, pool_.constant(doublings));
    }
    // An empty sum is zero, even if it is then scaled by infinity.
    return pool_.where(*has_terms, total, pool_.constant({.dtype = sum->dtype}));
  }

  /// Adds a running total for a reduction whose value on one chunk is `chunk`, and returns the
  /// expression of its final value.
  Expression accumulate(const Definition& definition, Expression reduction, Expression chunk) {
    const Operation operation = reduction->operation;
    const bool widens =
        sums_widely_ && operation == Operation::Add && is_floating(reduction->dtype);
    const DType dtype = widens ? DType::Float64 : reduction->dtype;
    const std::vector<Index> own = own_loops(stage_, definition);
    const Expression total = new_elements(identity(operation, dtype), own);
    const bool is_weighted = reads_weights(reduction);
    const Expression so_far =
        is_weighted ? apply(Operation::Multiply, total, pool_.cast(softmax().rescale, dtype))
                    : total;
    std::vector<Definition>& each_chunk = is_weighted ? stream_.summing : stream_.scoring;
    each_chunk.push_back(assign(total, apply(operation, so_far, pool_.cast(chunk, dtype)), own));
    each_chunk.back().needed = definition.needed;
    return pool_.cast(so_far, reduction->dtype);
  }

  // The rest matches a softmax, and rewrites it as an online softmax.

  const OnlineSoftmax& softmax() const { return stream_.softmax.value(); }

  bool reads_weights(Expression root) const {
    return weights_ != nullptr && reads_any(root, {weights_->number});
  }

  /// `exp(score - max)`, for the definition of that maximum.
  Expression exponential_of(const Definition& maximum, Expression reduction) const {
    const Expression stored = pool_.load(reduction->dtype, maximum.array, maximum.coordinates);
    return pool_.apply(Operation::Exp, reduction->dtype,
                       {apply(Operation::Subtract, reduction->operands[0], stored)});
  }

  std::vector<const Definition*> readers_of(int array) const {
    std::vector<const Definition*> readers;
    for (const Definition& other : stage_.definitions) {
      if (reads_any(other.value, {array})) readers.push_back(&other);
    }
    return readers;
  }

  /// Whether `definition` is a row's maximum, perhaps with a finite number in place of -inf, and a
  /// later row is `exp(score - max)`.
  bool is_softmax_max(const Definition& definition, Expression reduction) const {
    if (stream_.softmax || reduction->operation != Operation::Maximum ||
        !is_floating(reduction->dtype) || !keeps_in_step(reduction) ||
        !own_loops(stage_, definition).empty()) {
      return false;
    }
    const Expression value = definition.value;
    const Expression written = reduction_of(definition);
    const Expression least = pool_.constant(identity(Operation::Maximum, written->dtype));
    const bool is_made_finite =
        value->applies(Operation::Where) && value->operands[2] == written &&
        value->operands[0] == pool_.apply(Operation::Equal, DType::Bool, {written, least}) &&
        value->operands[1]->kind == ExpressionNode::Kind::Constant &&
        std::isfinite(value->operands[1]->literal.to_double());
    return (value == written || is_made_finite) &&
           std::ranges::any_of(readers_of(definition.array), [&](const Definition* reader) {
             return is_row(*reader) &&
                    along_stream(*reader).value == exponential_of(definition, reduction);
           });
  }

  /// Returns the row's maximum.
  Expression begin_softmax(const Definition& definition, Expression maximum) {
    const DType dtype = maximum->dtype;
    exponential_ = exponential_of(definition, maximum);
    Expression scores = maximum->operands[0];
    if (scores->kind != ExpressionNode::Kind::Load) {
      const Expression row =
          pool_.load(dtype, pipeline_.add_array(dtype, {extent(stream_.loop)}), {stream_.loop});
      stream_.scoring.push_back(assign(row, scores, {stream_.loop}));
      scores = row;
      stream_.scoring.back().needed = maximum->predicate;
      stream_.chunked.insert(row->number);
    }
    const auto length = static_cast<uint64_t>(largest(extent(stream_.loop)));
    stream_.softmax = {
        .scores = scores,
        .running_max = new_elements(identity(Operation::Maximum, dtype)),
        .rescale = new_elements(identity(Operation::Multiply, dtype)),
        .chunk_sum = new_elements(identity(Operation::Add, dtype)),
        .guard = maximum->predicate,
        .halvings = std::min(static_cast<int>(std::bit_width(length)), kMostHalvings)};
    if (readers_of(definition.array).size() == 1) return softmax().running_max;
    // The running maximum ignores NaN, which other readers must see.
    return accumulate(definition, maximum,
                      pool_.reduce(Operation::Maximum, {stream_.loop}, scores, maximum->predicate));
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
  /// Rows that cannot be stored in a chunk, and which their readers compute instead.
  std::map<int, Expression> deferred_;
  /// The value of each late scalar, with those that it reads written out.
  std::map<int, Expression> meanings_;
  /// Once an online softmax has been matched: `exp(score - max)`, and the stage's load of that.
  Expression exponential_ = nullptr;
  Expression weights_ = nullptr;
};

}  // namespace

bool writes_scratch(const Stage& stage, const Definition& definition) {
  return std::ranges::any_of(stage.definitions, [&](const Definition& reader) {
    return reads_any(reader.value, {definition.array});
  });
}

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
