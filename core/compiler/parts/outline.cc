#include "core/compiler/parts/outline.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <span>

#include "codegen/ir/stage/analysis.h"
#include "core/compiler/fusion/cost_analysis.h"

namespace quorem::planning {
namespace {

using fusion::is;
using graph::Program;
using graph::Step;

/// A path of this many members with no reduction is a long chain. No model has one.
constexpr int kLongChain = 1024;
/// An assignment is a kernel by itself, so it counts for this many.
constexpr int kUpdateWeight = 8;
/// A program this deep is an unrolled loop, whatever it is made of.
constexpr int kUnrolledDepth = 8192;
/// Below this many elements an operation, fusion saves less time than compiling it takes.
constexpr double kFewElements = 1 << 13;
/// How many steps a part may recompute for one operand; more for a broadcast or a reduction's
/// terms.
constexpr int kMostRepeated = 32;
constexpr int kMostRepeatedIfLarge = 96;

/// For each step, whether it serves only as the terms of one reduction.
std::vector<bool> find_terms(const Program& program) {
  std::vector<int> users(program.steps.size());
  for (const Step& step : program.steps) {
    for (const int operand : step.operands) ++users[operand];
  }
  std::vector<bool> terms(program.steps.size());
  for (size_t number = program.steps.size(); number-- > 0;) {
    const Step& step = program.steps[number];
    if (is<graph::Reduce>(step) || (terms[number] && is<graph::Move>(step))) {
      terms[step.operands[0]] = users[step.operands[0]] == 1;
    }
  }
  return terms;
}

std::vector<bool> find_members(const Program& program) {
  const std::vector<bool> terms = find_terms(program);
  std::vector<bool> members(program.steps.size());
  for (const int output : program.outputs) members[output] = true;
  // For each step: whether it is larger than its sources, and how many steps recomputing it takes.
  std::vector<bool> spread(program.steps.size());
  std::vector<int> repeated(program.steps.size());
  const auto is_spread = [&](int operand) -> bool { return spread[operand]; };
  for (size_t number = 0; number < program.steps.size(); ++number) {
    const Step& step = program.steps[number];
    if (is<graph::Input>(step)) members[number] = false;
    if (is<graph::Input>(step) || members[number]) continue;
    int size = 1;
    for (const int operand : step.operands) size = std::min(size + repeated[operand], kLongChain);
    bool grows = false;
    int limit = 0;
    if (step.operands.empty() || is<graph::Decode>(step)) {
      limit = size;
    } else if (is<graph::Move>(step)) {
      grows = is_spread(step.operands[0]) ||
              codegen::largest_count(step.shape) >
                  codegen::largest_count(program.steps[step.operands[0]].shape);
      limit = grows || terms[number] ? kMostRepeatedIfLarge : kMostRepeated;
    } else if (is<graph::Elementwise>(step)) {
      grows = std::ranges::all_of(step.operands, is_spread);
      if (grows) limit = kMostRepeated;
      if (terms[number]) limit = kMostRepeatedIfLarge;
    }
    members[number] = size > limit;
    spread[number] = grows && !members[number];
    repeated[number] = members[number] ? 0 : size;
  }
  return members;
}

/// What a step adds to a chain's length. Zero for one that ends a chain.
int weight_in_chain(const Step& step) {
  if (is<graph::Update>(step)) return kUpdateWeight;
  return is<graph::Elementwise>(step) || is<graph::Move>(step) || is<graph::Concat>(step) ? 1 : 0;
}

bool is_unrolled_loop(const Program& program, int depth) {
  if (depth < kLongChain) return false;
  double operations = 0;
  double elements = 0;
  for (const Step& step : program.steps) {
    if (is<graph::Input>(step) || is<graph::Move>(step) || step.operands.empty()) continue;
    ++operations;
    elements += codegen::largest_count(program.steps[step.operands.back()].shape);
  }
  return depth >= kUnrolledDepth || elements <= operations * kFewElements;
}

/// Walks depth first, and the deepest operand first: otherwise all the terms of a long sum might be
/// computed, and kept, before its first addition.
class Outliner {
 public:
  explicit Outliner(const Program& program)
      : program_(program), is_member_(find_members(program)), depths_(program.steps.size()) {
    for (size_t number = 0; number < depths_.size(); ++number) {
      int depth = 0;
      for (const int operand : program.steps[number].operands) {
        depth = std::max(depth, depths_[operand]);
      }
      const int own = std::max(weight_in_chain(program.steps[number]), 1);
      depths_[number] = depth + (is_member_[number] ? own : 0);
    }
    outline_.places.assign(depths_.size(), -1);
  }

  Outline run() && {
    std::vector<bool> seen(depths_.size());
    enqueue(program_.outputs);
    while (!pending_.empty()) {
      const auto [step, first] = pending_.back();
      if (first >= 0 || seen[step]) {
        pending_.pop_back();
        if (first >= 0 && is_member_[step]) place(step, first);
        continue;
      }
      seen[step] = true;
      pending_.back().first = count();
      if (!is<graph::Input>(program_.steps[step])) enqueue(program_.steps[step].operands);
    }
    if (is_unrolled_loop(program_, std::ranges::max(depths_))) outline_.chains = {{0, count()}};
    find_last_uses();
    return std::move(outline_);
  }

 private:
  struct Visit {
    int step = 0;
    /// Once the step is entered, the place of the first member visited under it.
    int first = -1;
  };

  int count() const { return static_cast<int>(outline_.members.size()); }

  void enqueue(std::span<const int> steps) {
    const auto before = std::ssize(pending_);
    for (const int step : std::views::reverse(steps)) pending_.push_back({.step = step});
    std::ranges::stable_sort(pending_.begin() + before, pending_.end(), {},
                             [&](const Visit& visit) { return depths_[visit.step]; });
  }

  void place(int step, int first) {
    outline_.places[step] = count();
    outline_.members.push_back(step);
    const int weight = weight_in_chain(program_.steps[step]);
    lengths_.push_back(lengths_.back() + weight);
    if (weight == 0) unbroken_since_ = count();
    Stretch chain{std::max(first, unbroken_since_), count()};
    if (lengths_[chain.end] - lengths_[chain.begin] < kLongChain) return;
    std::vector<Stretch>& chains = outline_.chains;
    while (!chains.empty() && chains.back().begin >= chain.begin) chains.pop_back();
    chains.push_back(chain);
  }

  void find_last_uses() {
    std::vector<int>& last_uses = outline_.last_uses;
    last_uses.assign(depths_.size(), -1);
    for (const int output : program_.outputs) last_uses[output] = std::numeric_limits<int>::max();
    for (size_t number = depths_.size(); number-- > 0;) {
      if (is<graph::Input>(program_.steps[number])) continue;
      const int use = is_member_[number] ? outline_.places[number] : last_uses[number];
      for (const int operand : program_.steps[number].operands) {
        last_uses[operand] = std::max(last_uses[operand], use);
      }
    }
  }

  const Program& program_;
  std::vector<bool> is_member_;
  /// The greatest weight of members on any path to each step.
  std::vector<int> depths_;
  std::vector<Visit> pending_;
  /// The total weight of the members before each place.
  std::vector<int> lengths_ = {0};
  int unbroken_since_ = 0;
  Outline outline_;
};

}  // namespace

Outline outline_of(const Program& program) {
  return std::ssize(program.steps) < kLongChain / kUpdateWeight ? Outline()
                                                                : Outliner(program).run();
}

}  // namespace quorem::planning
