#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <thread>
#include <unordered_set>
#include <variant>
#include <vector>

#include "core/runtime/graph/node.h"
#include "quorem/tensor.h"

namespace quorem::control {
struct Record;
}

namespace quorem::gradients {

/// A vector-Jacobian product (VJP): maps the cotangents of results to those of their operands.
using Pullback = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// The tape of reverse-mode autodiff: the float values that depend on the arguments of one
/// differentiated call, in the order that they were made. It keeps their operands, which a node
/// drops once it is realised.
struct Tape {
  struct Entry {
    /// A primitive, a pullback of the user's, or a loop or a branch with the tapes of its bodies.
    std::variant<graph::Primitive, Pullback, std::shared_ptr<const control::Record>> rule;
    std::vector<Tensor> operands;
    std::vector<Tensor> results;
  };

  bool has(const Tensor& x) const { return nodes.contains(x.node().get()) || inherits(x); }
  /// Whether `x` is older than a body that is being recorded, and on an enclosing tape.
  bool inherits(const Tensor& x) const;
  void add(Entry entry);

  std::vector<Entry> entries;
  /// The arguments, and the results of the entries.
  std::unordered_set<const graph::Node*> nodes;
  std::vector<Tensor> arguments;
  /// While a body is being recorded: the tapes that were open when it began, and its epoch.
  std::vector<std::shared_ptr<const Tape>> enclosing;
  uint64_t epoch = 0;
  /// The thread that opened it.
  std::thread::id thread = std::this_thread::get_id();
};

/// While one exists, what any thread computes from its arguments goes on its tape. Each
/// differentiated call has its own, so that nested derivatives avoid perturbation confusion.
class TapeScope {
 public:
  explicit TapeScope(std::span<const Tensor> values);
  /// For the body of a loop or a branch. It records what depends on `placeholders`, or on a
  /// captured tensor that an enclosing tape has.
  TapeScope(std::span<const Tensor> placeholders, uint64_t epoch);
  ~TapeScope();
  TapeScope(const TapeScope&) = delete;
  TapeScope& operator=(const TapeScope&) = delete;

  /// An alias of each value, so that one that is captured too, or given twice, stays distinct.
  const std::vector<Tensor>& arguments() const { return tape_->arguments; }
  /// Ends a body that returned `results`: the captured tensors become the tape's arguments.
  void adopt(std::span<const Tensor> results) const;
  /// To be read once the recording has ended.
  std::shared_ptr<const Tape> tape() const { return tape_; }

 private:
  std::shared_ptr<Tape> tape_;
};

/// Puts a node that is not yet shared on each tape that has one of its operands.
void record(const graph::NodePointer& node);
/// Likewise, for a result that no primitive makes.
void record(const Tensor& result, const Tensor& operand, const Pullback& pullback);

/// Likewise, for a loop or a branch.
void record(const Tape::Entry& entry);

/// Whether any thread has a tape open.
bool is_any_tape_open();
/// The open tapes, oldest first.
std::vector<std::shared_ptr<Tape>> recording_tapes();
bool is_recorded(const Tensor& x);
/// Whether this thread is inside a differentiated call, or one of `tensors` belongs to one.
bool is_differentiating(std::span<const Tensor> tensors);
/// Throws std::logic_error if `x` is recorded: whatever was made of its bytes would lose its
/// gradient.
void refuse_recorded(std::string_view operation, const Tensor& x);

/// The same value as a new node, which is on no tape.
Tensor alias(const Tensor& x);
/// Such an alias, which also stops the derivatives of a body that is replayed.
Tensor stopped(const Tensor& x);

/// `stop_gradient`, for the layers below the transforms.
inline Tensor detached(const Tensor& x) { return is_recorded(x) ? stopped(x) : x; }

/// The newest tape that has one of `tensors`, or null.
std::shared_ptr<Tape> innermost_tape(std::span<const Tensor> tensors);
/// An alias of `x` that stops the gradient on `tape`, and passes it on every other tape.
Tensor hide_from(const Tape& tape, const Tensor& x);
/// Whether `tape` or a newer one has `x`.
bool is_recorded_since(const Tape& tape, const Tensor& x);

}  // namespace quorem::gradients
