#include <algorithm>
#include <bit>
#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "codegen/math/arithmetic.h"
#include "codegen/schedule/common/loop_partitioning.h"
#include "codegen/schedule/common/transfer.h"
#include "codegen/schedule/cpu/ordered/ordered.h"
#include "codegen/schedule/cpu/strategies/blocking.h"

namespace quorem::codegen {
namespace {

/// Each doubling of the lanes costs a step, and the shuffles of narrow lanes cost more.
constexpr int kMostScanLanes = 8;

/// A product keeps NumPy's order, and a float64 sum is compensated term by term.
bool may_regroup(Expression scan) {
  return scan->operation != Operation::Multiply &&
         (scan->operation != Operation::Add || scan->dtype != DType::Float64);
}

/// Scans along the lanes of vectors, by Sklansky's network. That adds the total of a left half to
/// each prefix of the right one, so a sum of terms that are not negative never falls.
void scan_in_lanes(const EmitContext& line, const Definition& definition) {
  Builder& builder = line.builder();
  const Expression scan = definition.value;
  const bool widens = scan->operation == Operation::Add && is_floating(scan->dtype);
  const DType dtype = widens ? DType::Float64 : scan->dtype;
  const int lanes = std::min(builder.target().vector_bytes / itemsize(dtype), kMostScanLanes);
  // The identity of addition is -0.0, since 0.0 would change a first term of -0.0.
  const Value neutral = builder.constant(
      widens ? Literal::from_double(dtype, -0.0) : identity(scan->operation, dtype), lanes);
  const auto combine = [&](Value earlier, Value later) {
    return compute(builder, scan->operation, dtype, {earlier, later});
  };
  const auto advance = [&](EmitContext& context, Values total) {
    for (const int point : context.points()) {
      const Value terms = builder.broadcast(context.value(scan->operands[0], point), lanes);
      Value prefixes = builder.convert(terms, dtype);
      for (int half = 1; half < lanes; half *= 2) {
        std::vector<int> lefts(lanes);
        for (int lane = 0; lane < lanes; ++lane) {
          lefts[lane] = (lane & half) != 0 ? (lane / half * half) - 1 : lanes + lane;
        }
        prefixes = combine(builder.shuffle(prefixes, neutral, lefts), prefixes);
      }
      context.remember(scan, point, builder.convert(combine(total[0], prefixes), scan->dtype));
      total[0] =
          combine(total[0], builder.shuffle(prefixes, prefixes, std::vector(lanes, lanes - 1)));
    }
    store(context, definition);
    return total;
  };
  const Index& loop = line_of(definition);
  partition_loop(line, {.axis = {loop, lanes, 2}, .conditions = conditions_of(scan, loop)},
                 {neutral}, advance);
}

}  // namespace

void write_scan(Workspace& workspace, const Definition& definition) {
  const Target& target = workspace.target();
  Blocking blocking;
  for (const Index& loop : loops_across(definition)) blocking.loops.push_back({loop});
  // Lines that are adjacent in the result are scanned together, one to each SIMD lane.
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
  const IterationDomain domain =
      workspace.distribute(grow(tiles, {}, static_cast<double>(target.task_work) / line_work));
  EmitContext root(workspace, domain, blocking);
  const bool is_in_lanes = definition.loops.back() == line_of(definition) &&
                           largest(length) > kMostScanLanes && may_regroup(definition.value);
  partition_loops(root, blocking.loops, [&](EmitContext& context) {
    is_in_lanes ? scan_in_lanes(context, definition)
                : scan_elements(context, definition, 0, length);
  });
}

}  // namespace quorem::codegen
