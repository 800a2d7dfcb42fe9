#include "codegen/schedule/common/lines.h"

#include <algorithm>
#include <iterator>

#include "codegen/ir/stage/analysis.h"
#include "codegen/math/arithmetic.h"
#include "codegen/math/number.h"
#include "codegen/schedule/common/loop_partitioning.h"
#include "codegen/schedule/common/transfer.h"

namespace quorem::codegen {
namespace {

/// The accumulators of a scan. On a CPU a float sum has twice its own precision: float32 adds in
/// float64, and float64 uses compensated summation (Knuth's TwoSum).
class Totals {
 public:
  Totals(Builder& builder, Expression scan)
      : builder_(builder),
        scan_(scan),
        widens_(is_floating(scan->dtype) && scan->operation == Operation::Add &&
                !builder.target().is_gpu()),
        dtype_(widens_ ? DType::Float64 : scan->dtype) {}

  /// The first total and its compensation, which is pruned from the kernel if nothing reads it.
  Values start(int lanes) const {
    // The identity of addition is -0.0, since 0.0 would change a first term of -0.0.
    const Literal neutral = scan_->operation == Operation::Add ? Literal::from_double(dtype_, -0.0)
                                                               : identity(scan_->operation, dtype_);
    return {builder_.constant(neutral, lanes), builder_.constant({.dtype = dtype_}, lanes)};
  }

  /// Adds `term` to `total` and `error`, and returns the scan's value.
  Value advance(Value& total, Value& error, Value term) const {
    const Number before(builder_, total);
    const Number added = before.with(term).convert(dtype_);
    total = compute(builder_, scan_->operation, dtype_, {total, added.value()});
    if (!widens_ || scan_->dtype != dtype_) return builder_.convert(total, scan_->dtype);
    const Number sum = before.with(total);
    const Number taken = sum - before;
    const Number lost = before.with(error) + ((before - (sum - taken)) + (added - taken));
    error = lost.value();
    // The error is NaN once the sum is infinite.
    return select(absolute(lost) > 0, sum + lost, sum).value();
  }

 private:
  Builder& builder_;
  Expression scan_;
  bool widens_;
  DType dtype_;
};

}  // namespace

void scan_elements(const EmitContext& context, const Definition& scan, const Index& begin,
                   const Index& count) {
  const Totals totals(context.builder(), scan.value);
  const std::vector<int> points = context.points(scan.value);
  Values initial;
  for (size_t k = 0; k < points.size(); ++k) {
    std::ranges::copy(totals.start(context.width(scan.value)), std::back_inserter(initial));
  }
  const Index step = context.workspace().pool().loop("j", count);
  context.builder().loop(step, initial, [&](Values carried) {
    EmitContext element = context.inner({.loop = line_of(scan), .base = begin + step});
    for (size_t k = 0; k < points.size(); ++k) {
      const Value term = element.value(scan.value->operands[0], points[k]);
      element.remember(scan.value, points[k],
                       totals.advance(carried[2 * k], carried[2 * k + 1], term));
    }
    store(element, scan);
    return carried;
  });
}

std::vector<Index> loops_across(const Definition& definition) {
  std::vector<Index> loops = definition.loops;
  std::erase(loops, line_of(definition));
  return loops;
}

void partition_loops(EmitContext& context, std::span<const Axis> axes, const ContextWriter& body) {
  if (axes.empty()) return body(context);
  partition_loop(context, {axes.front()}, {}, [&](EmitContext& inner, const Values&) {
    partition_loops(inner, axes.subspan(1), body);
    return Values();
  });
}

Definition store_of(ExpressionPool& pool, Definition scatter) {
  const bool adds = scatter.value->kind == ExpressionNode::Kind::ScatterAdd;
  const DType dtype = scatter.value->dtype;
  scatter.value = scatter.value->operands[1];
  if (!adds) return scatter;
  const Expression old = pool.load(dtype, scatter.array, scatter.coordinates);
  scatter.value = pool.apply(Operation::Add, dtype, {old, scatter.value});
  return scatter;
}

Index bind_below(Workspace& workspace, const Index& count, Value value) {
  Builder& builder = workspace.builder();
  Index variable = workspace.pool().loop("g", count);
  builder.bind(variable,
               value.type.dtype == DType::Int32 ? value : builder.convert(value, DType::Int64));
  return variable;
}

}  // namespace quorem::codegen
