#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "core/ir/source_line.h"
#include "core/runtime/compiled_plan.h"

namespace quorem::planning {

/// A listener for the plans that any thread uses. Calls come one at a time, under a lock, so they
/// must be brief and use no tensor.
class Observer {
 public:
  virtual ~Observer() = default;

  /// A graph was given this plan, new or cached. Each step has a line and roles.
  virtual void on_plan(const CompiledPlan& plan, std::span<const graph::SourceLine* const> lines,
                       std::span<const std::string> roles) = 0;
  /// `seconds` has one for each kernel, or none if the device cannot time them.
  virtual void on_run(const CompiledPlan& plan, std::span<const uint64_t> parameters,
                      std::span<const double> seconds) = 0;
};

void add_observer(Observer& observer);
/// No call is in progress once this returns.
void remove_observer(Observer& observer);

/// One load of an atomic: all that a plan pays while nobody observes.
bool is_observed();

void report_plan(const CompiledPlan& plan, std::span<const graph::SourceLine* const> lines,
                 std::span<const std::string> roles);
void report_run(const CompiledPlan& plan, std::span<const uint64_t> parameters,
                std::span<const double> seconds);

}  // namespace quorem::planning
