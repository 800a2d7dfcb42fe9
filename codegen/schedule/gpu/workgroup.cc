#include "codegen/schedule/gpu/workgroup.h"

#include <algorithm>
#include <utility>

#include "codegen/ir/kernel/analysis.h"
#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/loops.h"
#include "codegen/schedule/common/transfer.h"
#include "quorem/errors.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen::gpu {
namespace {

/// The steps of the longest loop in codegen/math, which is a float64 remainder's.
constexpr double kStepsOfOperation = 90;

bool is_aligned(const Index& address, const Index& loop) {
  const Index moving = part_with(address, loop);
  return moving == 0 || (moving == loop && is_multiple(address - loop, kLanes));
}

bool lanes_agree(const Predicate& predicate, const Index& loop) {
  // `c >= 0` fails exactly where `-c - 1 >= 0` holds.
  return std::ranges::all_of(predicate.conditions(), [&](const Index& condition) {
    return is_aligned(condition, loop) || is_aligned(-condition - 1, loop);
  });
}

bool takes_lanes(Expression node, const Index& loop) {
  if (!node->depends_on(loop)) return true;
  switch (node->kind) {
    case ExpressionNode::Kind::Load:
      return is_aligned(node->indices[0], loop) && lanes_agree(node->predicate, loop);
    case ExpressionNode::Kind::Condition:
      return lanes_agree(node->predicate, loop);
    case ExpressionNode::Kind::IndexValue:
      return part_with(node->indices[0], loop) == loop;
    case ExpressionNode::Kind::Lookup:
      return !node->operands[0]->depends_on(loop);
    default:
      return node->kind == ExpressionNode::Kind::Apply ||
             node->kind == ExpressionNode::Kind::Gather;
  }
}

}  // namespace

Workgroup::Workgroup(Pipeline& pipeline, const Target& target, const Index& tasks, int invocations)
    : workspace_(pipeline, target),
      task_(pipeline.pool.loop("task", simplify(tasks))),
      invocation_(pipeline.pool.loop("invocation", invocations)),
      root_(workspace_, domain_, blocking_) {}

Index Workgroup::name(const Index& value, const Index& count) {
  if (count == 1) return 0;
  Index plain = simplify(value);
  if (plain.is_constant() || (plain.kind() == Index::Kind::Variable && extent(plain) == count)) {
    return plain;
  }
  Index variable = workspace_.pool().loop("t", count);
  builder().bind(variable, builder().index(plain, index_dtype(variable)));
  return variable;
}

std::vector<Index> Workgroup::coordinates(Index position, const Shape& shape) {
  std::vector<Index> named(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    const Index size = simplify(maximum(shape[axis], 1));
    named[axis] = name(axis == 0 ? position : remainder(position, size), shape[axis]);
    position = floor_divide(position, size);
  }
  return named;
}

int Workgroup::shared(DType dtype, int64_t count) {
  return workspace_.memory(workspace_.scratch(dtype, count));
}

Values Workgroup::at(const EmitContext& outer, std::span<const Index> loops, int lanes,
                     const Index& position, Values carried, const Body& body) {
  const auto taken = [&] {
    ElementContext element(outer, loops, coordinates(position, shape_of(loops, lanes)), lanes);
    return body(element.context(), carried);
  };
  return builder().branch(simplify(less(position, total_elements(loops, lanes))), taken,
                          [&] { return carried; });
}

Values Workgroup::share(const EmitContext& outer, std::span<const Index> loops, int lanes,
                        const Team& team, Values carried, const Body& body) {
  if (team.size == 1 && loops.size() > 1) {
    return share(outer, loops.first(1), 1, team, std::move(carried),
                 [&](EmitContext& context, Values own) {
                   return share(context, loops.subspan(1), lanes, team, std::move(own), body);
                 });
  }
  const Index steps = simplify(ceil_divide(total_elements(loops, lanes), team.size));
  if (largest(steps) <= 1) return at(outer, loops, lanes, team.member, std::move(carried), body);
  const Index step = workspace_.pool().loop("s", steps);
  return builder().loop(step, std::move(carried), [&](Values own) {
    return at(outer, loops, lanes, step * team.size + team.member, std::move(own), body);
  });
}

Kernel Workgroup::finish(std::string name) {
  Kernel kernel =
      builder().finish(std::move(name), workspace_.pipeline().sizes, task_, invocation_);
  const double most = workspace_.target().gpu.loop_steps;
  if (effects_of(kernel).loop_steps >= most) {
    throw DeviceError("the kernel " + kernel.name + " could pass the limit of " +
                      std::to_string(static_cast<int64_t>(most)) +
                      " loop steps for one invocation; realize a "
                      "part of its remainders and integer powers first");
  }
  return kernel;
}

ElementContext::ElementContext(const EmitContext& outer, std::span<const Index> loops,
                               std::span<const Index> values, int lanes) {
  contexts_.push_back(outer.assuming({}));
  for (size_t axis = 0; axis < loops.size(); ++axis) {
    const int width = axis + 1 == loops.size() ? lanes : 1;
    contexts_.push_back(context().inner(
        {.loop = loops[axis], .base = values[axis] * width, .count = width, .lanes = width}));
  }
}

Shape shape_of(std::span<const Index> loops, int lanes) {
  Shape shape = extents_of(loops);
  if (lanes > 1) shape.back() = simplify(floor_divide(shape.back(), lanes));
  return shape;
}

Index total_elements(std::span<const Index> loops, int lanes) {
  return symbolic::element_count(shape_of(loops, lanes));
}

Values where(EmitContext& context, const Predicate& predicate, Values carried,
             const Workgroup::Body& body) {
  if (predicate.is_true()) return body(context, std::move(carried));
  const Predicate placed = context.pinned(0, 0).at(predicate, 0);
  const auto taken = [&] {
    EmitContext inner = context.assuming(placed);
    return body(inner, carried);
  };
  return context.builder().branch(placed, taken, [&] { return carried; });
}

void store_if_needed(EmitContext& context, const Definition& definition) {
  where(context, definition.needed, {}, [&](EmitContext& inner, const Values&) {
    store(inner, definition);
    return Values();
  });
}

int vector_lanes(Expression root, const Index& loop) {
  const bool fits =
      is_multiple(extent(loop), kLanes) &&
      std::ranges::all_of(nodes_of(root), [&](Expression node) { return takes_lanes(node, loop); });
  return fits ? kLanes : 1;
}

int vector_lanes(ExpressionPool& pool, const Definition& definition, const Index& loop) {
  const Expression element = pool.load(definition.value->dtype, definition.array,
                                       definition.coordinates, definition.needed);
  return std::min(vector_lanes(element, loop), vector_lanes(definition.value, loop));
}

double loop_weight(Expression root) {
  const auto loops = [](Expression node) {
    if (is_integer(node->dtype)) {
      return node->applies(Operation::Power) &&
             (node->operands[1]->kind != ExpressionNode::Kind::Constant ||
              node->operands[1]->literal.to_double() < 0);
    }
    return node->applies(Operation::Remainder) || node->applies(Operation::FloorDivide);
  };
  return 1 +
         (kStepsOfOperation * static_cast<double>(std::ranges::count_if(nodes_of(root), loops)));
}

int power_of_two(double count, int most) {
  int power = 1;
  while (power < count && power < most) power *= 2;
  return power;
}

}  // namespace quorem::codegen::gpu
