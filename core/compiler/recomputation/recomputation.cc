#include "core/compiler/recomputation/recomputation.h"

#include <algorithm>
#include <bitset>
#include <cstddef>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/schedule.h"
#include "core/compiler/recomputation/families.h"
#include "core/compiler/recomputation/loop_space.h"
#include "core/compiler/recomputation/tiled_stage.h"

namespace quorem::recomputation {

namespace {

using codegen::Definition;
using codegen::Expression;
using codegen::Pipeline;
using codegen::Stage;
using StageIterator = std::vector<Stage>::iterator;

constexpr size_t kMostReaders = 16;
/// Each tiled stage computes the matrices once more.
constexpr size_t kMostTiledStages = 3;

using Readers = std::bitset<kMostReaders>;

std::set<int> arrays_read(const Stage& stage) {
  std::set<int> arrays;
  for (const Definition& definition : stage.definitions) {
    for (const Expression load : loads_of(definition)) arrays.insert(load->number);
  }
  return arrays;
}

/// Moves to the front of a run of stages those that `needed` arrays depend on, and returns their
/// end. Both parts keep their order.
StageIterator gather_producers(StageIterator first, StageIterator last, std::set<int> needed) {
  const auto writes_needed = [&](const Stage& stage) {
    return std::ranges::any_of(stage.definitions,
                               [&](const Definition& own) { return needed.contains(own.array); });
  };
  for (const Stage& stage : std::ranges::subrange(first, last) | std::views::reverse) {
    if (writes_needed(stage)) needed.merge(arrays_read(stage));
  }
  return std::stable_partition(first, last, writes_needed);
}

void remove_dead_stages(Pipeline& pipeline, const std::vector<bool>& kept) {
  std::set<int> needed;
  for (size_t array = 0; array < kept.size(); ++array) {
    if (kept[array]) needed.insert(static_cast<int>(array));
  }
  std::vector<Stage>& stages = pipeline.stages;
  stages.erase(gather_producers(stages.begin(), stages.end(), std::move(needed)), stages.end());
}

class Recomputer {
 public:
  Recomputer(Pipeline& pipeline, const Family& family, const LoopSpace& space)
      : pipeline_(pipeline), stages_(pipeline.stages), family_(family), space_(space) {}

  /// Peels off the readers on which no other depends, until the rest can be one fused kernel.
  void run(std::vector<bool>& kept, std::vector<bool>& saved, const codegen::Target& target) && {
    if (!find_dependencies()) return;
    Readers rest;
    for (size_t k = 0; k < space_.readers.size(); ++k) rest.set(k);
    std::vector<Readers> rounds;
    while (rest.any() && !is_one_pass(rest)) {
      rounds.push_back(sinks_of(rest));
      rest &= ~rounds.back();
    }
    if (rounds.empty() || rounds.size() > kMostTiledStages) return;
    const auto streams = [&](const Readers& round) {
      const size_t arrays = pipeline_.arrays.size();
      const bool can = streams_on_gpu(
          pipeline_, make_tiled_stage(pipeline_, family_, space_, members(round)).stage, target);
      pipeline_.arrays.resize(arrays);
      return can;
    };
    if (target.is_gpu() && !std::ranges::all_of(rounds, streams)) return;
    for (const Readers& round : rounds) merge(members(round));
    if (rest.any()) keep_together(rest, kept, saved);
  }

 private:
  static std::vector<size_t> members(const Readers& readers) {
    std::vector<size_t> found;
    for (size_t k = 0; k < readers.size(); ++k) {
      if (readers[k]) found.push_back(k);
    }
    return found;
  }

  StageIterator stage_of(size_t reader) const {
    return std::ranges::find_if(stages_, [&](const Stage& stage) {
      return stage.definitions.size() == 1 && stage.definitions[0] == family_.readers[reader];
    });
  }

