#include "core/runtime/graph/flatten.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>

#include <algorithm>
#include <set>
#include <utility>

#include "core/ir/provenance.h"
#include "core/ir/sizes.h"
#include "core/runtime/graph/lineage.h"
#include "core/runtime/graph/recomputation.h"
#include "core/runtime/graph/view_writes.h"

namespace quorem::graph {
namespace {

/// The index expressions in a primitive that may hold Dims which appear in no shape.
std::vector<Index> offsets(const Primitive& primitive) {
  if (const auto* iota = std::get_if<Iota>(&primitive)) return {iota->start};
  if (const auto* update = std::get_if<Update>(&primitive)) return update->starts;
  std::vector<Index> starts;
  if (const auto* control = std::get_if<Control>(&primitive)) {
    starts = {control->length};
    for (const auto& body : control->bodies) {
      starts.insert(starts.end(), body->sizes.begin(), body->sizes.end());
    }
  }
  if (const auto* move = std::get_if<Move>(&primitive)) {
    if (const auto* shrink = std::get_if<symbolic::Shrink>(&move->movement)) {
      for (const auto& range : shrink->ranges) starts.push_back(range.first);
    } else if (const auto* pad = std::get_if<symbolic::Pad>(&move->movement)) {
      for (const auto& width : pad->widths) starts.push_back(width.first);
    } else if (const auto* reindex = std::get_if<symbolic::Reindex>(&move->movement)) {
      const auto& [element, valid] = reindex->source;
      for (const std::span<const Index> indices : {std::span(element), valid.conditions()}) {
        for (const Index& index : indices) {
          for (const Index& variable : symbolic::variables(index)) {
            if (std::ranges::count(reindex->coordinates, variable) == 0) starts.push_back(variable);
          }
        }
      }
    }
  }
  return starts;
}

/// Whether computing a pending node checks indices. A Result computes its loop or branch.
bool checks_indices(const Node& node) {
  const bool is_result = std::holds_alternative<Result>(node.primitive());
  return is_result ? may_fail(node.operands().front()->primitive())
                   : checked_axis(node.primitive()).has_value();
}

class Flattener {
 public:
  /// `epoch` is that of a body, or 0.
  Flattener(Purpose purpose, std::span<const NodePointer> inputs, uint64_t epoch = 0)
      : purpose_(purpose), epoch_(epoch), distinct_(0, StepHash{&steps()}, StepEqual{&steps()}) {
    for (const NodePointer& input : inputs) given_inputs_.insert(identity_of(input));
  }

  FlatGraph run(std::span<const NodePointer> outputs) {
    for (const NodePointer& output : outputs) {
      walk(output);
      Visit& visit = visits_[numbers_.at(output.get())];
      visit.is_output = true;
      flat_.program.outputs.push_back(visit.step);
    }
    if (purpose_ == Purpose::Realize && has_update_ && !may_fail_) donate();
    for (const NodePointer* input : inputs_) flat_.inputs.push_back(*input);
    put_sizes_first();
    if (std::ranges::any_of(steps(), is_barrier, &Step::primitive)) reorder();
    if (epoch_ == 0 && (may_fail_ || notes_roles_)) flat_.origins = origins_of(flat_.program);
    return std::move(flat_);
  }

 private:
  struct Visit {
    const NodePointer* node;
    int step;
    /// How many operands of this graph point at the node.
    int64_t references = 0;
    bool is_output = false;
    bool is_seen_outside = false;
  };
  /// A node on the stack of the depth-first walk.
  struct Entry {
    /// The next node that must come before it, or null.
    const NodePointer* advance() {
      if (is_input) return next < checked.size() ? checked[next++] : nullptr;
      return next < (*node)->operands().size() ? &(*node)->operands()[next++] : nullptr;
    }

    const NodePointer* node;
    bool is_input;
    size_t next = 0;
    /// Of an empty node, the gathers and scatters behind it.
    std::vector<const NodePointer*> checked;
  };
  struct StepHash {
    const std::vector<Step>* steps;
    size_t operator()(int step) const { return absl::Hash<size_t>()(hash((*steps)[step])); }
  };
  struct StepEqual {
    const std::vector<Step>* steps;
    bool operator()(int left, int right) const { return (*steps)[left] == (*steps)[right]; }
  };

  std::vector<Step>& steps() { return flat_.program.steps; }

