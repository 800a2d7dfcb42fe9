#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/tensor/effects.h"
#include "core/tensor/tape.h"
#include "core/transforms/batching/rules.h"

namespace quorem::batching {

/// What `source` recorded of one example, `target` is to record of the batch.
struct TapeLink {
  std::shared_ptr<const gradients::Tape> source;
  std::shared_ptr<gradients::Tape> target;
  /// The entries before this one are older than the example.
  size_t first_entry = 0;
};

/// Links each open tape to itself, for an example that is about to be traced.
std::vector<TapeLink> link_open_tapes();

/// A placeholder for one example of `value`. Each linked tape that has `value` gains it, so that
/// `stop_gradient` and custom rules act on the example as they would on the batch.
Tensor example_of(const Value& value, std::span<const TapeLink> links);

/// The examples that are computed together.
struct Batch {
  Size size;
  /// Within a branch or a loop that only some examples take, which those are. The others compute
  /// what nobody uses, and so must not fail an index check, or loop for ever.
  std::optional<Tensor> active;
};

/// Turns the graph that was traced for one example into the graph for a batch.
///
/// Derivatives that are being recorded pass through: primitives record themselves as they are made
/// again, and the batcher carries over what only a tape knows, which is where a gradient stops and
/// which custom rules apply.
class Batcher : public std::enable_shared_from_this<Batcher> {
 public:
  /// Nodes from before `epoch` do not depend on the example. Those that do not are reused, unless
  /// the graph `is_body` of a loop or a branch, which they must not leave. `outer` has more values.
  Batcher(Batch batch, uint64_t epoch, bool is_body, std::shared_ptr<const Batcher> outer = {});

  void define(const Tensor& example, Value value);
  /// To be called once.
  std::vector<Value> run(std::span<const Tensor> results, std::vector<TapeLink> links);
  /// The same, and emits the example's effects for each example in turn.
  std::vector<Value> run(std::vector<Tensor> results, std::vector<TapeLink> links,
                         effects::Effects emitted);

 private:
  /// A tape's entry for a custom rule, a loop or a branch.
  struct Rule {
    std::shared_ptr<const gradients::Tape::Entry> entry;
    std::weak_ptr<gradients::Tape> target;
  };
  struct Known {
    /// Keeps the key's address from being reused.
    graph::NodePointer node;
    /// A Control has one for each result.
    std::vector<Value> values;
  };

  void index_rules();
  std::vector<Rule> rules_of(const graph::Node& node) const;
  const Known* find(const graph::Node& node) const;
  Value value_of(const graph::NodePointer& node) const;
  std::vector<graph::NodePointer> dependencies(const graph::NodePointer& node) const;
  void visit(const graph::NodePointer& node);
  Value remake(const graph::Node& node, std::vector<Value> operands) const;
  Value remake_alias(const graph::NodePointer& node, const Value& operand) const;
  void remake_custom(const std::vector<Rule>& rules);
  gradients::Pullback batched_pullback(const gradients::Tape::Entry& entry,
                                       std::vector<Value> operands, bool is_batched) const;

  Batch batch_;
  uint64_t epoch_;
  bool is_body_;
  std::shared_ptr<const Batcher> outer_;
  /// Only during `run`: a tape holds this batcher through its pullbacks.
  std::vector<TapeLink> links_;
  absl::flat_hash_map<const graph::Node*, Known> known_;
  /// By each result of a custom rule, and by the node of a Control.
  absl::flat_hash_map<const graph::Node*, std::vector<Rule>> rules_;
};

}  // namespace quorem::batching
