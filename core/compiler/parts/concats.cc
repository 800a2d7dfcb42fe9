#include "core/compiler/parts/concats.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace quorem::planning {
namespace {

using graph::Program;
using graph::Step;

constexpr size_t kManyPieces = 128;

bool has_many_pieces(const Step& step) {
  return std::holds_alternative<graph::Concat>(step.primitive) &&
         step.operands.size() >= kManyPieces;
}

/// The last step that it appends has the value of `concat`.
void append_assignments(const Step& concat, std::vector<Step>& steps) {
  const auto append = [&](graph::Primitive primitive, const graph::Shape& shape,
                          std::vector<int> operands) {
    steps.push_back(
        {std::move(primitive), concat.dtype, shape, std::move(operands), concat.provenance});
    return static_cast<int>(steps.size()) - 1;
  };
  const size_t rank = concat.shape.size();
  const graph::Shape ones(rank, 1);
  int whole = append(graph::Constant{{.dtype = concat.dtype}}, {}, {});
  whole = append(graph::Move{symbolic::Reshape{ones}}, ones, {whole});
  whole = append(graph::Move{symbolic::Expand{concat.shape}}, concat.shape, {whole});
  const int axis = std::get<graph::Concat>(concat.primitive).axis;
  graph::Update update{std::vector<graph::Index>(rank), std::vector<int64_t>(rank, 1)};
  for (const int piece : concat.operands) {
    whole = append(update, concat.shape, {whole, piece});
    update.starts[axis] = update.starts[axis] + steps[piece].shape[axis];
  }
}

}  // namespace

std::optional<Program> with_concats_as_chains(const Program& program) {
  if (std::ranges::none_of(program.steps, has_many_pieces)) return std::nullopt;
  Program result{.sizes = program.sizes};
  std::vector<int> numbers;
  numbers.reserve(program.steps.size());
  for (Step step : program.steps) {
    for (int& operand : step.operands) operand = numbers[operand];
    if (has_many_pieces(step)) {
      append_assignments(step, result.steps);
    } else {
      result.steps.push_back(std::move(step));
    }
    numbers.push_back(static_cast<int>(result.steps.size()) - 1);
  }
  for (const int output : program.outputs) result.outputs.push_back(numbers[output]);
  return result;
}

}  // namespace quorem::planning
