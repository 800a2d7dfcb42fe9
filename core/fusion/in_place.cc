#include "core/fusion/in_place.h"

#include <algorithm>
#include <utility>

#include "codegen/stage/analysis.h"
#include "core/fusion/definitions.h"

namespace quorem::fusion {

namespace {

using codegen::Definition;
using codegen::Pipeline;
using codegen::Stage;

/// Has `stage` write a new array, and returns the stage that copies that to where it belongs.
Stage detour(Pipeline& pipeline, Stage& stage) {
  Definition& first = stage.definitions.back();
  Definition second = first;
  codegen::Shape shape;
  for (const Index& loop : first.loops) shape.push_back(codegen::extent(loop));
  first.array = pipeline.add_array(first.value->dtype, shape);
  first.coordinates = first.loops;
  second.value = pipeline.pool.load(first.value->dtype, first.array, first.loops);
  return {.definitions = {second}};
}

}  // namespace

std::vector<int> update_in_place(Pipeline& pipeline, const std::vector<bool>& expendable) {
  std::vector<Stage> stages = std::exchange(pipeline.stages, {});
  std::vector<size_t> last_read(pipeline.arrays.size());
  for (size_t number = 0; number < stages.size(); ++number) {
    for (const Definition& definition : stages[number].definitions) {
      for (const codegen::Expression load : loads_of(definition)) last_read[load->number] = number;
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
      // The new values may come from the old ones. They are then set aside first, if that is less.
      const bool reads_source = last_read[source] == number + 1;
      const bool is_small = 2 * codegen::iterations(update.definitions.back().loops) <
                            codegen::iterations(copy.loops);
      if (last_read[source] == number || (reads_source && is_small)) {
        taken_over[copy.array] = source;
        if (reads_source) {
          Stage placing = detour(pipeline, update);
          pipeline.stages.push_back(std::exchange(update, std::move(placing)));
        }
        continue;
      }
    }
    pipeline.stages.push_back(stages[number]);
  }
  taken_over.resize(pipeline.arrays.size(), -1);
  return taken_over;
}

}  // namespace quorem::fusion
