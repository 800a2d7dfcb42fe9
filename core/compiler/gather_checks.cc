#include "core/compiler/gather_checks.h"

#include <numeric>
#include <optional>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_set.h"
#include "core/ir/out_of_range.h"

namespace quorem::planning {

namespace {

using codegen::Literal;
using codegen::Operation;

/// Appends the maximum of the positions' zigzag encodings (0, -1, 1, -2 become 0, 1, 2, 3). One
/// reduction thus finds the position furthest out of range in either direction, and keeps its sign.
int add_furthest(graph::Program& program, int positions) {
  const graph::Shape shape = program.steps[positions].shape;
  const graph::Shape ones(shape.size(), 1);
  const auto add = [&](graph::Primitive primitive, DType dtype, const graph::Shape& result,
                       std::vector<int> operands) {
    program.steps.push_back({std::move(primitive), dtype, result, std::move(operands)});
    return static_cast<int>(program.steps.size()) - 1;
  };
  const auto apply = [&](Operation operation, std::vector<int> operands) {
    return add(graph::Elementwise{operation}, DType::Int64, shape, std::move(operands));
  };
  int shift = add(graph::Constant{Literal::from_integer(DType::Int64, 63)}, DType::Int64, {}, {});
  shift = add(graph::Move{symbolic::Reshape{ones}}, DType::Int64, ones, {shift});
  shift = add(graph::Move{symbolic::Expand{shape}}, DType::Int64, shape, {shift});
  const int doubled = apply(Operation::Add, {positions, positions});
  const int sign = apply(Operation::ShiftRight, {positions, shift});
  const int coded = add(graph::Elementwise{Operation::Bitcast}, DType::UInt64, shape,
                        {apply(Operation::Xor, {doubled, sign})});
  std::vector<int> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  return add(graph::Reduce{Operation::Maximum, axes}, DType::UInt64, ones, {coded});
}

}  // namespace

std::vector<GatherCheck> add_gather_checks(graph::Program& program) {
  std::vector<GatherCheck> checks;
  absl::flat_hash_set<std::pair<int, symbolic::Index>> known;
  const size_t count = program.steps.size();
  for (size_t number = 0; number < count; ++number) {
    const std::optional<int> axis = graph::checked_axis(program.steps[number].primitive);
    if (!axis) continue;
    const std::vector<int> operands = program.steps[number].operands;
    const symbolic::Index size = program.steps[operands[0]].shape[*axis];
    // A gather and its gradient have the same indices.
    if (!known.emplace(operands[1], size).second) continue;
    checks.push_back({*axis, size, symbolic::element_count(program.steps[operands[1]].shape)});
    program.outputs.push_back(add_furthest(program, operands[1]));
  }
  return checks;
}

void check_gather(uint64_t result, int axis, int64_t size) {
  const auto distance = static_cast<int64_t>(result / 2);
  if (distance < size) return;
  throw graph::out_of_range(result % 2 == 0 ? distance : -distance - 1, axis, size);
}

}  // namespace quorem::planning
