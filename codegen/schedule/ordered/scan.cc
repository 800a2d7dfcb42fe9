#include <algorithm>
#include <bit>

#include "codegen/arithmetic/arithmetic.h"
#include "codegen/arithmetic/number.h"
#include "codegen/schedule/blocks/transfer.h"
#include "codegen/schedule/ordered/ordered.h"
#include "codegen/stage/analysis.h"

namespace quorem::codegen {
namespace {

/// The totals of one scan, as a loop carries them. On a CPU a float sum has twice its own
/// precision: float32's is a float64, and float64's has its rounding errors summed beside it.
class Totals {
 public:
  Totals(Builder& builder, Expression scan)
      : builder_(builder),
        scan_(scan),
        widens_(is_floating(scan->dtype) && scan->operation == Operation::Add &&
                !builder.target().is_gpu()),
        dtype_(widens_ ? DType::Float64 : scan->dtype) {}

  /// A total and its error. The kernel drops an error that nothing reads.
  Values start(int lanes) const {
    // Only the negative zero leaves every first term as it is.
    const Literal neutral =
        Literal::from_double(dtype_, scan_->operation == Operation::Add ? -0.0 : 1.0);
    return {builder_.constant(neutral, lanes), builder_.constant({.dtype = dtype_}, lanes)};
  }

  /// Moves `total` and `error` on by `term`, and returns the scan's value.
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

void scan_cells(const Site& site, const Definition& scan, const Index& begin, const Index& count) {
  const Totals totals(site.builder(), scan.value);
  const std::vector<int> points = site.points(scan.value);
  Values initial;
  for (size_t k = 0; k < points.size(); ++k) {
    std::ranges::copy(totals.start(site.width(scan.value)), std::back_inserter(initial));
  }
  const Index step = site.workspace().pool().loop("j", count);
  site.builder().loop(step, initial, [&](Values carried) {
    Site cell = site.inner({.loop = line_of(scan), .base = begin + step});
    for (size_t k = 0; k < points.size(); ++k) {
      const Value term = cell.value(scan.value->operands[0], points[k]);
      cell.remember(scan.value, points[k],
                    totals.advance(carried[2 * k], carried[2 * k + 1], term));
    }
    store(cell, scan);
    return carried;
  });
}

void write_scan(Workspace& workspace, const Definition& definition) {
  const Target& target = workspace.target();
  Blocking blocking;
  for (const Index& loop : loops_across(definition)) blocking.loops.push_back({loop});
  // Lines that lie side by side in the result advance together.
  if (!blocking.loops.empty() && definition.loops.back() != line_of(definition)) {
    Axis& last = blocking.loops.back();
    const int64_t size = largest(extent(last.loop));
    last.lanes = static_cast<int>(std::min<uint64_t>(lanes_for(definition, target),
                                                     std::bit_ceil(static_cast<uint64_t>(size))));
    last.unroll =
        static_cast<int>(std::clamp<int64_t>(size / last.lanes, 1, target.accumulators / 2));
  }
  Tiling tiles;
  for (const Axis& axis : blocking.loops) tiles.push_back({axis.loop, axis.step()});
  const Index length = extent(line_of(definition));
  const double line_work = static_cast<double>(largest(length)) * (work(definition.value) + 1);
  const Domain domain =
      workspace.distribute(grow(tiles, {}, static_cast<double>(target.task_work) / line_work));
  Site root(workspace, domain, blocking);
  sweep_all(root, blocking.loops, [&](Site& site) { scan_cells(site, definition, 0, length); });
}

}  // namespace quorem::codegen
