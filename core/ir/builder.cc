#include "core/ir/builder.h"

#include <utility>

namespace quorem::graph {

int ProgramBuilder::add(Step step) {
  const size_t key = hash(step);
  for (auto [found, end] = by_hash_.equal_range(key); found != end; ++found) {
    if (program_.steps[found->second] == step) return found->second;
  }
  program_.steps.push_back(std::move(step));
  return by_hash_.emplace(key, program_.steps.size() - 1)->second;
}

int ProgramBuilder::copy(Step step, std::span<const int> numbers) {
  for (int& operand : step.operands) operand = numbers[operand];
  return add(std::move(step));
}

int ProgramBuilder::input(Input input, const Step& like) {
  return add({input, like.dtype, like.shape, {}, like.provenance});
}

int ProgramBuilder::constant(const codegen::Literal& literal, const Shape& shape) {
  const int element = add({Constant{literal}, literal.dtype});
  return move(move(element, symbolic::Reshape{Shape(shape.size(), 1)}), symbolic::Expand{shape});
}

int ProgramBuilder::move(int source, const symbolic::Movement& movement) {
  const Step& operand = program_.steps[source];
  Shape shape = symbolic::moved_shape(movement, operand.shape);
  const bool only_resizes = std::holds_alternative<symbolic::Reshape>(movement) ||
                            std::holds_alternative<symbolic::Expand>(movement);
  if (only_resizes && shape == operand.shape) return source;
  return add({Move{movement}, operand.dtype, std::move(shape), {source}, operand.provenance});
}

int ProgramBuilder::elementwise(codegen::Operation operation, std::vector<int> operands) {
  const Step& last = program_.steps[operands.back()];
  return add({Elementwise{operation}, is_comparison(operation) ? DType::Bool : last.dtype,
              last.shape, std::move(operands)});
}

Program ProgramBuilder::finish(std::vector<int> outputs) && {
  std::vector<Step>& steps = program_.steps;
  std::vector<bool> is_needed(steps.size());
  for (const int output : outputs) is_needed[output] = true;
  for (size_t number = steps.size(); number-- > 0;) {
    if (!is_needed[number]) continue;
    for (const int operand : steps[number].operands) is_needed[operand] = true;
  }
  Program kept{.outputs = std::move(outputs), .sizes = std::move(program_.sizes)};
  std::vector<int> numbers(steps.size());
  for (size_t number = 0; number < steps.size(); ++number) {
    if (!is_needed[number]) continue;
    for (int& operand : steps[number].operands) operand = numbers[operand];
    numbers[number] = static_cast<int>(kept.steps.size());
    kept.steps.push_back(std::move(steps[number]));
  }
  for (int& output : kept.outputs) output = numbers[output];
  return kept;
}

}  // namespace quorem::graph
