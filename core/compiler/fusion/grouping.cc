#include "core/compiler/fusion/grouping.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <unordered_map>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/ir/stage/selectors.h"
#include "codegen/passes/layout/layouts.h"
#include "codegen/passes/layout/panels.h"
#include "codegen/passes/loops.h"
#include "codegen/schedule/schedule.h"
#include "core/compiler/fusion/streams.h"

namespace quorem::fusion {

namespace {

using codegen::Definition;
using codegen::Expression;
using codegen::ExpressionNode;
using codegen::Index;
using codegen::Pipeline;
using codegen::Stage;

constexpr size_t kMostDefinitions = 12;

/// A fused kernel under construction. Its definitions still have their own loops and whole
/// arrays.
struct Group {
  /// In reverse order of execution: the consumer first, and the newest producer last.
  std::vector<Definition> definitions;
  /// For each shared loop of the first definition, the loop that stands for it in each.
  std::vector<std::vector<Index>> shared;
  /// In place of both, a stage that stays as it is.
  const Stage* closed = nullptr;
  /// For each definition whose values later stages read too, the array that they read.
  std::map<size_t, int> saved;
};

/// The newest producer's loop over an axis that every load indexes by this shared loop, if any.
std::optional<Index> matching_loop(const Group& group, const std::vector<Index>& aliases) {
  const Definition& producer = group.definitions.back();
  std::vector<Index> candidates = producer.coordinates;
  for (const Index& selector : selectors_of(producer.value)) {
    std::ranges::replace(candidates, selector, Index(0));
  }
  for (size_t member = 0; member + 1 < group.definitions.size(); ++member) {
    for (const Expression load : loads_of(group.definitions[member])) {
      if (load->number != producer.array) continue;
      for (size_t axis = 0; axis < candidates.size(); ++axis) {
        if (load->indices[axis] != aliases[member]) candidates[axis] = 0;
      }
    }
  }
  for (const Index& loop : candidates) {
    if (loop.kind() == Index::Kind::Variable && loop.upper() == aliases[0].upper()) return loop;
  }
  return std::nullopt;
}

/// The shared loops, outermost first, of which `index` is the row-major flattening. Empty unless
/// there are several, and they cover `size` exactly.
std::vector<Index> digits_of(const Index& index, const Index& size, const Group& group,
                             size_t member) {
  std::vector<symbolic::Term> terms(index.terms().begin(), index.terms().end());
  std::ranges::sort(terms, {}, &symbolic::Term::coefficient);
  std::vector<Index> digits;
  Index covered = 1;
  for (const auto& [coefficient, atom] : terms) {
    const auto is_alias = [&](const std::vector<Index>& aliases) {
      return aliases[member] == atom;
    };
    if (covered != Index(coefficient) || std::ranges::none_of(group.shared, is_alias)) return {};
    covered = covered * codegen::extent(atom);
    digits.insert(digits.begin(), atom);
  }
  if (digits.size() < 2 || index.offset() != 0 || covered != size) return {};
  return digits;
}

/// Splits an axis of the newest producer's array, and its loop, if every load indexes it by
/// several shared loops, as in grouped-query attention.
void split_like_readers(Pipeline& pipeline, Group& group, size_t axis) {
  Definition& producer = group.definitions.back();
  codegen::Array array = pipeline.arrays[producer.array];
  const auto loop = std::ranges::find(producer.loops, producer.coordinates[axis]);
  if (loop == producer.loops.end() || codegen::extent(*loop) != array.shape[axis]) return;
  std::unordered_map<Index, std::vector<Index>> found;
  codegen::Shape sizes;
  for (size_t member = 0; member + 1 < group.definitions.size(); ++member) {
    for (const Expression load : loads_of(group.definitions[member])) {
      if (load->number != producer.array) continue;
      const Index& index = load->indices[axis];
      const std::vector<Index> digits = digits_of(index, array.shape[axis], group, member);
      codegen::Shape own;
      std::ranges::transform(digits, std::back_inserter(own), codegen::extent);
      if (digits.empty() || (!sizes.empty() && own != sizes)) return;
      sizes = std::move(own);
      found[index] = digits;
    }
  }
  if (sizes.empty()) return;

  const auto spliced = [](std::vector<Index>& all, auto position, const std::vector<Index>& parts) {
    all.insert(all.erase(position), parts.begin(), parts.end());
  };
  std::vector<Index> parts;
  for (const Index& size : sizes) parts.push_back(pipeline.pool.loop("i", size));
  const symbolic::Substitution by_parts = {{*loop, symbolic::flatten(parts, sizes)}};
  spliced(producer.loops, loop, parts);
  producer = substitute(pipeline.pool, producer, by_parts);
  const auto offset = static_cast<ptrdiff_t>(axis);
  spliced(producer.coordinates, producer.coordinates.begin() + offset, parts);
  spliced(array.shape, array.shape.begin() + offset, sizes);
  const int old = std::exchange(producer.array, pipeline.add_array(array.dtype, array.shape));
  for (Definition& reader : group.definitions) {
    reader.value = pipeline.pool.rewrite(reader.value, [&](ExpressionNode& node) {
      if (node.kind != ExpressionNode::Kind::Load || node.number != old) return;
      node.number = producer.array;
      spliced(node.indices, node.indices.begin() + offset, found.at(node.indices[axis]));
    });
  }
}

template <class Element>
std::vector<Element> without(const std::vector<Element>& elements, const std::set<size_t>& axes) {
  std::vector<Element> kept;
  for (size_t axis = 0; axis < elements.size(); ++axis) {
    if (!axes.contains(axis)) kept.push_back(elements[axis]);
  }
  return kept;
}

/// A definition that copies what `definition` writes into the array `whole`, which has the same
/// layout. Its value is left to the caller.
Definition saving_copy(const Pipeline& pipeline, const Definition& definition, int whole) {
  Definition copy{.array = whole, .loops = definition.loops};
  copy.coordinates = definition.coordinates;
  if (whole == definition.array) return copy;
  copy.coordinates =
      symbolic::unflatten(address_of(pipeline.arrays[definition.array], definition.coordinates),
                          pipeline.arrays[whole].shape);
  return copy;
}

/// Gives the definitions common loops, and new arrays without the shared axes.
Stage to_stage(Pipeline& pipeline, const Group& group) {
  if (group.definitions.size() == 1) return {.definitions = group.definitions};
  Stage stage;
  for (const std::vector<Index>& aliases : group.shared) stage.shared.push_back(aliases[0]);
  std::map<int, std::pair<int, std::set<size_t>>> scratch;
  for (size_t member = group.definitions.size(); member-- > 0;) {
    Definition definition = group.definitions[member];
    symbolic::Substitution renaming;
    std::set<size_t> dropped;
    for (const std::vector<Index>& aliases : group.shared) {
      if (member == 0) break;
      renaming.emplace_back(aliases[member], aliases[0]);
      std::ranges::replace(definition.loops, aliases[member], aliases[0]);
      dropped.insert(std::ranges::find(definition.coordinates, aliases[member]) -
                     definition.coordinates.begin());
    }
    definition = substitute(pipeline.pool, std::move(definition), renaming);
    definition.value = pipeline.pool.rewrite(definition.value, [&](ExpressionNode& node) {
      const auto found = scratch.find(node.number);
      if (node.kind != ExpressionNode::Kind::Load || found == scratch.end()) return;
      node.number = found->second.first;
      node.indices = without(node.indices, found->second.second);
    });
    std::optional<Definition> copy;
    if (const auto saved = group.saved.find(member); saved != group.saved.end()) {
      copy = saving_copy(pipeline, definition, saved->second);
    }
    if (member > 0) {
      const codegen::Array whole = pipeline.arrays[definition.array];
      const int array = pipeline.add_array(whole.dtype, without(whole.shape, dropped));
      scratch[std::exchange(definition.array, array)] = {array, dropped};
      definition.coordinates = without(definition.coordinates, dropped);
    }
    if (copy) {
      copy->value =
          pipeline.pool.load(definition.value->dtype, definition.array, definition.coordinates);
    }
    stage.definitions.push_back(std::move(definition));
    if (copy) stage.definitions.push_back(*std::move(copy));
  }
  return stage;
}

Group begin_group(Pipeline& pipeline, const Definition& definition) {
  Group group{.definitions = {split_loops(pipeline, definition, {})}};
  for (const Index& loop : group.definitions[0].loops) group.shared.push_back({loop});
  return group;
}

/// Whether the newest producer does too little work to justify the shared loops that fusing it
/// loses. The first producer may drop inner loops freely, since that only defines the rows.
bool costs_rows(const Group& before, const Group& after, const codegen::Target& target) {
  double heaviest = 0;
  for (const Definition& member : before.definitions) heaviest = std::max(heaviest, work(member));
  if (after.shared.size() == before.shared.size() ||
      heaviest < static_cast<double>(target.task_work) ||
      32 * work(after.definitions.back()) > heaviest) {
    return false;
  }
  const auto same_loop = [](const auto& left, const auto& right) { return left[0] == right[0]; };
  return before.definitions.size() > 1 || after.shared.empty() ||
         !std::equal(after.shared.begin(), after.shared.end(), before.shared.begin(), same_loop);
}

/// Whether the newest producer is a batched GEMM that dominates the kernel's work, and has a
/// batch loop that is not shared, or would be cut along its few columns. It runs better as the
/// root of its own fused kernel.
bool loses_batch(const Group& group) {
  const Definition& newest = group.definitions.back();
  const std::optional<codegen::Factors> factors = factors_of(newest);
  if (!factors || 32 * work(group.definitions[0]) > work(newest)) return false;
  const auto is_shared = [&](const Index& loop) {
    return std::ranges::any_of(group.shared,
                               [&](const auto& aliases) { return aliases.back() == loop; });
  };
  const bool cuts_columns =
      group.definitions.size() == 2 && std::ranges::any_of(factors->right_loops, is_shared) &&
      std::ranges::none_of(factors->left_loops, is_shared) &&
      codegen::iterations(factors->right_loops) < codegen::iterations(factors->left_loops);
  return std::ranges::any_of(newest.loops, [&](const Index& loop) {
    return factors->left->depends_on(loop) && factors->right->depends_on(loop) &&
           (cuts_columns || !is_shared(loop));
  });
}

/// Whether an elementwise definition has a strided innermost load, of any array or the given one.
bool transposes(const Pipeline& pipeline, const Definition& map, std::optional<int> array = {}) {
  if (map.loops.empty() || reduction_of(map) != nullptr) return false;
  return std::ranges::any_of(loads_of(map), [&](Expression load) {
    if (load->format || load->number != array.value_or(load->number)) return false;
    const codegen::Stride stride = codegen::stride_of(
        address_of(pipeline.arrays[load->number], load->indices, load->predicate),
        map.loops.back());
    return !stride.is_zero() && !stride.is_unit();
  });
}

/// Whether fusing would chain transposes. Each is much code, and as separate kernels equal ones
/// are compiled once.
bool piles_up_transposes(const Pipeline& pipeline, const Group& group, const Definition& producer) {
  if (!transposes(pipeline, producer)) return false;
  const auto is_transposed = [&](const Definition& source) {
    return std::ranges::any_of(group.definitions, [&](const Definition& reader) {
      return transposes(pipeline, reader, source.array);
    });
  };
  return is_transposed(producer) || std::ranges::any_of(group.definitions, is_transposed);
}

/// The ways to add a producer to `group`, the better first, each with its shared loops worked
/// out.
std::vector<Group> enlarged(Pipeline& pipeline, const Group& group, const Definition& producer,
                            bool is_saved) {
  Group larger = group;
  if (is_saved) larger.saved[group.definitions.size()] = producer.array;
  larger.definitions.push_back(producer);
  std::vector<Group> ways = {larger};
  for (size_t axis = producer.coordinates.size(); axis-- > 0;) {
    split_like_readers(pipeline, ways.front(), axis);
  }
  if (ways.front().definitions.back().array != producer.array) ways.push_back(std::move(larger));
  for (Group& way : ways) {
    way.shared.clear();
    for (std::vector<Index> aliases : group.shared) {
      if (const std::optional<Index> loop = matching_loop(way, aliases)) {
        aliases.push_back(*loop);
        way.shared.push_back(std::move(aliases));
      }
    }
  }
  return ways;
}

/// `group` and one more producer. Nothing if that fusion is not profitable.
std::optional<Group> joined(Pipeline& pipeline, const Group& group, const Definition& producer,
                            bool is_saved, const codegen::Target& target) {
  if (group.closed != nullptr || group.definitions.size() == kMostDefinitions) return std::nullopt;
  if (piles_up_transposes(pipeline, group, producer)) return std::nullopt;
  for (Group& larger : enlarged(pipeline, group, producer, is_saved)) {
    if (costs_rows(group, larger, target) || loses_batch(larger)) continue;
    const size_t arrays = pipeline.arrays.size();
    const bool good = is_worth_fusing(pipeline, to_stage(pipeline, larger), target);
    pipeline.arrays.resize(arrays);
    if (good) return std::move(larger);
  }
  return std::nullopt;
}

/// Whether a contraction would be tiled by rows only to keep a few values in scratch. This is
/// checked once the group is complete, since a small producer may be what lets a large one fuse.
bool saves_too_little(const Group& group) {
  double saved = 0;
  for (const Definition& producer : group.definitions | std::views::drop(1)) {
    saved += codegen::iterations(producer.loops);
  }
  const Definition& last = group.definitions[0];
  return group.saved.empty() && 8 * saved < codegen::iterations(last.loops) &&
         factors_of(last).has_value();
}

/// Whether a definition reads a temporary that is far larger than its result, as the weights of a
/// single head of attention are.
bool reads_large_temporary(const Pipeline& pipeline, const Definition& definition,
                           const std::vector<int>& writers) {
  return std::ranges::any_of(loads_of(definition), [&](Expression load) {
    return writers[load->number] > 0 &&
           codegen::largest_count(pipeline.arrays[load->number].shape) >=
               8 * codegen::iterations(definition.loops);
  });
}

/// An ordered definition is a stage by itself. So is one that was made for its layouts, and a
/// dense layer on a CPU.
bool is_closed(const Pipeline& pipeline, const Stage& stage, const std::vector<int>& writers,
               const codegen::Target& target) {
  const Definition& last = stage.definitions.back();
  return stage.definitions.size() > 1 || last.value->is_ordered() || find_prepacked(last, target) ||
         (!target.is_gpu() && is_dense_layer(last) &&
          !reads_large_temporary(pipeline, last, writers));
}

}  // namespace

void group_streams(Pipeline& pipeline, std::vector<bool>& kept, const codegen::Target& target) {
  std::vector<Stage>& stages = pipeline.stages;
  for (const StreamedStages& stream : find_streams(pipeline, kept)) {
    const auto is_free = [&](size_t stage) { return stages[stage].definitions.size() == 1; };
    if (!is_free(stream.last) ||
        !std::ranges::all_of(stream.producers, is_free, &StreamedStages::Producer::stage)) {
      continue;
    }
    const size_t arrays = pipeline.arrays.size();
    Group group = begin_group(pipeline, stages[stream.last].definitions.front());
    for (const auto& [stage, is_saved] : stream.producers) {
      group = enlarged(pipeline, group, stages[stage].definitions.front(), is_saved).front();
    }
    Stage fused = to_stage(pipeline, group);
    if (!streams_on_gpu(pipeline, fused, target)) {
      pipeline.arrays.resize(arrays);
      continue;
    }
    stages[stream.last] = std::move(fused);
    for (const StreamedStages::Producer& each : stream.producers) stages[each.stage] = {};
  }
  std::erase_if(stages, [](const Stage& stage) { return stage.definitions.empty(); });
  kept.resize(pipeline.arrays.size());
}

void group_stages(Pipeline& pipeline, const std::vector<bool>& kept, const codegen::Target& target,
                  const std::vector<bool>& saved) {
  const std::vector<Stage> stages = std::exchange(pipeline.stages, {});
  std::vector<int> writers(pipeline.arrays.size());
  for (const Stage& stage : stages) ++writers[stage.definitions.back().array];
  std::vector<std::set<size_t>> readers(pipeline.arrays.size());
  std::vector<Group> groups;
  for (const Stage& stage : std::views::reverse(stages)) {
    const Definition& definition = stage.definitions.back();
    const std::set<size_t>& own_readers = readers[definition.array];
    const bool is_kept = kept[definition.array];
    if (own_readers.empty() && !is_kept && stage.definitions.size() == 1) continue;
    const bool is_shared = is_kept || own_readers.size() > 1;
    const bool is_saved = is_shared && !saved.empty() && saved[definition.array];
    size_t home = groups.size();
    if (is_closed(pipeline, stage, writers, target)) {
      groups.push_back({.closed = &stage});
    } else if (writers[definition.array] == 1 && !own_readers.empty() && (!is_shared || is_saved)) {
      // Groups are made in reverse, so the last of them runs first.
      const size_t first = *own_readers.rbegin();
      if (auto larger = joined(pipeline, groups[first], definition, is_saved, target)) {
        home = first;
        groups[home] = *std::move(larger);
      }
    }
    if (home == groups.size()) groups.push_back(begin_group(pipeline, definition));
    for (const Definition& reader : stage.definitions) {
      for (const Expression load : loads_of(reader)) readers[load->number].insert(home);
    }
  }
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
    if (group->closed != nullptr) {
      pipeline.stages.push_back(*group->closed);
      continue;
    }
    if (!saves_too_little(*group)) {
      pipeline.stages.push_back(to_stage(pipeline, *group));
      continue;
    }
    for (const Definition& member : group->definitions | std::views::reverse) {
      pipeline.stages.push_back({.definitions = {member}});
    }
  }
}

}  // namespace quorem::fusion
