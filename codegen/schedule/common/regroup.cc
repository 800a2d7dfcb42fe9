#include "codegen/schedule/common/regroup.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace quorem::codegen {

namespace {

using SourceNumbers = absl::InlinedVector<int, 16>;

/// In ascending order.
SourceNumbers sources_of(const LaneSources& picks) {
  SourceNumbers found;
  for (const LaneSource& pick : picks) {
    if (pick.source >= 0 && std::ranges::find(found, pick.source) == found.end())
      found.push_back(pick.source);
  }
  std::ranges::sort(found);
  return found;
}

/// One shuffle of at most two sources. A pattern narrower than the sources is repeated across them.
Value shuffle_two(Builder& builder, const Values& sources, const LaneSources& picks) {
  const SourceNumbers used = sources_of(picks);
  if (used.empty()) return sources.front();
  const int width = sources.front().type.lanes;
  std::vector<int> lanes;
  lanes.reserve(width);
  bool unmoved = true;
  for (int part = 0; part < width; part += static_cast<int>(picks.size())) {
    for (const LaneSource& pick : picks) {
      const int start = part + (pick.source == used.front() ? 0 : width);
      const int lane = pick.source < 0 ? -1 : start + pick.lane;
      unmoved = unmoved && (lane < 0 || std::cmp_equal(lane, lanes.size()));
      lanes.push_back(lane);
    }
  }
  if (unmoved) return sources[used.front()];
  return builder.shuffle(sources[used.front()], sources[used.back()], std::move(lanes));
}

Values by_pairs(Builder& builder, const Values& sources, const std::vector<LaneSources>& wanted);

/// Packs what each of `wanted` takes from the sources `first` to `last` into as few intermediate
/// vectors as will do, adds those to `sources`, and points `routes` at them.
void gather_half(Builder& builder, Values& sources, const std::vector<LaneSources>& wanted,
                 int first, int last, std::vector<LaneSources>& routes) {
  const size_t width = wanted.front().size();
  const int start = static_cast<int>(sources.size());
  std::vector<LaneSources> packed;
  for (size_t number = 0; number < wanted.size(); ++number) {
    const auto inside = [&](const LaneSource& pick) {
      return pick.source >= first && pick.source <= last;
    };
    LaneSources part;
    part.reserve(width);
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
  for (LaneSources& picks : packed) picks.resize(width);
  const Values intermediates = by_pairs(builder, sources, packed);
  sources.insert(sources.end(), intermediates.begin(), intermediates.end());
}

Values by_pairs(Builder& builder, const Values& sources, const std::vector<LaneSources>& wanted) {
  Values results(wanted.size());
  for (size_t number = 0; number < wanted.size(); ++number) {
    if (results[number].id >= 0) continue;
    const SourceNumbers used = sources_of(wanted[number]);
    if (used.size() <= 2) {
      results[number] = shuffle_two(builder, sources, wanted[number]);
      continue;
    }
    // Results that draw on the same sources share their intermediates.
    std::vector<size_t> members;
    std::vector<LaneSources> family;
    for (size_t other = number; other < wanted.size(); ++other) {
      if (sources_of(wanted[other]) != used) continue;
      members.push_back(other);
      family.push_back(wanted[other]);
    }
    Values extended = sources;
    std::vector<LaneSources> routes = family;
    const int middle = used[(used.size() - 1) / 2];
    gather_half(builder, extended, family, used.front(), middle, routes);
    gather_half(builder, extended, family, middle + 1, used.back(), routes);
    for (size_t member = 0; member < members.size(); ++member) {
      results[members[member]] = shuffle_two(builder, extended, routes[member]);
    }
  }
  return results;
}

/// The vector whose halves are `low` and `high`, each a source and which half of it.
Value join_halves(Builder& builder, const Values& sources, const LaneSource& low,
                  const LaneSource& high) {
  const int half = sources.front().type.lanes / 2;
  LaneSources picks;
  picks.reserve(sources.front().type.lanes);
  for (const LaneSource& part : {low, high}) {
    for (int lane = 0; lane < half; ++lane) picks.push_back({part.source, part.lane * half + lane});
  }
  return shuffle_two(builder, sources, picks);
}

template <typename Item>
int place_of(std::vector<Item>& items, const Item& item) {
  const auto place = std::ranges::find(items, item) - items.begin();
  if (place == std::ssize(items)) items.push_back(item);
  return static_cast<int>(place);
}

/// For targets whose shuffles are cheap only within halves, as AVX2's are: shuffles within halves,
/// and then moves whole halves. This suits transposes and interleaves, where no half of a result
/// draws on both halves of the sources.
std::optional<Values> halves_last(Builder& builder, const Values& sources,
                                  const std::vector<LaneSources>& wanted) {
  const int half = sources.front().type.lanes / 2;
  std::vector<LaneSources> narrow;
  LaneSources halves;
  for (const LaneSources& picks : wanted) {
    for (const int start : {0, half}) {
      LaneSources within(picks.begin() + start, picks.begin() + start + half);
      std::optional<int> side;
      for (LaneSource& pick : within) {
        if (pick.source < 0) continue;
        if (side.value_or(pick.lane / half) != pick.lane / half) return std::nullopt;
        side = pick.lane / half;
        pick.lane %= half;
      }
      halves.push_back(side ? LaneSource{place_of(narrow, within), *side} : LaneSource());
    }
  }
  const Values shuffled = by_pairs(builder, sources, narrow);
  Values results;
  for (size_t number = 0; number < halves.size(); number += 2) {
    results.push_back(join_halves(builder, shuffled, halves[number], halves[number + 1]));
  }
  return results;
}

/// Moves whole halves first, for results whose halves follow one pattern, as a deinterleave's do.
std::optional<Values> halves_first(Builder& builder, const Values& sources,
                                   const std::vector<LaneSources>& wanted) {
  const int half = sources.front().type.lanes / 2;
  std::vector<std::pair<LaneSource, LaneSource>> pairs;
  std::vector<LaneSources> narrow;
  for (const LaneSources& picks : wanted) {
    LaneSources& within = narrow.emplace_back();
    for (int lane = 0; lane < half; ++lane) {
      const LaneSource low = picks[lane];
      const LaneSource high = picks[half + lane];
      if (low.source < 0 || high.source < 0 || low.lane % half != high.lane % half) {
        return std::nullopt;
      }
      const std::pair pair(LaneSource{low.source, low.lane / half},
                           LaneSource{high.source, high.lane / half});
      within.push_back({place_of(pairs, pair), low.lane % half});
    }
  }
  Values joined;
  for (const auto& [low, high] : pairs) joined.push_back(join_halves(builder, sources, low, high));
  return by_pairs(builder, joined, narrow);
}

}  // namespace

Values regroup(Builder& builder, const Values& sources, const std::vector<LaneSources>& wanted) {
  const Type type = sources.front().type;
  const auto mixes_many = [](const LaneSources& picks) { return sources_of(picks).size() > 2; };
  if (type.lanes * itemsize(type.dtype) == 2 * builder.target().shuffle_bytes &&
      std::ranges::any_of(wanted, mixes_many)) {
    if (auto results = halves_last(builder, sources, wanted)) return *std::move(results);
    if (auto results = halves_first(builder, sources, wanted)) return *std::move(results);
  }
  return by_pairs(builder, sources, wanted);
}

}  // namespace quorem::codegen
