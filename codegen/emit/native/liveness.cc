#include "codegen/emit/native/liveness.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace quorem::codegen::native {

Liveness::Liveness(const Function& function)
    : function_(function),
      extents_(function.constructs.size()),
      definitions_(function.nodes.size(), -1),
      starts_(function.nodes.size() + 1),
      weights_(function.nodes.size()) {
  using enum Node::Kind;
  struct OpenLoop {
    int begin;
    std::vector<Id> invariants;
  };
  std::vector<OpenLoop> loops;
  // For each value, where the last loop begins at whose end it is to be used.
  std::vector<int> kept_by(function.nodes.size(), -1);
  std::vector<std::pair<Id, int>> all;
  all.reserve(3 * function.list.size());
  for (int position = 0; position < std::ssize(function.list); ++position) {
    const Id id = function.list[position];
    const Node& node = function.nodes[id];
    function.for_each_use(node, [&](Id value, bool) {
      all.emplace_back(value, position);
      const auto outermost = std::ranges::find_if(
          loops, [&](const OpenLoop& loop) { return loop.begin > definitions_[value]; });
      if (outermost != loops.end() &&
          std::exchange(kept_by[value], outermost->begin) != outermost->begin) {
        outermost->invariants.push_back(value);
      }
    });
    function.for_each_definition(id, [&](Id value) { definitions_[value] = position; });
    if (node.kind == Loop || node.kind == If) extents_[node.immediate].begin = position;
    if (node.kind == Else) extents_[node.immediate].middle = position;
    if (node.kind == EndLoop || node.kind == EndIf) extents_[node.immediate].end = position;
    if (node.kind == Loop) loops.push_back({position, {}});
    if (node.kind == EndLoop) {
      for (const Id value : loops.back().invariants) all.emplace_back(value, position);
      loops.pop_back();
    }
  }
  // A counting sort by value, which keeps the positions in order.
  for (const auto& [value, position] : all) ++starts_[value];
  std::inclusive_scan(starts_.begin(), starts_.end(), starts_.begin());
  uses_.resize(all.size());
  for (auto use = all.rbegin(); use != all.rend(); ++use)
    uses_[--starts_[use->first]] = use->second;
}

Liveness::Demand Liveness::demand(const Extent& loop) {
  /// How much more often an inner loop's body is taken to run.
  constexpr float kTrips = 8;
  Demand demand;
  std::array<int, kBanks> live{};
  std::vector<std::array<int, kBanks>> dying(loop.end - loop.begin + 2);
  float frequency = 1;
  for (int position = loop.begin; position <= loop.end; ++position) {
    const Id id = function_.list[position];
    const Node& node = function_.nodes[id];
    const bool is_inside = position > loop.begin;
    function_.for_each_use(node, [&](Id value, bool folds) {
      if (!is_inside || definitions_[value] >= loop.begin) return;
      const Node& used = function_.nodes[value];
      // An immediate operand is as good as a register, and so is a constant that is only copied.
      const bool is_immediate =
          used.bank == Bank::General && std::in_range<int32_t>(used.immediate);
      if (used.kind == Node::Kind::Constant && folds &&
          (is_immediate || node.kind == Node::Kind::Loop || node.kind >= Node::Kind::Else)) {
        return;
      }
      if (weights_[value] == 0) demand.invariants.push_back(value);
      weights_[value] += folds ? frequency : 3 * frequency;
    });
    if (is_inside && node.kind == Node::Kind::Loop) {
      frequency *= kTrips;
      demand.is_innermost = false;
    }
    if (node.kind == Node::Kind::EndLoop) frequency /= kTrips;
    if (position == loop.end) break;
    for (int bank = 0; bank < kBanks; ++bank)
      live.at(bank) -= dying[position - loop.begin].at(bank);
    function_.for_each_definition(id, [&](Id value) {
      const auto bank = static_cast<size_t>(function_.nodes[value].bank);
      demand.pressure.at(bank) = std::max(demand.pressure.at(bank), ++live.at(bank));
      ++dying[std::max(last_use(value), position + 1) - loop.begin].at(bank);
    });
  }
  std::ranges::stable_sort(demand.invariants, std::greater(),
                           [&](Id value) { return weights_[value]; });
  for (const Id value : demand.invariants) weights_[value] = 0;
  return demand;
}

}  // namespace quorem::codegen::native
