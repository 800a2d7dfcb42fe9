#include "core/runtime/observer.h"

#include <atomic>
#include <vector>

#include "symbolic/process/locks.h"

namespace quorem::planning {
namespace {

std::atomic<bool> observed = false;

/// Needs Lock::Observers.
std::vector<Observer*>& observers() {
  static auto& all = *new std::vector<Observer*>;
  return all;
}

}  // namespace

void add_observer(Observer& observer) {
  const auto lock = process::lock(process::Lock::Observers);
  observers().push_back(&observer);
  observed = true;
}

void remove_observer(Observer& observer) {
  const auto lock = process::lock(process::Lock::Observers);
  std::erase(observers(), &observer);
  observed = !observers().empty();
}

bool is_observed() { return observed.load(std::memory_order_relaxed); }

void report_plan(const CompiledPlan& plan, std::span<const graph::SourceLine* const> lines,
                 std::span<const std::string> roles) {
  if (!is_observed()) return;
  const auto lock = process::lock(process::Lock::Observers);
  for (Observer* observer : observers()) observer->on_plan(plan, lines, roles);
}

void report_run(const CompiledPlan& plan, std::span<const uint64_t> parameters,
                std::span<const double> seconds) {
  const auto lock = process::lock(process::Lock::Observers);
  for (Observer* observer : observers()) observer->on_run(plan, parameters, seconds);
}

}  // namespace quorem::planning
