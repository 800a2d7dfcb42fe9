#include "viz/record/work.h"

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "codegen/ir/stage/analysis.h"

namespace quorem::viz {
namespace {

using codegen::Definition;
using codegen::Expression;
using codegen::ExpressionNode;
using codegen::Operation;
using symbolic::Index;

bool is_flop(Expression node) {
  const bool computes =
      node->kind == ExpressionNode::Kind::Apply || node->kind == ExpressionNode::Kind::Reduce;
  return computes && is_floating(node->dtype) && !node->applies(Operation::Where) &&
         !node->applies(Operation::Cast) && !node->applies(Operation::Bitcast);
}

}  // namespace

Work work_of(const codegen::Pipeline& pipeline, const codegen::Stage& stage,
             const symbolic::Substitution& sizes) {
  const auto value = [&](const Index& size) {
    return static_cast<double>(codegen::largest(substitute(size, sizes)));
  };
  const auto iterations = [&](std::span<const Index> variables) {
    double product = 1;
    for (const Index& variable : variables) {
      if (std::ranges::count(pipeline.sizes, variable) == 0) {
        product *= value(codegen::extent(variable));
      }
    }
    return product;
  };

  Work work;
  std::map<int, double> elements;
  for (const Definition& definition : stage.definitions) {
    const Expression reduction = reduction_of(definition);
    // A gather's variable has a range, but takes one value an iteration.
    const double most =
        iterations(definition.loops) * (reduction != nullptr ? iterations(reduction->indices) : 1);
    for (const Expression node : nodes_of(definition.value)) {
      const double terms =
          node->kind == ExpressionNode::Kind::Reduce ? iterations(node->indices) : 1;
      // Scratch is not indexed by the shared loops, but differs for each of their values.
      std::vector<Index> variables = stage.shared;
      for (const Index& variable : node->free) {
        if (std::ranges::count(stage.shared, variable) == 0) variables.push_back(variable);
      }
      const double count = std::min(most, iterations(variables) * terms);
      if (node->kind == ExpressionNode::Kind::Load) elements[node->number] += count;
      if (is_flop(node)) work.flops += count;
    }
  }
  for (const Definition& definition : stage.definitions) elements.erase(definition.array);
  elements[stage.definitions.back().array] = iterations(stage.definitions.back().loops);
  for (const auto& [number, count] : elements) {
    const codegen::Array& array = pipeline.arrays[number];
    double size = 1;
    for (const Index& axis : array.shape) size *= value(axis);
    work.bytes += std::min(count, size) * itemsize(array.dtype);
  }
  return work;
}

}  // namespace quorem::viz
