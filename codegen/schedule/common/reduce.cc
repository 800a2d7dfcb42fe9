#include "codegen/schedule/common/reduce.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/math/arithmetic.h"
#include "codegen/passes/layout/widening_dots.h"
#include "codegen/schedule/common/loop_partitioning.h"
#include "codegen/schedule/common/prefetch.h"

namespace quorem::codegen {

namespace {

class Reducer {
 public:
  Reducer(EmitContext& context, Expression reduction)
      : context_(context),
        reduction_(reduction),
        term_(reduction->operands[0]),
        product_(product_of(reduction)),
        dot_(widening_dot_of(reduction)),
        outputs_(context.points(reduction)) {
    const std::vector<Axis>& planned = context.blocking().reduction;
    is_planned_ = std::ranges::is_permutation(planned, reduction->indices, {}, &Axis::loop);
    if (is_planned_) {
      axes_ = planned;
    } else {
      for (const Index& loop : reduction->indices) axes_.push_back({loop});
    }
    const int room = context.workspace().target().accumulators / static_cast<int>(outputs_.size());
    const bool is_long = context.domain()[axes_.back().loop].size > axes_.back().step();
    ways_ = is_long ? std::clamp(room, 1, axes_.back().unroll) : 1;
    if (axes_.back().lanes > 1 && product_) order_by_factor();
    width_ = std::max(axes_.back().lanes, context.width(reduction));
  }

  void run() {
    Builder& builder = context_.builder();
    context_.hoist(term_, reduction_->indices);
    const Value start =
        builder.constant(identity(reduction_->operation, reduction_->dtype), width_);
    const Values sums = add_terms(Values(outputs_.size() * ways_, start));
    Values totals(sums.begin(), sums.begin() + std::ssize(outputs_));
    for (size_t number = totals.size(); number < sums.size(); ++number) {
      Value& total = totals[number % totals.size()];
      total = combine(total, sums[number]);
    }
    if (axes_.back().lanes > 1) {
      totals = totals.size() > 1 ? fold_together(std::move(totals)) : Values{fold(totals[0])};
    }
    for (size_t output = 0; output < outputs_.size(); ++output) {
      context_.remember(reduction_, outputs_[output], totals[output]);
    }
  }

 private:
  /// The test for an absorbing zero matters only where the plain product is NaN, and then so is the
  /// sum. So a CPU adds plain products, and redoes the sum with the test only if it is NaN.
  Values add_terms(const Values& initial) {
    Builder& builder = context_.builder();
    const bool has_test = product_ && product_->absorbing && is_floating(term_->dtype);
    absorbs_ = has_test && builder.target().is_gpu();
    Values sums = descend(context_, 0, initial);
    if (absorbs_ || !has_test) return sums;
    Value total = sums.front();
    for (const Value& sum : sums | std::views::drop(1)) total = combine(total, sum);
    const Value is_nan = compute(builder, Operation::NotEqual, DType::Bool, {total, total});
    absorbs_ = true;
    const auto again = [&] {
      EmitContext inner = context_.assuming({});
      return descend(inner, 0, initial);
    };
    return builder.branch(builder.apply(Opcode::Any, {is_nan}), again, [&] { return sums; });
  }

  /// Orders the outputs so that each value of the larger factor is loaded once and then is dead,
  /// while the other factor stays in registers.
  void order_by_factor() {
    const Expression factor =
        std::ranges::max(product_.value().factors, {},
                         [&](Expression operand) { return context_.points(operand).size(); });
    std::ranges::stable_sort(outputs_, {},
                             [&](int point) { return context_.restricted(point, factor); });
  }

  Value combine(Value left, Value right) const {
    return compute(context_.builder(), reduction_->operation, reduction_->dtype, {left, right});
  }

  Value fold(Value vector) const {
    while (vector.type.lanes > 1) {
      std::vector<int> low(vector.type.lanes / 2);
      std::vector<int> high(low.size());
      std::iota(low.begin(), low.end(), 0);
      std::iota(high.begin(), high.end(), static_cast<int>(low.size()));
      const Value first = context_.builder().shuffle(vector, vector, low);
      vector = combine(first, context_.builder().shuffle(vector, vector, high));
    }
    return vector;
  }

