#include "core/compiler/algebra/arrays.h"

#include <algorithm>

#include "codegen/ir/stage/analysis.h"

namespace quorem::algebra {

namespace {

bool has_loop_for_each_axis(const codegen::Definition& definition, const codegen::Shape& shape) {
  if (definition.value->is_ordered()) return false;
  size_t loops = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const codegen::Index& coordinate = definition.coordinates[axis];
    if (shape[axis] == codegen::Index(1) && coordinate.is_constant()) continue;
    if (loops == definition.loops.size() || coordinate != definition.loops[loops++] ||
        codegen::extent(coordinate) != shape[axis]) {
      return false;
    }
  }
  return loops == definition.loops.size();
}

}  // namespace

std::vector<bool> find_rewritable(const codegen::Pipeline& pipeline,
                                  const std::vector<bool>& kept) {
  std::vector<bool> is_written(pipeline.arrays.size());
  std::vector<bool> rewritable(pipeline.arrays.size());
  for (const codegen::Stage& stage : pipeline.stages) {
    const codegen::Definition& definition = stage.definitions.front();
    const auto array = static_cast<size_t>(definition.array);
    rewritable[array] = !is_written[array] && (array >= kept.size() || !kept[array]) &&
                        has_loop_for_each_axis(definition, pipeline.arrays[array].shape);
    is_written[array] = true;
  }
  return rewritable;
}

symbolic::Substitution loops_at(const codegen::Definition& definition,
                                const codegen::ExpressionNode& load) {
  symbolic::Substitution values;
  for (size_t axis = 0; axis < load.indices.size(); ++axis) {
    const codegen::Index& coordinate = definition.coordinates[axis];
    if (!coordinate.is_constant()) values.emplace_back(coordinate, load.indices[axis]);
  }
  return values;
}

double count_values(const codegen::Pipeline& pipeline, codegen::Expression expression) {
  double count = 1;
  for (const codegen::Index& variable : expression->free) {
    if (std::ranges::count(pipeline.sizes, variable) == 0) {
      count *= codegen::iterations({&variable, 1});
    }
  }
  return count;
}

}  // namespace quorem::algebra
