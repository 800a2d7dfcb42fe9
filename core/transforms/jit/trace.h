#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/runtime/graph/flatten.h"
#include "core/runtime/plan_cache.h"
#include "core/runtime/prepared.h"
#include "core/tensor/effects.h"
#include "quorem/jit.h"

namespace quorem::runtime {

/// All of a tensor but its values: what JAX calls an abstract value.
struct TensorType {
  explicit TensorType(const Tensor& tensor);
  /// A size that depends on a Dim matches any. Roles must match, since code may branch on them.
  bool matches(const Tensor& tensor) const;
  /// Whether it would match but for some sizes, none of them 0 or 1.
  bool resembles(const Tensor& tensor) const;

  DType dtype;
  Shape shape;
  const backends::Device* device;
  std::shared_ptr<const roles::Roles> roles;
  std::optional<BlockFormat> format;
};

/// What a traced function returned.
struct Traced {
  std::vector<Tensor> results;
  /// Tensors that it captures, and that each replay is given after its arguments.
  std::vector<Tensor> captured;
  /// What a front end keeps with the trace.
  std::shared_ptr<const void> payload;
  /// Whether its shapes are known to deserve a plan of their own.
  bool is_hot = false;
  /// Whether the function assigns to state, so that what it captures is not worth freezing.
  bool writes = false;
  /// What it emitted. TraceCache fills this in.
  effects::Effects effects = {};
};

/// How a trace depends on a tensor that its function captures.
enum class Capture : uint8_t {
  /// The tensor is one more input, so any tensor of its type will do.
  Input,
  /// The trace embeds its values, so only that tensor will do.
  Constant,
  /// The trace embeds values that another library may change, so it is used only once.
  Volatile,
};

/// For each of `captured`. Called by a function that is being traced, as it returns.
std::vector<Capture> classify_captures(std::span<const Tensor> captured);

/// One signature of a jitted function, ready to replay.
class JitTrace {
 public:
  /// `dims` are the variables in the placeholders' shapes.
  JitTrace(std::span<const Tensor> placeholders, std::span<const Size> dims,
           std::span<const size_t> donated, Traced traced);

  bool serves(std::span<const Tensor> arguments) const;
  bool resembles(std::span<const Tensor> arguments) const;
  std::span<const TensorType> arguments() const { return arguments_; }
  /// The calls after which shapes like these deserve a plan of their own. See FamilyMember.
  int patience() const { return main_.patience; }

  // These take the arguments, and then the captured tensors.

  /// Throws what a replay would for an index out of range or a file that has changed, and writes
  /// over nothing. Computes the inputs.
  void check(std::span<const Tensor> inputs, std::span<const uint64_t> dim_values) const;
  /// May write over a donated argument, if `inputs` is all that can see it.
  std::vector<Tensor> replay(std::span<const Tensor> inputs,
                             std::span<const uint64_t> dim_values) const;
  const void* payload() const { return payload_.get(); }

 private:
  /// A plan that is set once, by whichever thread is first.
  struct Specialized {
    Specialized() = default;
    Specialized(const Specialized&) = delete;
    Specialized& operator=(const Specialized&) = delete;
    ~Specialized() { delete plan.load(); }

    std::atomic<const BoundPlan*> plan = nullptr;
  };

  /// What a plan with frozen inputs keeps between runs. Needs the traces' lock.
  struct Frozen {
    std::shared_ptr<const PreparedArrays> arrays;
    /// For how many runs in a row the inputs have changed.
    int changes = 0;
    /// Once they change too often, a plan that prepares nothing.
    std::shared_ptr<const BoundPlan> thawed;
  };

  /// A plan, and where its inputs come from.
  struct Launch {
    /// Counts a run. Returns `bound`, or once its shapes are hot a plan for those alone.
    const BoundPlan& current() const;
    /// Brings the prepared arrays of `plan` up to date with `inputs`, or thaws it.
    Frozen prepare(const BoundPlan& plan, std::span<const backends::BufferPointer> inputs) const;

