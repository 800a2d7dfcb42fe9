#include "core/fusion/grouping.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "codegen/schedule/group.h"
#include "codegen/stage/analysis.h"
#include "codegen/stage/loops.h"

namespace quorem::fusion {

namespace {

using codegen::Definition;
using codegen::Expression;
using codegen::Index;
using codegen::Node;
using codegen::Pipeline;
using codegen::Stage;

constexpr size_t kMostDefinitions = 12;

/// A stage that is being put together. Its definitions still have their own loops and whole arrays.
struct Group {
  /// The last to run is the first here.
  std::vector<Definition> definitions;
  /// For each shared loop of the first definition, the loop that stands for it in each.
  std::vector<std::vector<Index>> shared;
};

/// The loop of `producer` along the axis that every load reads at the shared loop, if there is one.
std::optional<Index> matching_loop(const Group& group, const std::vector<Index>& aliases,
                                   const Definition& producer) {
  std::vector<Index> candidates = producer.coordinates;
  for (size_t member = 0; member < group.definitions.size(); ++member) {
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

template <class Element>
std::vector<Element> without(const std::vector<Element>& elements, const std::set<size_t>& axes) {
  std::vector<Element> kept;
  for (size_t axis = 0; axis < elements.size(); ++axis) {
    if (!axes.contains(axis)) kept.push_back(elements[axis]);
  }
  return kept;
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
    definition.value = pipeline.pool.rewrite(definition.value, [&](Node& node) {
      const auto found = scratch.find(node.number);
      if (node.kind != Node::Kind::Load || found == scratch.end()) return;
      node.number = found->second.first;
      node.indices = without(node.indices, found->second.second);
    });
    if (member > 0) {
      const codegen::Array whole = pipeline.arrays[definition.array];
      const int array = pipeline.add_array(whole.dtype, without(whole.shape, dropped));
      scratch[std::exchange(definition.array, array)] = {array, dropped};
      definition.coordinates = without(definition.coordinates, dropped);
    }
    stage.definitions.push_back(std::move(definition));
  }
  return stage;
}

Group begin_group(Pipeline& pipeline, const Definition& definition) {
  if (definition.value->is_ordered()) return {.definitions = {definition}};
  Group group{.definitions = {split_loops(pipeline, definition, {})}};
  for (const Index& loop : group.definitions[0].loops) group.shared.push_back({loop});
  return group;
}

/// Whether the newest member is too small to be worth the shared loops that it takes away. The
/// first may take the inner ones, which only says what a row is.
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

/// Whether the newest member is a batch of contractions that outweighs the rest, and that would
/// have its whole batch in each row. It does better at the head of a group of its own.
bool loses_batch(const Group& group) {
  const Definition& newest = group.definitions.back();
  const std::optional<codegen::Factors> factors = factors_of(newest);
  if (!factors || 32 * work(group.definitions[0]) > work(newest)) return false;
  return std::ranges::any_of(newest.loops, [&](const Index& loop) {
    const auto is_alias = [&](const std::vector<Index>& aliases) { return aliases.back() == loop; };
    return factors->left->depends_on(loop) && factors->right->depends_on(loop) &&
           std::ranges::none_of(group.shared, is_alias);
  });
}

std::optional<Group> joined(Pipeline& pipeline, const Group& group, const Definition& producer,
                            const codegen::Target& target) {
  if (group.definitions.size() == kMostDefinitions) return std::nullopt;
  if (producer.value->is_ordered() || group.definitions[0].value->is_ordered()) return std::nullopt;
  Group larger{.definitions = group.definitions};
  larger.definitions.push_back(producer);
  for (std::vector<Index> aliases : group.shared) {
    if (const std::optional<Index> loop = matching_loop(group, aliases, producer)) {
      aliases.push_back(*loop);
      larger.shared.push_back(std::move(aliases));
    }
  }
  if (costs_rows(group, larger, target) || loses_batch(larger)) return std::nullopt;
  const size_t arrays = pipeline.arrays.size();
  const bool good = is_good_group(pipeline, to_stage(pipeline, larger), target);
  pipeline.arrays.resize(arrays);
  return good ? std::optional(std::move(larger)) : std::nullopt;
}

/// Whether a contraction would be cut into rows only to keep a few values in scratch. That cannot
/// be told as they join, since one of them may be what lets a large array join too.
bool saves_too_little(const Group& group) {
  double saved = 0;
  for (const Definition& producer : group.definitions | std::views::drop(1)) {
    saved += codegen::iterations(producer.loops);
  }
  const Definition& last = group.definitions[0];
  return 8 * saved < codegen::iterations(last.loops) && factors_of(last).has_value();
}

}  // namespace

void group_stages(Pipeline& pipeline, const std::vector<bool>& kept,
                  const codegen::Target& target) {
  std::vector<int> writers(pipeline.arrays.size());
  for (const Stage& stage : pipeline.stages) ++writers[stage.definitions[0].array];
  std::vector<std::set<size_t>> readers(pipeline.arrays.size());
  std::vector<Group> groups;
  for (auto stage = pipeline.stages.rbegin(); stage != pipeline.stages.rend(); ++stage) {
    const Definition& definition = stage->definitions[0];
    const std::set<size_t>& own_readers = readers[definition.array];
    if (own_readers.empty() && !kept[definition.array]) continue;
    size_t home = groups.size();
    if (!kept[definition.array] && writers[definition.array] == 1 && own_readers.size() == 1) {
      if (auto larger = joined(pipeline, groups[*own_readers.begin()], definition, target)) {
        home = *own_readers.begin();
        groups[home] = *std::move(larger);
      }
    }
    if (home == groups.size()) groups.push_back(begin_group(pipeline, definition));
    for (const Expression load : loads_of(groups[home].definitions.back())) {
      readers[load->number].insert(home);
    }
  }
  pipeline.stages.clear();
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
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
