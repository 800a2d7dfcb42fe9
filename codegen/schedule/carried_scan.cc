#include "codegen/schedule/carried_scan.h"

#include <algorithm>
#include <bit>
#include <set>
#include <span>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/loops.h"
#include "codegen/schedule/common/lines.h"
#include "codegen/schedule/common/transfer.h"
#include "codegen/schedule/cpu/strategies/blocking.h"
#include "codegen/schedule/gpu/map.h"
#include "codegen/schedule/gpu/workgroup.h"

namespace quorem::codegen {
namespace {

/// About ten milliseconds, in scalar instructions.
constexpr double kWorkInALaunch = 1 << 26;
constexpr double kFewestSteps = 8;
/// The kernel IR has no early exit, so the steps after a condition fails are idle.
constexpr double kMostConditionalSteps = 32;
/// A body's unrolled copies together have about this many instructions.
constexpr double kUnrolledWork = 256;

std::span<const Definition> step_of(const CarriedScan& scan) {
  return std::span(scan.stage.definitions).subspan(scan.carries.size());
}

bool reads_a_carry(const CarriedScan& scan, Expression root) {
  return std::ranges::any_of(nodes_of(root), [&](Expression node) {
    return node->kind == ExpressionNode::Kind::Load &&
           std::ranges::count(scan.carries, node->number) != 0;
  });
}

/// Each node of a step once.
std::vector<Expression> nodes_of_step(const CarriedScan& scan) {
  std::vector<Expression> nodes;
  std::set<Expression> seen;
  for (const Definition& definition : step_of(scan)) {
    for (const Expression node : nodes_of(definition.value)) {
      if (seen.insert(node).second) nodes.push_back(node);
    }
  }
  return nodes;
}

/// The carry that a node loads, or -1.
int carry_loaded_by(const CarriedScan& scan, Expression node) {
  if (node->kind != ExpressionNode::Kind::Load || node->format) return -1;
  for (int k = 0; k < std::ssize(scan.carries); ++k) {
    if (scan.carries[k] == node->number && node->indices == step_of(scan)[k].coordinates) return k;
  }
  return -1;
}

class ScanWriter {
 public:
  ScanWriter(ExpressionPool& pool, const CarriedScan& scan)
      : scan_(scan), definitions_(scan.stage.definitions), count_(scan.carries.size()) {
    for (size_t k = 0; k < count_; ++k) {
      const Definition& next = definitions_[count_ + k];
      loads_.push_back({pool.load(next.value->dtype, scan.carries[k], next.coordinates)});
    }
    for (const Expression node : nodes_of_step(scan)) {
      if (const int carry = carry_loaded_by(scan, node); carry >= 0) loads_[carry].push_back(node);
    }
  }

  /// Emits the steps for the elements of `context`.
  void write(EmitContext& context) const {
    EmitContext before = context.assuming({});
    const Index number = context.workspace().pool().loop("j", scan_.count);
    const Index taken = scan_.begin + number;
    const auto take_step = [&](const Values& now) {
      EmitContext step = context.inner(
          {.loop = scan_.line, .base = scan_.reverse ? scan_.line.upper() - taken : taken});
      remember(step, now);
      Values next = carried(step, count_);
      for (const Definition& row : definitions_.subspan(2 * count_)) store_once(step, row);
      return next;
    };
    Builder& builder = context.builder();
    const Values last = builder.loop(number, carried(before, 0), [&](const Values& now) {
      if (!scan_.is_conditional) return take_step(now);
      return builder.branch(now.front(), [&] { return take_step(now); }, [&] { return now; });
    });
    EmitContext after = context.assuming({});
    remember(after, last);
    for (size_t k = 0; k < count_; ++k) {
      Definition result = definitions_[count_ + k];
      result.value = loads_[k].front();
      store_once(after, result);
    }
  }

 private:
  /// The values of the carries' definitions from `first` on, at each of their points.
  Values carried(EmitContext& context, size_t first) const {
    Values values;
    for (size_t k = 0; k < count_; ++k) {
      for (const int point : context.points(loads_[k].front())) {
        values.push_back(context.builder().broadcast(
            context.value(definitions_[first + k].value, point), context.width(loads_[k].front())));
      }
    }
    return values;
  }

  void remember(EmitContext& context, const Values& values) const {
    auto value = values.begin();
    for (const std::vector<Expression>& loads : loads_) {
      for (const int point : context.points(loads.front())) {
        for (const Expression load : loads) context.remember(load, point, *value);
        ++value;
      }
    }
  }

