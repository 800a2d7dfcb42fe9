#include "codegen/passes/layout/hoister.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "codegen/ir/stage/analysis.h"

namespace quorem::codegen {

namespace {

/// Prepared arrays are copies beside the weights, so a plan's are limited to this.
constexpr double kMostPreparedBytes = 1 << 30;

}  // namespace

Hoister::Hoister(Pipeline& pipeline, std::span<const int> frozen)
    : pipeline_(pipeline), room_(kMostPreparedBytes) {
  if (!frozen.empty()) is_constant_.resize(pipeline.arrays.size());
  for (const int array : frozen) is_constant_[array] = true;
}

bool Hoister::is_constant(int array) const {
  return std::cmp_less(array, is_constant_.size()) && is_constant_[array];
}

bool Hoister::is_constant(Expression expression) const {
  if (!has_constants()) return false;
  const auto is_fixed = [&](const Index& variable) {
    return variable.upper().is_constant() && std::ranges::count(pipeline_.sizes, variable) == 0;
  };
  bool reads = false;
  for (const Expression node : nodes_of(expression)) {
    if (!std::ranges::all_of(node->free, is_fixed)) return false;
    if (node->kind == ExpressionNode::Kind::Reduce || node->kind == ExpressionNode::Kind::Lookup) {
      if (!std::ranges::all_of(node->indices, is_fixed)) return false;
    }
    if (node->kind != ExpressionNode::Kind::Load) continue;
    // Block formats exist to save the memory that decoding them would take.
    if (node->format || !is_constant(node->number)) return false;
    reads = true;
  }
  return reads;
}

bool Hoister::is_compact(Expression expression, double count) const {
  std::set<int> arrays;
  double read = 0;
  for (const Expression node : nodes_of(expression)) {
    if (node->kind == ExpressionNode::Kind::Load && arrays.insert(node->number).second) {
      read += largest_count(pipeline_.arrays[node->number].shape);
    }
  }
  return count <= 2 * read;
}

bool Hoister::reserve(double bytes) {
  if (bytes > room_) return false;
  room_ -= bytes;
  return true;
}

Preparation Hoister::describe(const Definition& definition) const {
  std::vector<int> scalars;
  for (const Expression node : nodes_of(definition.value)) {
    if (node->kind == ExpressionNode::Kind::Parameter) scalars.push_back(node->number);
  }
  std::vector<Index> sizes;
  if (is_constant(definition.value)) sizes.swap(pipeline_.sizes);
  StageArguments arguments;
  CanonicalStage stage(pipeline_, {.definitions = {definition}}, arguments);
  if (!sizes.empty()) sizes.swap(pipeline_.sizes);
  return {std::move(stage), std::move(arguments), definition.array, std::move(scalars)};
}

void Hoister::prepare(const Definition& definition) {
  preparations_.push_back(describe(definition));
  is_constant_.resize(pipeline_.arrays.size());
  is_constant_[definition.array] = true;
}

int Hoister::store(std::vector<Index> loops, const Index& address, const Index& size,
                   Expression value) {
  const Definition definition{
      pipeline_.add_array(value->dtype, {size}), std::move(loops), {address}, value};
  Preparation made = describe(definition);
  size_t key = made.stage.hash();
  for (const int source : made.sources()) key = (key * 1000003) ^ static_cast<size_t>(source);
  for (auto [found, end] = stored_.equal_range(key); found != end; ++found) {
    const Preparation& old = found->second;
    if (old.stage == made.stage && old.scalars == made.scalars &&
        std::ranges::equal(old.sources(), made.sources())) {
      pipeline_.arrays.pop_back();
      return old.result;
    }
  }
  if (is_constant(value)) {
    preparations_.push_back(made);
    is_constant_.resize(pipeline_.arrays.size());
    is_constant_.back() = true;
  } else {
    pipeline_.stages.push_back({.definitions = {definition}});
  }
  stored_.emplace(key, std::move(made));
  return definition.array;
}

Expression zero_outside(ExpressionPool& pool, Expression value, const Predicate& valid) {
  const Expression guarded = pool.rewrite(value, [&](ExpressionNode& node) {
    if (node.kind == ExpressionNode::Kind::Load) node.predicate = node.predicate & valid;
  });
  return pool.where(valid, guarded, pool.constant({.dtype = value->dtype}));
}

}  // namespace quorem::codegen
