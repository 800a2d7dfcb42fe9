#include "core/compiler/fusion/in_place.h"

#include <algorithm>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "core/compiler/fusion/definitions.h"

namespace quorem::fusion {

namespace {

using codegen::Definition;
using codegen::Expression;
using codegen::Pipeline;
using codegen::Stage;

/// Appends `stage`, made to write a new array instead, and returns the load of what it wrote.
Expression set_aside(Pipeline& pipeline, Stage stage) {
  Definition& last = stage.definitions.back();
  codegen::Shape shape;
  for (const Index& loop : last.loops) shape.push_back(codegen::extent(loop));
  last.array = pipeline.add_array(last.value->dtype, shape);
  last.coordinates = last.loops;
  pipeline.stages.push_back(stage);
  return pipeline.pool.load(last.value->dtype, last.array, last.loops);
}

/// Appends the stages that compute what `update` writes, and returns one that only stores it.
Stage staged_update(Pipeline& pipeline, const Stage& update) {
  Definition placing = update.definitions.back();
  const Expression value = placing.value;
  if (!value->scatters()) {
    placing.value = set_aside(pipeline, update);
    return {.definitions = {placing}};
  }
  std::vector<Expression> loads;
  for (const Expression operand : value->operands) {
    Definition part = placing;
    part.value = operand;
    std::erase_if(part.loops, [&](const Index& loop) { return !operand->depends_on(loop); });
    loads.push_back(set_aside(pipeline, {.definitions = {part}}));
  }
  placing.value = pipeline.pool.scatter(value->kind == codegen::ExpressionNode::Kind::ScatterAdd,
                                        value->indices[0], value->indices[1], loads[0], loads[1]);
  return {.definitions = {placing}};
}

}  // namespace

std::vector<int> update_in_place(Pipeline& pipeline, const std::vector<bool>& expendable) {
  std::vector<Stage> stages = std::exchange(pipeline.stages, {});
  std::vector<size_t> last_read(pipeline.arrays.size());
  for (size_t number = 0; number < stages.size(); ++number) {
    for (const Definition& definition : stages[number].definitions) {
      for (const Expression load : loads_of(definition)) last_read[load->number] = number;
    }
  }
  std::vector<int> taken_over(pipeline.arrays.size(), -1);
  for (size_t number = 0; number < stages.size(); ++number) {
    const Definition& copy = stages[number].definitions.back();
    const int source = stages[number].definitions.size() == 1 ? copied_array(pipeline, copy) : -1;
    const bool is_updated =
        number + 1 < stages.size() && stages[number + 1].definitions.back().array == copy.array;
    const bool is_first =
        pipeline.stages.empty() || pipeline.stages.back().definitions.back().array != copy.array;
    if (source >= 0 && is_updated && is_first && expendable[source]) {
      Stage& update = stages[number + 1];
      // If the update reads the source, its values go through a temporary, when that is cheaper
      // than the copy.
      const bool reads_source = last_read[source] == number + 1;
      const bool is_small = 2 * codegen::iterations(update.definitions.back().loops) <
                            codegen::iterations(copy.loops);
      if (last_read[source] == number || (reads_source && is_small)) {
        taken_over[copy.array] = source;
        if (reads_source) update = staged_update(pipeline, update);
        continue;
      }
    }
    pipeline.stages.push_back(stages[number]);
  }
  taken_over.resize(pipeline.arrays.size(), -1);
  return taken_over;
}

}  // namespace quorem::fusion