  /// Every element computes a scalar, and the first stores it.
  void store_once(EmitContext& context, const Definition& definition) const {
    const std::vector<Index>& loops = scan_.stage.shared;
    const auto is_used = [&](const Index& loop) {
      return depends_on(definition.coordinates[0], loop);
    };
    if (std::ranges::all_of(loops, is_used)) return store(context, definition);
    EmitContext first = context.pinned(0, 0);
    first.remember(definition.value, 0, context.value(definition.value, 0));
    Predicate is_first;
    for (const Index& loop : loops) is_first = is_first & less_equal(first.at(loop, 0), Index(0));
    context.workspace().when(is_first, [&] { store(first, definition); });
  }

  const CarriedScan& scan_;
  std::span<const Definition> definitions_;
  size_t count_;
  /// For each carry, the expressions that stand for it.
  std::vector<std::vector<Expression>> loads_;
};

/// Vectorises the innermost loop, and unrolls it to hide the latency of a step.
Blocking blocking_of(const CarriedScan& scan, const Target& target) {
  Blocking blocking;
  for (const Index& loop : scan.stage.shared) blocking.loops.push_back({loop});
  if (blocking.loops.empty()) return blocking;
  Axis& last = blocking.loops.back();
  const int64_t size = largest(extent(last.loop));
  last.lanes = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::min<int64_t>(size, 64))));
  for (const Definition& definition : scan.stage.definitions) {
    last.lanes = std::min(last.lanes, lanes_for(definition, target));
  }
  // A masked vector's lookups are computed again lane by lane, where no register is in scope.
  for (const Expression node : nodes_of_step(scan)) {
    if (node->kind == ExpressionNode::Kind::Lookup && reads_a_carry(scan, node)) last.lanes = 1;
  }
  const double most =
      std::min(target.accumulators / std::max(static_cast<double>(scan.carries.size()), 2.0),
               kUnrolledWork / work_of_step(scan));
  last.unroll = static_cast<int>(
      std::max<int64_t>(std::min(size / last.lanes, static_cast<int64_t>(most)), 1));
  return blocking;
}

}  // namespace

bool keeps_carries_in_registers(const CarriedScan& scan) {
  return std::ranges::all_of(nodes_of_step(scan), [&](Expression node) {
    if (node->kind == ExpressionNode::Kind::Lookup) return !reads_a_carry(scan, node->operands[1]);
    return node->kind != ExpressionNode::Kind::Load ||
           std::ranges::count(scan.carries, node->number) == 0 || carry_loaded_by(scan, node) >= 0;
  });
}

double work_of_step(const CarriedScan& scan) {
  double total = 1;
  for (const Expression node : nodes_of_step(scan)) {
    if (node->kind == ExpressionNode::Kind::Apply)
      total += cost(node->operation, node->operands.back()->dtype);
    if (node->kind == ExpressionNode::Kind::Load) ++total;
  }
  return total + static_cast<double>(step_of(scan).size());
}

int64_t steps_in_a_launch(const CarriedScan& scan, const Target& target) {
  if (target.is_gpu()) {
    double weight = 1;
    for (const Definition& each : scan.stage.definitions)
      weight += gpu::loop_weight(each.value) - 1;
    return std::max<int64_t>(static_cast<int64_t>(gpu::kMostLoopSteps / 2 / weight), 1);
  }
  const double elements = std::max(iterations(scan.stage.shared), 1.0);
  double row_bytes = 1;
  for (const Expression node : nodes_of_step(scan)) {
    if (node->kind == ExpressionNode::Kind::Load && node->depends_on(scan.line)) {
      row_bytes += elements * itemsize(node->dtype);
    }
  }
  for (const Definition& row : step_of(scan).subspan(scan.carries.size())) {
    row_bytes += elements * itemsize(row.value->dtype);
  }
  const double steps = std::min(kWorkInALaunch / (elements * work_of_step(scan)),
                                static_cast<double>(target.level2_bytes) / row_bytes);
  return static_cast<int64_t>(
      std::max(scan.is_conditional ? std::min(steps, kMostConditionalSteps) : steps, kFewestSteps));
}

Kernel schedule_scan(Pipeline& pipeline, CarriedScan scan, const Target& target) {
  scan.stage = merge_shared_loops(pipeline, std::move(scan.stage));
  const ScanWriter writer(pipeline.pool, scan);
  const auto write = [&](EmitContext& context) { writer.write(context); };
  if (target.is_gpu()) {
    return gpu::write_elements(pipeline, scan.stage.shared, 1, target, "loop_0", write);
  }
  const Blocking blocking = blocking_of(scan, target);
  Tiling tiles;
  for (const Axis& axis : blocking.loops) tiles.push_back({axis.loop, axis.step()});
  const double line_work = static_cast<double>(largest(scan.count) + 1) * work_of_step(scan);
  Workspace workspace(pipeline, target);
  const IterationDomain domain =
      workspace.distribute(grow(tiles, {}, static_cast<double>(target.task_work) / line_work));
  EmitContext root(workspace, domain, blocking);
  partition_loops(root, blocking.loops, write);
  return workspace.finish("loop_0");
}

}  // namespace quorem::codegen
