#include "codegen/passes/canonical_stage.h"

#include <algorithm>
#include <limits>
#include <span>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace quorem::codegen {
namespace {

/// `i` of `i12`.
std::string_view prefix_of(const Index& variable) {
  const std::string_view name = variable.name();
  return name.substr(0, name.find_last_not_of("0123456789") + 1);
}

/// The lowest slot that the nodes read, or zero if they read none.
int lowest_slot(const std::vector<std::vector<Expression>>& nodes) {
  constexpr int kNone = std::numeric_limits<int>::max();
  int lowest = kNone;
  for (const std::vector<Expression>& list : nodes) {
    for (const Expression node : list) {
      if (node->kind == ExpressionNode::Kind::Parameter) lowest = std::min(lowest, node->number);
    }
  }
  return lowest == kNone ? 0 : lowest;
}

}  // namespace

// An index orders its terms by their variables' names, so the new names keep the order of the old.
symbolic::Substitution CanonicalStage::rename_variables(
    const Stage& stage, const std::vector<std::vector<Expression>>& nodes) {
  std::vector<Index> found;
  const auto note = [&](std::span<const Index> indices) {
    for (const Index& index : indices) {
      for (const symbolic::Term& term : index.terms()) {
        if (std::ranges::count(found, term.atom) != 0) continue;
        for (Index& variable : variables(term.atom)) {
          if (std::ranges::count(found, variable) + std::ranges::count(sizes_, variable) == 0) {
            found.push_back(std::move(variable));
          }
        }
      }
    }
  };
  for (size_t k = 0; k < nodes.size(); ++k) {
    note(stage.definitions[k].loops);
    note(stage.definitions[k].coordinates);
    note(stage.definitions[k].needed.conditions());
    for (const Expression node : nodes[k]) {
      note(node->indices);
      note(node->predicate.conditions());
    }
  }
  // This order puts a variable after those in its bounds.
  const auto is_before = [](const Index& a, const Index& b) { return Index::compare(a, b) < 0; };
  std::ranges::sort(found, is_before);

  ExpressionPool names(sizes_);
  symbolic::Substitution renaming;
  renaming.reserve(found.size());
  for (const Index& old : found) {
    variables_.push_back(names.variable(prefix_of(old), substitute(old.lower(), renaming),
                                        substitute(old.upper(), renaming)));
    renaming.emplace_back(old, variables_.back());
  }
  // How the old names of two prefixes interleave depends on their lengths, as `i9 < r3 < i10` does.
  std::ranges::sort(variables_, is_before);
  return renaming;
}

CanonicalStage::CanonicalStage(const Pipeline& pipeline, const Stage& stage,
                               StageArguments& arguments)
    : sizes_(pipeline.sizes), evicts_(pipeline.evicts), stage_(stage) {
  std::vector<std::vector<Expression>> nodes;
  nodes.reserve(stage.definitions.size());
  for (const Definition& definition : stage.definitions) {
    nodes.push_back(nodes_of(definition.value));
  }
  // A kernel's first scalar arguments are the sizes, so with any the slots must stay.
  arguments = {.first_slot = sizes_.empty() ? lowest_slot(nodes) : 0};

  const symbolic::Substitution renaming = rename_variables(stage, nodes);
  const auto rename = [&](std::vector<Index>& indices) {
    for (Index& index : indices) index = substitute(index, renaming);
  };
  const auto renumber = [&](int& array) {
    const auto place = std::ranges::find(arguments.arrays, array) - arguments.arrays.begin();
    if (place == std::ssize(arrays_)) {
      arguments.arrays.push_back(array);
      arrays_.push_back(pipeline.arrays[array]);
    }
    array = static_cast<int>(place);
  };

  rename(stage_.shared);
  absl::flat_hash_map<Expression, int> places;
  for (const std::vector<Expression>& list : nodes) {
    places.reserve(places.size() + list.size());
    nodes_.reserve(nodes_.size() + list.size());
    for (const Expression old : list) {
      if (!places.emplace(old, nodes_.size()).second) continue;
      links_.push_back(static_cast<int>(old->operands.size()));
      for (const Expression operand : old->operands) links_.push_back(places.at(operand));
      ExpressionNode& node = nodes_.emplace_back(*old);
      node.operands = std::vector<Expression>();
      node.free = {};
      rename(node.indices);
      node.predicate = substitute(node.predicate, renaming);
      if (node.kind == ExpressionNode::Kind::Load) renumber(node.number);
      if (node.kind == ExpressionNode::Kind::Parameter) node.number -= arguments.first_slot;
      hash_ = (hash_ * 1000003) ^ node.hash();
    }
  }
  for (Definition& definition : stage_.definitions) {
    links_.push_back(places.at(std::exchange(definition.value, nullptr)));
    definition.origin = -1;
    renumber(definition.array);
    rename(definition.loops);
    rename(definition.coordinates);
    definition.needed = substitute(definition.needed, renaming);
    for (const Index& index : definition.coordinates) hash_ = (hash_ * 1000003) ^ index.hash();
  }
  for (const Array& array : arrays_) {
    for (const Index& size : array.shape) hash_ = (hash_ * 1000003) ^ size.hash();
  }
  for (const int link : links_) hash_ = (hash_ * 1000003) ^ static_cast<size_t>(link);
}

std::unique_ptr<Pipeline> CanonicalStage::pipeline() const {
  auto pipeline = std::make_unique<Pipeline>(sizes_);
  pipeline->arrays = arrays_;
  pipeline->evicts = evicts_;
  // Making the variables again takes their names, so that the schedule's own get others.
  for (const Index& variable : variables_) {
    pipeline->pool.variable(prefix_of(variable), variable.lower(), variable.upper());
  }
  std::vector<Expression> made;
  made.reserve(nodes_.size());
  auto link = links_.begin();
  for (ExpressionNode node : nodes_) {
    node.operands.resize(*link++);
    for (Expression& operand : node.operands) operand = made[*link++];
    made.push_back(pipeline->pool.intern(std::move(node)));
  }
  for (Definition& definition : pipeline->stages.emplace_back(stage_).definitions) {
    definition.value = made[*link++];
  }
  return pipeline;
}

}  // namespace quorem::codegen