    BoundPlan bound;
    backends::Device* device = nullptr;
    int patience = 0;
    /// Null unless `bound` serves other sizes too.
    std::unique_ptr<Specialized> specialized;
    /// Null unless some input is frozen.
    std::unique_ptr<Frozen> frozen;
    /// For each input of the plan, its position among the call's, or -1 if it is in `constants`.
    std::vector<int> sources;
    std::vector<backends::BufferPointer> constants;
    /// The inputs that the plan may write over.
    std::vector<size_t> donated;
    /// The plan's sizes, and which of the function's Dims each one is.
    std::vector<Size> sizes;
    std::vector<size_t> size_dims;
    /// Their scopes start inside the function.
    std::vector<const graph::Origin*> origins;
  };

  Launch plan(graph::FlatGraph flat, std::span<const graph::NodePointer> given,
              std::span<const size_t> donated, backends::Device& device,
              bool may_freeze = false) const;
  /// Computes the inputs that the plans read. Returns a copy of `inputs` if some had to be replaced
  /// by snapshots, and nothing if they can be used as they are.
  std::optional<std::vector<Tensor>> prepare(std::span<const Tensor> inputs) const;
  void run_effects(std::span<const Tensor> inputs, std::span<const uint64_t> dim_values) const;
  static std::vector<backends::BufferPointer> run(const Launch& launch,
                                                  std::span<const Tensor> inputs,
                                                  std::span<const uint64_t> dim_values);

  std::vector<TensorType> arguments_;
  std::vector<TensorType> results_;
  std::shared_ptr<const void> payload_;
  std::vector<Size> dims_;
  bool is_hot_;
  /// Without a plan if there are no results.
  Launch main_;
  /// Runs only the index checks of `main_`. It has a plan only if `main_` has both such checks and
  /// donated inputs.
  Launch index_checks_;
  /// They run before `main_`, on operands that a plan of their own computes, if they have any.
  effects::List effects_;
  std::vector<TensorType> effect_types_;
  Launch effect_operands_;
};

/// What a caller is left with in place of a tensor that it donated: its type, and no value.
Tensor after_donation(const Tensor& donated);

/// The traces of one function. Thread-safe.
class TraceCache {
 public:
  using Function = std::function<Traced(std::span<const Tensor>)>;

  using TracePointer = std::shared_ptr<const JitTrace>;

  /// Throws ShapeError if a Dim is nowhere a whole size, so that no call could give it a value.
  /// `donated` has the positions of the arguments that callers give up.
  explicit TraceCache(ArgumentShapes shapes, std::vector<size_t> donated = {});

  const ArgumentShapes& shapes() const { return shapes_; }
  std::span<const size_t> donated() const { return donated_; }

  /// Whether a call is part of a function that is being traced or differentiated, and so must add
  /// to its graph.
  static bool is_nested(std::span<const Tensor> arguments);

  /// Checks the arguments against the shapes, and gives the value of each Dim.
  std::vector<uint64_t> bind_dims(std::span<const Tensor> arguments) const;
  /// The most recently used trace that serves the arguments and that `accepts`, or null.
  TracePointer find(std::span<const Tensor> arguments,
                    absl::FunctionRef<bool(const JitTrace&)> accepts);
  /// The function is the user's code, so it runs without a lock, and two threads may both trace.
  TracePointer trace(std::span<const Tensor> arguments, const Function& function) const;
  /// Drops the traces that `is_stale`, and the least recently used if there are too many.
  void insert(TracePointer trace, absl::FunctionRef<bool(const JitTrace&)> is_stale);
  /// For a front end that holds a lock of its own around every call of `find` and `insert`.
  std::span<const TracePointer> traces() const { return traces_; }

 private:
  ArgumentShapes shapes_;
  std::vector<size_t> donated_;
  std::vector<Size> dims_;
  /// The argument and the axis that give each Dim its value.
  std::vector<std::pair<size_t, size_t>> dim_sources_;
  /// The most recently used comes first.
  std::vector<TracePointer> traces_;
};

}  // namespace quorem::runtime
