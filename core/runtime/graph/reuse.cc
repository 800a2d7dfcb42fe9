#include "core/runtime/graph/reuse.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/ir/sizes.h"
#include "core/runtime/graph/lineage.h"

namespace quorem::graph {
namespace {

/// A value of up to this many bytes is stored whatever the size of the inputs.
constexpr double kSmall = 1 << 22;
/// A value of up to this many bytes may be a freshly initialised weight, which has no input to
/// compare its size with.
constexpr double kLargestWeight = 1 << 28;
/// The cost of one computing step, counted in views, which are free to run but lengthen planning.
constexpr int kOneStep = 8;
/// A chain that has been extended after so many reads is taken for a loop. Its state is then stored
/// if it is no larger than an input, or after more of them, whatever its size.
constexpr int kLikelyLoop = 2;
constexpr int kCertainLoop = 6;
/// A chain that holds little memory stays pending until it spans this many reads.
constexpr int kLongestChain = 512;

template <class... Kinds>
bool is_one_of(const Node& node) {
  return (std::holds_alternative<Kinds>(node.primitive()) || ...);
}

/// Whether a plan would give the node a buffer anyway.
bool is_never_fused(const Node& node) {
  return is_one_of<Scan, Argsort, Sort, Scatter, Update, Contiguous, Result>(node);
}

/// Whether it is a view or a Decode larger than its operand, which is then the one to store.
bool enlarges_operand(const Node& node) {
  return is_one_of<Move, Decode>(node) && bytes_of(node) > bytes_of(*node.operands().front());
}

double largest_input(std::span<const NodePointer* const> order) {
  double largest = 0;
  for (const NodePointer* node : order) {
    if ((*node)->is_realized()) largest = std::max(largest, bytes_of(**node));
  }
  return largest;
}

class StoreChooser {
 public:
  explicit StoreChooser(std::span<const NodePointer> outputs)
      : order_(post_order(outputs)), largest_input_(largest_input(order_)) {
    facts_.reserve(order_.size());
    for (const NodePointer* node : order_) {
      of(*node).is_stored = (*node)->operands().empty() || is_empty((*node)->shape());
      for (const NodePointer& operand : (*node)->operands()) ++of(operand).references;
    }
    for (const NodePointer& output : outputs) of(output).is_stored = true;
  }

  std::vector<NodePointer> run() && {
    find_named();
    for (const NodePointer* node : order_) choose_named(*node);
    for (auto node = order_.rbegin(); node != order_.rend(); ++node) choose_costly(**node);
    return std::move(chosen_);
  }

 private:
  struct Facts {
    int64_t references = 0;
    /// A variable or another graph holds it.
    bool is_named = false;
    /// A later read may compute it again.
    bool is_needed_later = false;
    /// It will have a buffer after this read, or needs none.
    bool is_stored = false;
    /// The length of the longest chain behind it that earlier reads computed, up to kOneStep.
    int redone = 0;
    /// How often that chain was extended after a read.
    int turns = 0;
  };

  Facts& of(const NodePointer& node) { return facts_[node.get()]; }

  static bool was_computed(const Node& node) {
    return node.first_read() != 0 && node.first_read() != current_read();
  }

  void store(const NodePointer& node) {
    of(node).is_stored = true;
    chosen_.push_back(node);
  }

  void find_named() {
    for (auto place = order_.rbegin(); place != order_.rend(); ++place) {
      const NodePointer& node = **place;
      Facts& facts = of(node);
      if (facts.is_stored) continue;
      facts.is_named = facts.is_named || node.use_count() > facts.references;
      if (facts.is_named && enlarges_operand(*node)) of(node->operands().front()).is_named = true;
    }
  }

