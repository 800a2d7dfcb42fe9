#include "codegen/schedule/common/loop_partitioning.h"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

/// Each partition duplicates the loop's body in the code.
constexpr size_t kMostCuts = 8;

/// The iteration at which `coefficient*loop + rest >= 0` changes its truth value.
Index turning_point(int64_t coefficient, const Index& rest) {
  return coefficient > 0 ? ceil_divide(-rest, coefficient) : floor_divide(rest, -coefficient) + 1;
}

/// A *block* is one iteration of the unrolled, vectorised loop. Blocks are numbered from `origin_`,
/// which is zero whenever that keeps them aligned to the range.
class LoopPartitioner {
 public:
  LoopPartitioner(const EmitContext& outer, const PartitionedLoop& loop, const LoopBody& body)
      : outer_(outer), axis_(loop.axis), step_(loop.axis.step()), body_(body) {
    const Range range = outer.domain()[axis_.loop];
    const bool aligned = outer.domain().is_whole(axis_.loop) || step_ == 1 ||
                         (range.aligned && range.size % step_ == 0);
    origin_ = aligned ? 0 : range.begin;
    length_ = simple(aligned ? extent(axis_.loop) : range.end - range.begin);
    begin_ = range.begin - origin_;
    end_ = range.end - origin_;
    for (const Index& condition : loop.guard.conditions()) narrow(condition);
    for (const Index& condition : loop.conditions) note(condition);
  }

  Values run(Values carried) {
    const Index blocks = floor_divide(length_, step_);
    const Index first = simple(floor_divide(begin_, step_));
    const Index last = simple(minimum(ceil_divide(end_, step_), blocks));
    if (cuts_.size() > kMostCuts) cuts_.clear();
    Index from = first;
    for (const int64_t cut : cuts_) {
      carried = peel(from, simple(minimum(last, cut)), std::move(carried));
      from = simple(maximum(first, cut));
    }
    carried = peel(from, last, std::move(carried));
    return leftover(simple(blocks * step_), std::move(carried));
  }

 private:
  Index simple(const Index& index) const { return simplify(index, outer_.facts()); }
  Builder& builder() const { return outer_.builder(); }

  std::optional<Threshold> threshold(const Index& condition) const {
    std::optional<Threshold> found = outer_.threshold(condition, axis_.loop);
    if (!found || found->coefficient == 0) return std::nullopt;
    found->least = found->least + origin_ * found->coefficient;
    found->most = found->most + origin_ * found->coefficient;
    return found;
  }

  void narrow(const Index& condition) {
    const std::optional<Threshold> found = threshold(condition);
    if (!found) return;
    const Index point = turning_point(found->coefficient, found->most);
    if (found->coefficient > 0) {
      begin_ = simple(maximum(begin_, point));
    } else {
      end_ = simple(minimum(end_, point));
    }
    if (step_ == 1 && found->least == found->most) settled_.push_back({condition, *found});
  }

  void note(const Index& condition) {
    const std::optional<Threshold> found = threshold(condition);
    if (!found || found->varies_widely ||
        std::ranges::count(settled_, condition, &LinearCondition::condition) != 0)
      return;
    if (!found->least.is_constant() || !found->most.is_constant()) {
      moving_.push_back({condition, *found});
      return;
    }
    for (const Index& rest : {found->least, found->most}) {
      const Index point = turning_point(found->coefficient, rest);
      for (const Index& cut : {floor_divide(point, step_), ceil_divide(point, step_)}) {
        if (cut.offset() > 0 && cut.offset() < largest(length_) / step_) cuts_.insert(cut.offset());
      }
    }
  }

  struct LinearCondition {
    Index condition;
    Threshold threshold;
  };

  /// An index that is at least zero if the condition holds throughout the block of this number.
  Index throughout(const Threshold& threshold, const Index& number) const {
    const Index worst = number * step_ + (threshold.coefficient > 0 ? 0 : step_ - 1);
    return worst * threshold.coefficient + threshold.least;
  }

  /// Emits a prologue, a steady state in which the `moving_` conditions hold, and an epilogue.
  Values peel(const Index& first, const Index& last, Values carried) {
    if (moving_.empty() || largest(last - first) <= 1) {
      return blocks(first, last, {}, std::move(carried));
    }
    const Index probe = outer_.workspace().pool().variable("b", first, last - 1);
    std::vector<LinearCondition> held;
    Predicate together;
    Index from = first;
    Index to = last;
    for (const LinearCondition& linear : moving_) {
      const Predicate more = together & Predicate({throughout(linear.threshold, probe)});
      if (simplify(more, outer_.facts()).is_false()) continue;
      together = more;
      held.push_back(linear);
      const Index point = turning_point(linear.threshold.coefficient, linear.threshold.least);
      if (linear.threshold.coefficient > 0) {
        from = simple(maximum(from, ceil_divide(point, step_)));
      } else {
        to = simple(minimum(to, floor_divide(point, step_)));
      }
    }
    if (from != first) carried = blocks(first, simple(minimum(from, last)), {}, std::move(carried));
    carried = blocks(from, to, held, std::move(carried));
    if (to != last) carried = blocks(simple(maximum(from, to)), last, {}, std::move(carried));
    return carried;
  }