  /// The horizontal reductions of several vectors at once. Each step packs the halves of two
  /// vectors into one, so the total is one operation for each vector.
  Values fold_together(Values vectors) const {
    Builder& builder = context_.builder();
    // For each input, the vector and the first lane that now hold its partial results.
    std::vector<std::pair<size_t, int>> places(vectors.size());
    for (size_t number = 0; number < vectors.size(); ++number) places[number].first = number;
    for (int half = width_ / 2; half > 0; half /= 2) {
      std::vector<int> kept(width_);
      std::vector<int> moved(width_);
      for (int lane = 0; lane < width_; ++lane) {
        kept[lane] = lane + ((lane & half) != 0 ? width_ : 0);
        moved[lane] = kept[lane] ^ half;
      }
      Values halved;
      for (size_t number = 0; number < vectors.size(); number += 2) {
        const Value first = vectors[number];
        const Value second = vectors[std::min(number + 1, vectors.size() - 1)];
        const Value stays = first == second ? first : builder.shuffle(first, second, kept);
        halved.push_back(combine(stays, builder.shuffle(first, second, moved)));
      }
      vectors = std::move(halved);
      for (auto& [number, lane] : places) {
        lane += number % 2 == 1 ? half : 0;
        number /= 2;
      }
    }
    Values scalars;
    for (const auto& [number, lane] : places) {
      scalars.push_back(builder.extract(vectors[number], lane));
    }
    return scalars;
  }

  Values descend(EmitContext& context, size_t level, Values sums) const {
    if (level == axes_.size()) return accumulate(context, std::move(sums));
    PartitionedLoop loop{.axis = axes_[level], .guard = reduction_->predicate};
    if (level + 1 == axes_.size() && context.blocking().peel) {
      loop.conditions = conditions_of(reduction_, loop.axis.loop);
    }
    return partition_loop(context, loop, std::move(sums), [&](EmitContext& inner, Values values) {
      return descend(inner, level + 1, std::move(values));
    });
  }

  Values accumulate(EmitContext& context, Values sums) const {
    if (is_planned_) prefetch_listed(context);
    for (int step = 0; step < context.point_count() / context_.point_count(); ++step) {
      for (size_t output = 0; output < outputs_.size(); ++output) {
        const int point = outputs_[output] + step * context_.point_count();
        Value& sum = sums[step % ways_ * outputs_.size() + output];
        sum = add_term(context, point, sum);
      }
    }
    return sums;
  }

  Value add_term(EmitContext& context, int point, Value sum) const {
    Builder& builder = context.builder();
    const Predicate guard = context.at(reduction_->predicate, point);
    if (guard.is_false()) return sum;
    Value next;
    if (product_ && is_floating(term_->dtype)) {
      const Value left = context.value(product_->factors[0], point);
      const Value right = context.value(product_->factors[1], point);
      next = builder.apply(Opcode::MultiplyAdd, {left, right, sum});
      if (absorbs_) {
        next = builder.apply(Opcode::Select, {context.value(term_->operands[0], point), next, sum});
      }
    } else if (dot_ && has_widening_dot(builder.target(), dot_->elements) &&
               width_ * itemsize(DType::Int32) == builder.target().vector_bytes) {
      const auto elements = [&](int side) {
        const Value words = context.value(dot_->words.factors.at(side), point);
        return builder.bitcast(builder.broadcast(words, width_), dot_->elements.at(side));
      };
      const int first = dot_->elements[1] == DType::UInt8 ? 1 : 0;
      const Value left = elements(first);
      next = builder.apply(Opcode::Dot, {left, elements(1 - first), sum});
    } else {
      next = combine(sum, context.value(term_, point));
    }
    next = builder.broadcast(next, width_);
    if (!guard.is_true()) {
      next =
          builder.apply(Opcode::Select, {context.truth(reduction_->predicate, point), next, sum});
    }
    if (axes_.back().lanes == 1) return next;
    const std::optional<Value> live = context.live_lanes(point);
    return live ? builder.apply(Opcode::Select, {*live, next, sum}) : next;
  }

  EmitContext& context_;
  Expression reduction_;
  Expression term_;
  std::optional<Product> product_;
  std::optional<WideningDot> dot_;
  /// Whether the terms now being emitted test their absorbing factor for zero.
  bool absorbs_ = false;
  std::vector<int> outputs_;
  std::vector<Axis> axes_;
  /// Whether this is the reduction that the context's blocking describes.
  bool is_planned_ = false;
  /// Independent accumulators for each output, which hide the latency of the operation.
  int ways_ = 1;
  int width_ = 1;
};

}  // namespace

void reduce(EmitContext& context, Expression reduction) { Reducer(context, reduction).run(); }

}  // namespace quorem::codegen
