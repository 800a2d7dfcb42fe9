#include "core/compiler/parts/cuts.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "codegen/ir/stage/analysis.h"

namespace quorem::planning {
namespace {

using graph::Program;

// Costs are in the time that one instruction takes to compile.
constexpr double kCostOfKernel = 64;
constexpr double kCostOfStart = 8;
/// The extra compile time that longer parts may take, since they run faster than single operations.
constexpr double kAllowance = 4096;
/// Storing and loading this many elements costs one unit.
constexpr double kElementsOfTraffic = 1 << 20;

/// The most members in a part, in the order that they are tried.
constexpr int kPartLengths[] = {256, 16};
/// The window of the rolling hash, in members.
constexpr int kMarkedMembers = 8;

double compiling_cost(const Program& program) {
  double total = (kCostOfKernel * static_cast<double>(program.outputs.size())) +
                 (kCostOfStart * static_cast<double>(program.sizes.size()));
  for (const graph::Step& step : program.steps) {
    if (const auto* elementwise = std::get_if<graph::Elementwise>(&step.primitive)) {
      total += 1 + cost(elementwise->operation, program.steps[step.operands.back()].dtype);
    } else if (!step.operands.empty() && !std::holds_alternative<graph::Move>(step.primitive)) {
      total += kCostOfKernel;
    }
  }
  return total;
}

/// A partition into parts, and the cost of compiling each distinct program among them once.
struct Cutting {
  void add(Part part) {
    if (kinds.insert(part.program.get()).second) cost += compiling_cost(*part.program);
    parts.push_back(std::move(part));
  }

  std::vector<Part> parts;
  absl::flat_hash_set<const Program*> kinds;
  double cost = 0;
};

/// A rolling hash over the programs of single operations: one mark for each.
std::vector<uint64_t> marks_of(const std::vector<Part>& singles) {
  absl::flat_hash_map<const Program*, uint64_t> kinds;
  std::vector<uint64_t> marks;
  marks.reserve(singles.size());
  uint64_t mark = 0;
  for (const Part& single : singles) {
    const uint64_t kind = kinds.try_emplace(single.program.get(), kinds.size() + 1).first->second;
    mark = (mark << (64 / kMarkedMembers)) + (kind * 0x9e3779b97f4a7c15);
    marks.push_back(mark);
  }
  return marks;
}

/// Content-defined chunking: each part ends at the least mark in its later half. A periodic chain
/// is thus cut at the same places in every period, whatever the period's length. Nothing if the
/// parts cost more than `budget`.
std::optional<Cutting> cut_at_marks(PartMaker& maker, Stretch chain,
                                    const std::vector<uint64_t>& marks, int length, double budget) {
  Cutting cutting;
  const int count = chain.end - chain.begin;
  for (int begin = 0, end = 0; begin < count; begin = end) {
    end = std::min(begin + length, count);
    if (end < count) {
      const auto last = std::make_reverse_iterator(marks.begin() + end);
      end = static_cast<int>(std::min_element(last, last + (length / 2)).base() - marks.begin());
    }
    cutting.add(maker.make({chain.begin + begin, chain.begin + end}, true));
    if (cutting.cost > budget) return std::nullopt;
  }
  return cutting;
}

std::vector<Part> cut_chain(const Program& program, const Outline& outline, PartMaker& maker,
                            Stretch chain) {
  Cutting singles;
  double elements = 0;
  for (int place = chain.begin; place < chain.end; ++place) {
    singles.add(maker.make({place, place + 1}, true));
    elements += codegen::largest_count(program.steps[outline.members[place]].shape);
  }
  const std::vector<uint64_t> marks = marks_of(singles.parts);
  const double share = (chain.end - chain.begin) / static_cast<double>(outline.members.size());
  const double budget = singles.cost + (share * kAllowance) + (elements / kElementsOfTraffic);
  for (const int length : kPartLengths) {
    if (auto cutting = cut_at_marks(maker, chain, marks, length, budget)) {
      return std::move(cutting->parts);
    }
  }
  return std::move(singles.parts);
}

}  // namespace

std::vector<Part> cut_into_parts(const Program& program) {
  const Outline outline = outline_of(program);
  if (outline.chains.empty()) return {};
  PartMaker maker(program, outline);
  std::vector<Part> parts;
  int done = 0;
  const auto add_whole = [&](int end) {
    if (done < end) parts.push_back(maker.make({done, end}, false));
  };
  for (const Stretch chain : outline.chains) {
    add_whole(chain.begin);
    std::ranges::move(cut_chain(program, outline, maker, chain), std::back_inserter(parts));
    done = chain.end;
  }
  add_whole(static_cast<int>(outline.members.size()));
  return parts;
}

}  // namespace quorem::planning