  bool is_given(const NodePointer& node) const {
    return (epoch_ != 0 && is_captured(*node)) ||
           (!given_inputs_.empty() && given_inputs_.contains(identity_of(node)));
  }

  /// Whether a body takes the node from outside. `jit` must still find one that stands for another.
  bool is_captured(const Node& node) const {
    return node.epoch() < epoch_ || std::holds_alternative<Parameter>(node.primitive()) ||
           (node.notes() != nullptr && node.notes()->original);
  }

  bool is_input(const NodePointer& node) const {
    return node->is_realized() || is_empty(node->shape()) ||
           std::holds_alternative<Input>(node->primitive()) || is_given(node);
  }

  void walk(const NodePointer& root) {
    if (numbers_.contains(root.get())) return;
    std::vector<Entry> path = {enter(root)};
    while (!path.empty()) {
      Entry& entry = path.back();
      if (const NodePointer* needed = entry.advance(); needed == nullptr) {
        add(*entry.node, entry.checked);
        path.pop_back();
      } else if (!numbers_.contains(needed->get())) {
        path.push_back(enter(*needed));
      }
    }
  }

  /// No element of an empty node is computed, but an index out of range behind it is still an
  /// error.
  Entry enter(const NodePointer& node) {
    Entry entry{.node = &node, .is_input = is_input(node)};
    if (!entry.is_input || node->operands().empty() || is_given(node)) return entry;
    std::vector<const Node*> pending = {node.get()};
    while (!pending.empty()) {
      const Node* user = pending.back();
      pending.pop_back();
      for (const NodePointer& operand : user->operands()) {
        if (numbers_.contains(operand.get()) || !searched_.insert(operand.get()).second) continue;
        if (!is_input(operand) && checks_indices(*operand)) {
          entry.checked.push_back(&operand);
        } else if (!is_given(operand)) {
          pending.push_back(operand.get());
        }
      }
    }
    return entry;
  }

  void add(const NodePointer& node, std::span<const NodePointer* const> checked) {
    Step step{.dtype = node->dtype(), .shape = node->shape(), .provenance = {node->origin()}};
    if (is_input(node)) {
      step.primitive = Input{.number = static_cast<int>(inputs_.size())};
      inputs_.push_back(&node);
      for (const NodePointer* behind : checked) {
        step.operands.push_back(visits_[numbers_.at(behind->get())].step);
      }
    } else {
      step.primitive = epoch_ != 0 && node->stops_gradient() ? StopGradient{} : node->primitive();
      if (purpose_ == Purpose::Realize) note_computed(*node);
      for (const NodePointer& operand : node->operands()) {
        Visit& visit = visits_[numbers_.at(operand.get())];
        ++visit.references;
        step.operands.push_back(visit.step);
      }
    }
    if (auto* parameter = std::get_if<Parameter>(&step.primitive)) {
      parameter->slot = slot_for(node->bits());
    }
    has_update_ |= std::holds_alternative<Update>(step.primitive) ||
                   std::holds_alternative<Scatter>(step.primitive);
    may_fail_ |= may_fail(step.primitive);
    flat_.reads_claimed_node |= node->is_claimed();
    if (node->view_write() != nullptr) node->view_write()->mark_used();
    note_sizes(step.shape);
    note_sizes(offsets(step.primitive));

    numbers_.emplace(node.get(), visits_.size());
    visits_.push_back({.node = &node, .step = number_of(std::move(step), *node)});
    // The step may stand for other nodes too, and have the origin of the first.
    const Origin*& origin = steps()[visits_.back().step].provenance.origin;
    if (is_result(node->origin()) && !is_result(origin)) origin = as_result(origin);
  }

  void note_computed(Node& node) {
    if (node.first_read() == 0) node.set_first_read(current_read());
    flat_.repeats_work |= node.first_read() != current_read() && !node.operands().empty();
  }

  int slot_for(uint64_t value) {
    const auto next = static_cast<int>(flat_.parameters.size());
    const int slot = purpose_ == Purpose::Replay ? slots_.emplace(value, next).first->second : next;
    if (slot == next) flat_.parameters.push_back(value);
    return slot;
  }

