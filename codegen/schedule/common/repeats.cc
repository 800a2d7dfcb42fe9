#include "codegen/schedule/common/repeats.h"

#include <algorithm>
#include <map>
#include <span>
#include <string>

#include "absl/strings/str_cat.h"

namespace quorem::codegen {

Repeats::Pattern Repeats::pattern_of(const Stage& stage, std::vector<int>& arrays) const {
  Pattern pattern;
  const auto note = [&](std::span<const Index> indices) {
    pattern.first.emplace_back(std::ssize(indices));
    pattern.first.insert(pattern.first.end(), indices.begin(), indices.end());
  };
  symbolic::Substitution renaming;
  for (const Index& size : pipeline_.sizes) renaming.emplace_back(size, size);
  const auto rename = [&](const Index& index) {
    for (const Index& variable : variables(index)) {
      if (std::ranges::count(renaming, variable, &std::pair<Index, Index>::first) != 0) continue;
      // The dot keeps the name from clashing with a size's.
      const std::string name = absl::StrCat(".", renaming.size());
      renaming.emplace_back(variable, Index::variable(name, variable.lower(), variable.upper()));
    }
    return substitute(index, renaming);
  };
  const auto rename_all = [&](std::span<const Index> indices) {
    std::vector<Index> renamed(indices.size());
    std::ranges::transform(indices, renamed.begin(), rename);
    return renamed;
  };
  const auto renumber = [&](int array) {
    const auto number = static_cast<int>(std::ranges::find(arrays, array) - arrays.begin());
    if (number == std::ssize(arrays)) {
      arrays.push_back(array);
      note(pipeline_.arrays[array].shape);
    }
    return number;
  };

  note(rename_all(stage.shared));
  for (const Definition& definition : stage.definitions) {
    pattern.first.emplace_back(renumber(definition.array));
    note(rename_all(definition.loops));
    // An index orders its terms by variable name, so bound variables are numbered at their binder.
    for (const Expression node : nodes_of(definition.value)) {
      if (!node->operands.empty()) rename_all(node->indices);
    }
    note(rename_all(definition.coordinates));
    note(rename_all(definition.needed.conditions()));
    pattern.second.push_back(pipeline_.pool.rewrite(definition.value, [&](ExpressionNode& node) {
      if (node.kind == ExpressionNode::Kind::Load) node.number = renumber(node.number);
      node.indices = rename_all(node.indices);
      node.predicate = Predicate(rename_all(node.predicate.conditions()));
    }));
  }
  return pattern;
}

void Repeats::repeat(const Original& original, const std::vector<int>& arrays) {
  std::map<int, int> replacements;
  for (size_t k = 0; k < arrays.size(); ++k) replacements[original.arrays[k]] = arrays[k];
  for (size_t number = original.first_kernel; number < original.last_kernel; ++number) {
    Kernel kernel = kernels_[number];
    kernel.name = absl::StrCat(kernel.name.substr(0, kernel.name.rfind('_') + 1), kernels_.size());
    for (Memory& memory : kernel.memories) {
      if (memory.space != Memory::Space::Argument) continue;
      // An array that the stage does not name is one that its schedule added.
      const auto [entry, is_new] = replacements.try_emplace(memory.slot);
      if (is_new) entry->second = pipeline_.add_array(memory.dtype, {memory.size});
      memory.slot = entry->second;
    }
    kernels_.push_back(std::move(kernel));
  }
}

void Repeats::add(const Stage& stage, const std::function<void()>& schedule) {
  if (pipeline_.stages.size() == 1) return schedule();
  std::vector<int> arrays;
  const auto [entry, is_new] = originals_.try_emplace(pattern_of(stage, arrays));
  if (!is_new) return repeat(entry->second, arrays);
  const size_t first = kernels_.size();
  schedule();
  entry->second = {std::move(arrays), first, kernels_.size()};
}

}  // namespace quorem::codegen
