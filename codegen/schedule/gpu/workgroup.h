#pragma once

#include <deque>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "codegen/schedule/common/emit_context.h"

// Building blocks of GPU kernels: workgroups (CUDA's thread blocks) of invocations (threads). A
// loop nest is a row-major list of *elements*, which are divided among invocations. An element is
// one iteration, or `lanes` of the innermost loop's.

namespace quorem::codegen::gpu {

/// Lavapipe silently ends every loop once an invocation has tested this many loop conditions.
/// Reductions are split below it on all devices, which also keeps each workgroup short.
constexpr double kMostLoopSteps = 65535;

/// A kernel that is bound by memory takes no more shared memory, so that several workgroups fit on
/// one core and hide each other's barriers.
constexpr int64_t kAmpleSharedBytes = int64_t{32} << 10;

/// The elements in a vector access.
constexpr int kLanes = 4;

/// Invocations that share some work, and which of them this one is.
struct Team {
  Index member;
  int size = 1;
};

/// The state of one GPU kernel while it is emitted.
class Workgroup {
 public:
  using Body = std::function<Values(EmitContext&, Values)>;

  Workgroup(Pipeline& pipeline, const Target& target, const Index& tasks, int invocations);

  Workspace& workspace() { return workspace_; }
  Builder& builder() { return workspace_.builder(); }
  const Index& task() const { return task_; }
  const Index& invocation() const { return invocation_; }
  const EmitContext& root() const { return root_; }

  /// A variable below `count` that holds `value`, so that its div and mod are computed only once.
  Index name(const Index& value, const Index& count);
  /// The coordinates of a row-major position within `shape`, each bound to a variable by `name`.
  std::vector<Index> coordinates(Index position, const Shape& shape);

  /// Declares an array in shared memory, and returns its memory.
  int shared(DType dtype, int64_t count);

  /// Runs `body` at the element `position` of `loops`. If there is none, gives back `carried`.
  Values at(const EmitContext& outer, std::span<const Index> loops, int lanes,
            const Index& position, Values carried, const Body& body);
  /// Runs `body` at this member's share of the elements of `loops`: every `team.size`th.
  Values share(const EmitContext& outer, std::span<const Index> loops, int lanes, const Team& team,
               Values carried, const Body& body);

  /// Throws DeviceError if the kernel has too many loop steps.
  Kernel finish(std::string name);

 private:
  Workspace workspace_;
  Index task_;
  Index invocation_;
  IterationDomain domain_;
  Blocking blocking_;
  EmitContext root_;
};

/// An emission context in which `loops` have the given values.
class ElementContext {
 public:
  /// With `lanes`, the last value counts vectors.
  ElementContext(const EmitContext& outer, std::span<const Index> loops,
                 std::span<const Index> values, int lanes = 1);

  EmitContext& context() { return contexts_.back(); }

 private:
  std::deque<EmitContext> contexts_;
};

Shape shape_of(std::span<const Index> loops, int lanes = 1);
Index total_elements(std::span<const Index> loops, int lanes = 1);

/// Runs `body` if `predicate`, which all lanes agree on, holds at `context`; else gives `carried`.
Values where(EmitContext& context, const Predicate& predicate, Values carried,
             const Workgroup::Body& body);
/// Stores the element of `definition` at `context`, if it is needed.
void store_if_needed(EmitContext& context, const Definition& definition);

/// kLanes if every access under `root` then moves whole, aligned vectors along `loop`, and all the
/// lanes agree on each condition. Otherwise 1.
int vector_lanes(Expression root, const Index& loop);
/// The same for the value, the store and the needed elements of `definition`.
int vector_lanes(ExpressionPool& pool, const Definition& definition, const Index& loop);

/// One more than the most loop steps that the operations under `root` take by themselves.
double loop_weight(Expression root);

/// The least power of two that is at least `count`, but no more than `most`.
int power_of_two(double count, int most);

}  // namespace quorem::codegen::gpu