  void choose_named(const NodePointer& node) {
    Facts& facts = of(node);
    if (facts.is_stored || is_filled(*node)) return;
    for (const NodePointer& operand : node->operands()) {
      const Facts& before = of(operand);
      if (before.is_stored) continue;
      facts.redone = std::max(facts.redone, before.redone);
      const bool extends = before.redone >= kOneStep && operand->first_read() != node->first_read();
      facts.turns = std::max(facts.turns, before.turns + (extends ? 1 : 0));
    }
    if (was_computed(*node)) {
      const int cost = is_one_of<Move, Decode>(*node) ? 1 : kOneStep;
      facts.redone = std::min(facts.redone + cost, kOneStep);
    }
    if (!facts.is_named || facts.redone < kOneStep || enlarges_operand(*node)) return;
    const double bytes = bytes_of(*node);
    if (bytes <= kSmall || (bytes <= largest_input_ && facts.turns >= kLikelyLoop) ||
        facts.turns >= kCertainLoop) {
      store(node);
    }
  }

  /// Behind a large value that stays pending, stores what each read of a part of it would compute
  /// whole: a sort, or the mean that is subtracted from every row.
  void choose_costly(const NodePointer& node) {
    const Facts& facts = of(node);
    if (facts.is_stored || !(facts.is_named || facts.is_needed_later)) return;
    const bool is_short_reduction =
        is_one_of<Reduce>(*node) && bytes_of(*node) <= std::max(kSmall, largest_input_ / 4);
    if (was_computed(*node) && (is_never_fused(*node) || is_short_reduction)) return store(node);
    for (const NodePointer& operand : node->operands()) of(operand).is_needed_later = true;
  }

  std::vector<const NodePointer*> order_;
  double largest_input_;
  absl::flat_hash_map<const Node*, Facts> facts_;
  std::vector<NodePointer> chosen_;
};

}  // namespace

std::vector<NodePointer> worth_storing(std::span<const NodePointer> outputs) {
  return StoreChooser(outputs).run();
}

std::vector<NodePointer> other_results(std::span<const NodePointer> outputs) {
  const std::vector<const NodePointer*> order = post_order(outputs);
  absl::flat_hash_map<std::pair<const Node*, size_t>, int64_t> references;
  const auto count = [&](const NodePointer& node) {
    if (node->is_realized() || !is_one_of<Result>(*node)) return;
    ++references[{node->operands().front().get(), std::get<Result>(node->primitive()).number}];
  };
  std::ranges::for_each(outputs, count);
  for (const NodePointer* node : order) std::ranges::for_each((*node)->operands(), count);
  std::vector<NodePointer> others;
  for (const NodePointer* node : order) {
    if (!is_one_of<Control>(**node) || (*node)->notes() == nullptr) continue;
    const std::vector<std::weak_ptr<Node>>& results = (*node)->notes()->results;
    for (size_t k = 0; k < results.size(); ++k) {
      if (results[k].use_count() <= references[{node->get(), k}]) continue;
      if (NodePointer result = results[k].lock()) others.push_back(std::move(result));
    }
  }
  return others;
}

bool is_overdue(const NodePointer& node) {
  const std::vector<const NodePointer*> order = post_order({&node, 1});
  absl::flat_hash_set<uint64_t> reads;
  double held = 0;
  for (const NodePointer* each : order) {
    if ((*each)->is_realized()) {
      held += bytes_of(**each);
    } else {
      reads.insert((*each)->made_after());
    }
  }
  node->set_reads_spanned(0);
  const double usual = std::max(kSmall, largest_input(order));
  const bool is_heavy = 2 * std::ssize(reads) >= kReadsBetweenChecks && held > 4 * usual;
  return (is_heavy || std::ssize(reads) >= kLongestChain) && bytes_of(*node) <= usual;
}

bool is_cheaper_pending(const NodePointer& node) {
  if (storage(node)->is_realized() || node->is_volatile()) return false;
  const NodePointer* source = &node;
  while (!(*source)->is_realized() && is_one_of<Move>(**source)) {
    source = &(*source)->operands().front();
  }
  const double bytes = bytes_of(*storage(node));
  if ((*source)->format() && source != &node) return true;
  if ((*source)->is_realized()) return bytes > kSmall;
  return bytes > std::max(kLargestWeight, largest_input(post_order({&node, 1})));
}

}  // namespace quorem::graph
