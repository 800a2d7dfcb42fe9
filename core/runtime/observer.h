#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "core/ir/provenance.h"
#include "core/runtime/compiled_plan.h"

// What watches plans as they run: observers for all threads, and a check for one.

namespace quorem::planning {

/// One run of a plan. `origins` may be empty.
struct Run {
  const graph::Program& program;
  backends::Device& device;
  graph::Origins origins;
  std::span<const backends::BufferPointer> inputs;
  std::span<const uint64_t> parameters;
};

/// All the launches of a kernel in one run.
struct KernelTime {
  double seconds = 0;
  int64_t launches = 0;
};

/// A listener for the plans that any thread uses. Calls come one at a time, under a lock, so they
/// must be brief and use no tensor.
class Observer {
 public:
  virtual ~Observer() = default;

  /// A graph was given this plan, new or cached. Each step has roles, or none does.
  virtual void on_plan(const CompiledPlan& plan, graph::Origins origins,
                       std::span<const std::string> roles) = 0;
  /// A plan ran. `times` has each kernel's, or is empty if the device cannot time them.
  virtual void on_run(const CompiledPlan& plan, const Run& run,
                      std::span<const KernelTime> times) = 0;
};

void add_observer(Observer& observer);
/// No call is in progress once this returns.
void remove_observer(Observer& observer);

/// One load of an atomic: all that a plan pays while nobody observes.
bool is_observed();

void report_plan(const CompiledPlan& plan, graph::Origins origins,
                 std::span<const std::string> roles);
void report_run(const CompiledPlan& plan, const Run& run, std::span<const KernelTime> times);

/// Is called before a run, which it may stop by throwing.
using RunCheck = void (*)(const Run& run);

/// Sets this thread's check, or for null lifts it. A check needs an OriginRequest, so that a plan
/// pays only one load of an atomic while there is none.
class RunCheckScope {
 public:
  explicit RunCheckScope(RunCheck check);
  RunCheckScope(const RunCheckScope&) = delete;
  RunCheckScope& operator=(const RunCheckScope&) = delete;
  ~RunCheckScope();

 private:
  RunCheck outer_;
};

bool is_run_checked();
/// Needs `is_run_checked`. The check's own runs are not checked.
void check_run(const Run& run);

}  // namespace quorem::planning
