#include "core/runtime/sizes/general_program.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "core/ir/sizes.h"
#include "core/runtime/sizes/ranges.h"

namespace quorem::runtime {

std::shared_ptr<const GeneralProgram> GeneralProgram::guess(const graph::Program& skeleton,
                                                            std::span<const Numbers> examples,
                                                            size_t scalars) {
  const Numbers& last = examples.back();
  std::optional<Formulas> formulas = guess_formulas(skeleton, examples);
  if (!formulas || !narrow_ranges(*formulas, skeleton, last)) return nullptr;

  auto general = std::make_shared<GeneralProgram>();
  graph::Program& program = general->program_;
  program = with_numbers(skeleton, formulas->indices(last), last.literals);
  program.sizes.insert(program.sizes.end(), formulas->variables.begin(), formulas->variables.end());
  const auto added = static_cast<int>(formulas->variables.size());
  int next_slot = static_cast<int>(scalars) + added;
  for (graph::Step& step : program.steps) {
    if (auto* parameter = std::get_if<graph::Parameter>(&step.primitive)) parameter->slot += added;
    if (!has_literal(step)) continue;
    const size_t k = general->is_parameter_.size();
    const bool varies = std::ranges::any_of(
        examples, [&](const Numbers& example) { return example.literals[k] != last.literals[k]; });
    general->is_parameter_.push_back(varies);
    if (varies) step.primitive = graph::Parameter{next_slot++};
  }
  general->skeleton_ = skeleton;
  general->example_ = last;
  general->formulas_ = *std::move(formulas);
  return general;
}

bool GeneralProgram::bind(const graph::Program& skeleton, const Numbers& numbers,
                          std::vector<uint64_t>& parameters) const {
  if (skeleton != skeleton_) return false;
  std::vector<uint64_t> values;
  for (size_t k = 0; k < formulas_.variables.size(); ++k) {
    const int64_t value = numbers.indices[formulas_.sources[k]];
    const graph::Index& variable = formulas_.variables[k];
    if (value < variable.lower().offset() || value > variable.upper().offset()) return false;
    values.push_back(value);
  }
  std::vector<int64_t> expected;
  expected.reserve(formulas_.expressions.size());
  for (const graph::Index& expression : formulas_.expressions) {
    expected.push_back(graph::evaluate(expression, {formulas_.variables, values}));
  }
  for (size_t k = 0; k < numbers.indices.size(); ++k) {
    const int expression = formulas_.expression_of[k];
    if (numbers.indices[k] != (expression < 0 ? example_.indices[k] : expected[expression])) {
      return false;
    }
  }
  for (size_t k = 0; k < numbers.literals.size(); ++k) {
    if (!is_parameter_[k] && numbers.literals[k] != example_.literals[k]) return false;
  }

  parameters.insert(parameters.begin() + std::ssize(skeleton_.sizes), values.begin(), values.end());
  for (size_t k = 0; k < numbers.literals.size(); ++k) {
    if (is_parameter_[k]) parameters.push_back(numbers.literals[k]);
  }
  return true;
}

graph::Program GeneralProgram::specialize(std::vector<uint64_t>& parameters) const {
  std::vector<uint64_t> literals = example_.literals;
  for (size_t k = literals.size(); k-- > 0;) {
    if (!is_parameter_[k]) continue;
    literals[k] = parameters.back();
    parameters.pop_back();
  }
  const auto first = parameters.begin() + std::ssize(skeleton_.sizes);
  const std::span<const uint64_t> values(first, formulas_.variables.size());
  std::vector<graph::Index> indices = formulas_.indices(example_);
  for (graph::Index& index : indices) index = graph::evaluate(index, {formulas_.variables, values});
  parameters.erase(first, first + std::ssize(values));
  return with_numbers(skeleton_, indices, literals);
}

}  // namespace quorem::runtime
