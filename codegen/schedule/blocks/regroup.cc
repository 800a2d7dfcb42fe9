#include "codegen/schedule/blocks/regroup.h"

#include <algorithm>
#include <set>
#include <utility>

namespace quorem::codegen {

namespace {

std::vector<int> sources_of(const Picks& picks) {
  std::set<int> found;
  for (const Pick& pick : picks) {
    if (pick.source >= 0) found.insert(pick.source);
  }
  return {found.begin(), found.end()};
}

Value shuffle_two(Builder& builder, const Values& sources, const Picks& picks) {
  const std::vector<int> used = sources_of(picks);
  if (used.empty()) return sources.front();
  const int width = static_cast<int>(picks.size());
  std::vector<int> lanes;
  bool unmoved = true;
  for (const Pick& pick : picks) {
    const int lane = pick.source < 0 ? -1 : pick.lane + (pick.source == used.front() ? 0 : width);
    unmoved = unmoved && (lane < 0 || std::cmp_equal(lane, lanes.size()));
    lanes.push_back(lane);
  }
  if (unmoved) return sources[used.front()];
  return builder.shuffle(sources[used.front()], sources[used.back()], std::move(lanes));
}

/// Packs what each of `wanted` takes from the sources `first` to `last` into as few intermediate
/// vectors as will do, adds those to `sources`, and points `routes` at them.
void gather_half(Builder& builder, Values& sources, const std::vector<Picks>& wanted, int first,
                 int last, std::vector<Picks>& routes) {
  const size_t width = wanted.front().size();
  const int start = static_cast<int>(sources.size());
  std::vector<Picks> packed;
  for (size_t number = 0; number < wanted.size(); ++number) {
    const auto inside = [&](const Pick& pick) {
      return pick.source >= first && pick.source <= last;
    };
    Picks part;
    std::ranges::copy_if(wanted[number], std::back_inserter(part), inside);
    if (sources_of(part).size() <= 1) continue;
    if (packed.empty() || packed.back().size() + part.size() > width) packed.emplace_back();
    for (size_t lane = 0; lane < width; ++lane) {
      if (!inside(wanted[number][lane])) continue;
      routes[number][lane] = {start + static_cast<int>(packed.size()) - 1,
                              static_cast<int>(packed.back().size())};
      packed.back().push_back(wanted[number][lane]);
    }
  }
  for (Picks& picks : packed) picks.resize(width);
  const Values intermediates = regroup(builder, sources, packed);
  sources.insert(sources.end(), intermediates.begin(), intermediates.end());
}

}  // namespace

Values regroup(Builder& builder, const Values& sources, const std::vector<Picks>& wanted) {
  Values results(wanted.size());
  for (size_t number = 0; number < wanted.size(); ++number) {
    if (results[number].id >= 0) continue;
    const std::vector<int> used = sources_of(wanted[number]);
    if (used.size() <= 2) {
      results[number] = shuffle_two(builder, sources, wanted[number]);
      continue;
    }
    // Results that draw on the same sources share their intermediates.
    std::vector<size_t> members;
    std::vector<Picks> family;
    for (size_t other = number; other < wanted.size(); ++other) {
      if (sources_of(wanted[other]) != used) continue;
      members.push_back(other);
      family.push_back(wanted[other]);
    }
    Values extended = sources;
    std::vector<Picks> routes = family;
    const int middle = used[(used.size() - 1) / 2];
    gather_half(builder, extended, family, used.front(), middle, routes);
    gather_half(builder, extended, family, middle + 1, used.back(), routes);
    for (size_t member = 0; member < members.size(); ++member) {
      results[members[member]] = shuffle_two(builder, extended, routes[member]);
    }
  }
  return results;
}

}  // namespace quorem::codegen