  int number_of(Step step, const Node& node) {
    // Autodiff tells values apart by identity reshapes (aliases), which a program does not need.
    const auto* move = std::get_if<Move>(&step.primitive);
    if (move != nullptr && std::holds_alternative<symbolic::Reshape>(move->movement) &&
        step.shape == steps()[step.operands[0]].shape) {
      return step.operands[0];
    }
    steps().push_back(std::move(step));
    const auto [found, is_new] = distinct_.insert(static_cast<int>(steps().size()) - 1);
    if (!is_new) steps().pop_back();
    if (is_new && notes_roles_) note_roles(node);
    return *found;
  }

  void note_roles(const Node& node) {
    flat_.roles.emplace_back();
    const Annotation* annotation = node.annotation();
    if (annotation == nullptr) return;
    flat_.roles.back() = annotation->result_text();
    // Naming makes no node, so only a tensor's users know of it.
    const std::vector<int>& operands = steps().back().operands;
    for (size_t k = 0; k < operands.size(); ++k) {
      std::string text = annotation->operand_text(k);
      if (!text.empty()) flat_.roles[operands[k]] = std::move(text);
    }
  }

  void note_sizes(std::span<const Index> expressions) {
    std::vector<Index>& sizes = flat_.program.sizes;
    for (const Index& expression : expressions) {
      if (expression.is_constant()) continue;
      for (const Index& variable : symbolic::variables(expression)) {
        if (std::ranges::find(sizes, variable) == sizes.end()) sizes.push_back(variable);
      }
    }
  }

  void reorder() {
    const std::vector<int> order = order_recomputations(flat_.program);
    if (!notes_roles_) return;
    const auto roles = std::exchange(flat_.roles, {});
    for (const int step : order) flat_.roles.push_back(roles[step]);
  }

  void put_sizes_first() {
    const auto count = static_cast<int>(flat_.program.sizes.size());
    if (count == 0) return;
    flat_.parameters.insert(flat_.parameters.begin(), count, 0);
    for (Step& step : steps()) {
      if (auto* parameter = std::get_if<Parameter>(&step.primitive)) parameter->slot += count;
    }
  }

  // Marks as donated the inputs that nothing can read after this run. A node with an owner outside
  // the graph may be read later, and so may all that it is computed from.
  void donate() {
    for (size_t number = visits_.size(); number-- > 0;) {
      const Visit& visit = visits_[number];
      const NodePointer& node = *visit.node;
      const bool will_be_realized = visit.is_output && !is_input(node);
      const bool is_seen = !will_be_realized && (visit.is_seen_outside || visit.is_output ||
                                                 node.use_count() > visit.references);
      if (!is_input(node)) {
        for (const NodePointer& operand : node->operands()) {
          visits_[numbers_.at(operand.get())].is_seen_outside |= is_seen;
        }
      } else if (!is_seen && node->is_realized() && node->buffer().use_count() == 1 &&
                 !node->buffer()->is_borrowed()) {
        // Copying the pointer synchronises with the last reader's release of it. `use_count` alone
        // is a relaxed load, and does not.
        const backends::BufferPointer acquired = node->buffer();
        std::get<Input>(steps()[visit.step].primitive).donated = true;
      }
    }
  }

  Purpose purpose_;
  uint64_t epoch_;
  std::set<Identity, std::owner_less<>> given_inputs_;
  FlatGraph flat_;
  absl::flat_hash_map<uint64_t, int> slots_;
  std::vector<Visit> visits_;
  absl::flat_hash_map<const Node*, size_t> numbers_;
  absl::flat_hash_set<const Node*> searched_;
  absl::flat_hash_set<int, StepHash, StepEqual> distinct_;
  /// Pointers to the graph's own pointers, since `donate` would count copies as owners.
  std::vector<const NodePointer*> inputs_;
  bool has_update_ = false;
  /// Whether an index check may fail. Nothing is then donated, since a run that fails must leave
  /// its inputs as they were.
  bool may_fail_ = false;
  bool notes_roles_ = OriginRequest::exists();
};

}  // namespace

FlatGraph flatten(std::span<const NodePointer> outputs, Purpose purpose,
                  std::span<const NodePointer> inputs) {
  return Flattener(purpose, inputs).run(outputs);
}

FlatGraph flatten_body(std::span<const NodePointer> outputs, uint64_t epoch,
                       std::span<const NodePointer> inputs) {
  return Flattener(Purpose::Inspect, inputs, epoch).run(outputs);
}

backends::BufferPointer input_buffer(const Node& node) {
  return node.is_realized() ? node.buffer() : node.device().allocate(0);
}

}  // namespace quorem::graph
