#include "core/compiler/gather_checks.h"

#include <numeric>
#include <optional>
#include <span>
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
int add_furthest(graph::Program& program, int positions, bool is_nested,
                 graph::Provenance provenance) {
  const graph::Shape shape = program.steps[positions].shape;
  const graph::Shape ones(shape.size(), 1);
  const auto add = [&](graph::Primitive primitive, DType dtype, const graph::Shape& result,
                       std::vector<int> operands) {
    program.steps.push_back({std::move(primitive), dtype, result, std::move(operands), provenance});
    return static_cast<int>(program.steps.size()) - 1;
  };
  const auto apply = [&](Operation operation, const std::vector<int>& operands) {
    return add(graph::Elementwise{operation}, program.steps[operands[0]].dtype, shape, operands);
  };
  const auto filled = [&](DType dtype, uint64_t bits) {
    const int element = add(graph::Constant{Literal{dtype, bits}}, dtype, {}, {});
    return add(graph::Move{symbolic::Expand{shape}}, dtype, shape,
               {add(graph::Move{symbolic::Reshape{ones}}, dtype, ones, {element})});
  };
  const int shift = filled(DType::Int64, 63);
  const int doubled = apply(Operation::Add, {positions, positions});
  const int sign = apply(Operation::ShiftRight, {positions, shift});
  int coded = add(graph::Elementwise{Operation::Bitcast}, DType::UInt64, shape,
                  {apply(Operation::Xor, {doubled, sign})});
  if (is_nested) {
    coded = apply(Operation::Minimum, {coded, filled(DType::UInt64, ~uint64_t{0} - 2)});
    coded = apply(Operation::Add, {coded, filled(DType::UInt64, 2)});
  }
  std::vector<int> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  const int furthest = add(graph::Reduce{Operation::Maximum, axes}, DType::UInt64, ones, {coded});
  return is_nested ? add(graph::Move{symbolic::Reshape{}}, DType::UInt64, {}, {furthest})
                   : furthest;
}

}  // namespace

std::vector<GatherCheck> add_gather_checks(graph::Program& program, bool is_nested) {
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
    if (is_nested) checks.back() = {.axis = *axis, .size = size + 1, .count = 1, .is_nested = true};
    checks.back().provenance = program.steps[number].provenance;
    program.outputs.push_back(
        add_furthest(program, operands[1], is_nested, checks.back().provenance));
  }
  return checks;
}

void move_checks_first(graph::Program& program, size_t count) {
  if (count == 0) return;
  std::vector<bool> is_early(program.steps.size());
  for (const int output : std::span(program.outputs).last(count)) is_early[output] = true;
  for (size_t number = is_early.size(); number-- > 0;) {
    if (!is_early[number]) continue;
    for (const int operand : program.steps[number].operands) is_early[operand] = true;
  }
  std::vector<graph::Step> steps;
  std::vector<int> places(is_early.size());
  for (const bool early : {true, false}) {
    for (size_t number = 0; number < is_early.size(); ++number) {
      if (is_early[number] != early) continue;
      places[number] = static_cast<int>(steps.size());
      steps.push_back(std::move(program.steps[number]));
      for (int& operand : steps.back().operands) operand = places[operand];
    }
  }
  program.steps = std::move(steps);
  for (int& output : program.outputs) output = places[output];
}

void check_gather(const GatherCheck& check, uint64_t result, int64_t size, graph::Origins origins) {
  if (static_cast<int64_t>(result / 2) < size) return;
  const int shift = check.is_nested ? 1 : 0;
  const int64_t distance = static_cast<int64_t>(result / 2) - shift;
  throw graph::out_of_range(result % 2 == 0 ? distance : -distance - 1, check.axis, size - shift,
                            graph::origin_of(check.provenance, origins));
}

}  // namespace quorem::planning