  Values blocks(const Index& first, const Index& last, std::vector<LinearCondition> held,
                Values carried) {
    const Predicate any = simplify(less(first, last), outer_.facts());
    if (any.is_false()) return carried;
    held.insert(held.end(), settled_.begin(), settled_.end());
    const auto run = [&](const Index& number, const Predicate& known, Values values) {
      std::vector<Index> facts;
      facts.reserve(held.size());
      for (const LinearCondition& linear : held)
        facts.push_back(throughout(linear.threshold, number));
      const UnrolledLoop unrolled{axis_.loop, origin_ + number * step_, static_cast<int>(step_),
                                  axis_.lanes};
      EmitContext context = outer_.inner(unrolled, known & Predicate(std::move(facts)));
      return body_(context, std::move(values));
    };
    if (largest(last - first) <= 1) {
      const symbolic::Interval starts = bounds(first, outer_.facts() & any);
      // The only block is both `first` and `last - 1`; take the simpler expression.
      Index number = written_size(last) < written_size(first) ? last - 1 : first;
      if (starts.lower == starts.upper) number = starts.lower;
      return builder().branch(
          any, [&] { return run(number, any, carried); }, [&] { return carried; });
    }
    const Index number = outer_.workspace().pool().variable("j", first, last - 1);
    return builder().loop(number, std::move(carried),
                          [&](Values values) { return run(number, {}, std::move(values)); });
  }

  /// The remainder loop: the iterations from `start` on, which are too few for a block.
  Values leftover(const Index& start, Values carried) {
    const Index count = simple(length_ - start);
    if (largest(count) == 0) return carried;
    const Predicate reached = simplify(less(start, end_), outer_.facts());
    const auto run = [&](const UnrolledLoop& unrolled, const Predicate& known, Values values) {
      EmitContext context = outer_.inner(unrolled, known);
      return body_(context, std::move(values));
    };
    if (count.is_constant()) {
      const UnrolledLoop unrolled{axis_.loop, origin_ + start, static_cast<int>(count.offset()),
                                  axis_.lanes};
      return builder().branch(
          reached, [&] { return run(unrolled, reached, carried); }, [&] { return carried; });
    }
    const Index vectors = simple(ceil_divide(end_ - start, axis_.lanes));
    const Index number = outer_.workspace().pool().loop("j", vectors);
    const Index base = start + number * axis_.lanes;
    UnrolledLoop unrolled{axis_.loop, origin_ + base, axis_.lanes, axis_.lanes};
    if (axis_.lanes > 1) unrolled.active = length_ - base;
    return builder().loop(number, std::move(carried),
                          [&](Values values) { return run(unrolled, {}, std::move(values)); });
  }

  const EmitContext& outer_;
  Axis axis_;
  int64_t step_;
  const LoopBody& body_;
  Index origin_;
  /// Relative to the origin: the loop's end, and the range to run.
  Index length_;
  Index begin_;
  Index end_;
  /// The constant blocks at which to cut, and the conditions whose cuts move with outer loops.
  std::set<int64_t> cuts_;
  std::vector<LinearCondition> moving_;
  /// Conditions of the guard that hold in every block that runs.
  std::vector<LinearCondition> settled_;
};

}  // namespace

Values partition_loop(const EmitContext& outer, const PartitionedLoop& loop, Values carried,
                      const LoopBody& body) {
  return LoopPartitioner(outer, loop, body).run(std::move(carried));
}

std::vector<Index> conditions_of(Expression root, const Index& loop) {
  std::vector<Index> found;
  const auto add = [&](std::span<const Index> conditions) {
    for (const Index& condition : conditions) {
      if (std::ranges::count(found, condition) == 0) found.push_back(condition);
    }
  };
  for (const Expression node : nodes_of(root)) {
    add(node->predicate.conditions());
    if (node->kind == ExpressionNode::Kind::Load) add(seams_of(node->indices[0], loop));
  }
  return found;
}

Predicate compatible(const std::vector<Index>& conditions, const Predicate& facts) {
  Predicate together;
  for (const Index& condition : conditions) {
    const Predicate more = simplify(together & Predicate({condition}), facts);
    if (!more.is_false()) together = more;
  }
  return together;
}

}  // namespace quorem::codegen