  /// False if a reader is no longer a stage by itself.
  bool find_dependencies() {
    std::vector<StageIterator> places;
    places.reserve(space_.readers.size());
    for (size_t k = 0; k < space_.readers.size(); ++k) places.push_back(stage_of(k));
    const auto [first, last] = std::ranges::minmax(places);
    if (last == stages_.end()) return false;
    upstream_.resize(pipeline_.arrays.size());
    depends_on_.resize(places.size());
    for (auto stage = first; stage <= last; ++stage) {
      Readers before;
      for (const int array : arrays_read(*stage)) before |= upstream_[array];
      const auto reader = static_cast<size_t>(std::ranges::find(places, stage) - places.begin());
      if (reader < places.size()) {
        depends_on_[reader] = before;
        before.set(reader);
      }
      for (const Definition& definition : stage->definitions) upstream_[definition.array] |= before;
    }
    return true;
  }

  Readers sinks_of(const Readers& readers) const {
    Readers sinks = readers;
    for (const size_t k : members(readers)) sinks &= ~depends_on_[k];
    return sinks;
  }

  /// Whether the readers all reduce one side, and all but the last have one value for each line of
  /// it, as in a softmax.
  bool is_one_pass(const Readers& readers) const {
    const Readers sinks = sinks_of(readers);
    const Expression last = reduction_of(space_.readers[members(sinks).front()]);
    return sinks.count() == 1 && std::ranges::all_of(members(readers), [&](size_t k) {
             const Definition& reader = space_.readers[k];
             return reduction_of(reader)->indices == last->indices &&
                    (sinks[k] || reader.loops.size() == space_.batch.size() + 1);
           });
  }

  /// The first stage that writes the array of one of the readers.
  StageIterator first_writer(std::span<const size_t> readers) const {
    return std::ranges::find_if(stages_, [&](const Stage& stage) {
      return std::ranges::any_of(readers, [&](size_t k) {
        return stage.definitions.back().array == family_.readers[k].array;
      });
    });
  }

  void merge(const std::vector<size_t>& readers) {
    TiledStage tiled = make_tiled_stage(pipeline_, family_, space_, readers);
    const StageIterator first = first_writer(readers);
    for (size_t k = 0; k < readers.size(); ++k) {
      std::vector<Definition>& definitions = stage_of(readers[k])->definitions;
      definitions.clear();
      if (tiled.epilogues[k].value != nullptr) definitions.push_back(tiled.epilogues[k]);
    }
    const StageIterator place = gather_producers(first, stages_.end(), arrays_read(tiled.stage));
    stages_.insert(place, std::move(tiled.stage));
    std::erase_if(stages_, [](const Stage& stage) { return stage.definitions.empty(); });
  }

  /// Puts the readers of one pass before all else that reads their results, so that they can fuse.
  void keep_together(const Readers& readers, std::vector<bool>& kept, std::vector<bool>& saved) {
    const size_t sink = members(sinks_of(readers)).front();
    const int result = family_.readers[sink].array;
    const StageIterator first = first_writer(members(readers));
    const StageIterator last = gather_producers(first, stages_.end(), {result});
    kept[result] = true;
    for (const Stage& stage : std::ranges::subrange(first, last)) {
      const auto array = static_cast<size_t>(stage.definitions.back().array);
      if (std::cmp_not_equal(array, result) && array < saved.size() &&
          (upstream_[array] & readers).any() &&
          !family_.matrices.contains(static_cast<int>(array))) {
        saved[array] = true;
      }
    }
  }

  Pipeline& pipeline_;
  std::vector<Stage>& stages_;
  const Family& family_;
  const LoopSpace& space_;
  /// The readers that each array depends on, and that each reader does.
  std::vector<Readers> upstream_;
  std::vector<Readers> depends_on_;
};

}  // namespace

std::vector<bool> recompute_matrices(Pipeline& pipeline, std::vector<bool>& kept,
                                     const codegen::Target& target) {
  std::vector<bool> saved(pipeline.arrays.size());
  if (std::ranges::none_of(pipeline.stages, [](const Stage& stage) {
        return is_worth_recomputing(stage.definitions.front());
      })) {
    return saved;
  }
  remove_dead_stages(pipeline, kept);
  for (const Family& family : find_families(pipeline, kept)) {
    if (family.readers.size() > kMostReaders) continue;
    if (const std::optional<LoopSpace> space = align_readers(pipeline, family)) {
      Recomputer(pipeline, family, *space).run(kept, saved, target);
    }
  }
  kept.resize(pipeline.arrays.size());
  saved.resize(pipeline.arrays.size());
  return saved;
}

}  // namespace quorem::recomputation
