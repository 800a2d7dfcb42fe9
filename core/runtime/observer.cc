#include "core/runtime/observer.h"

#include <atomic>
#include <utility>
#include <vector>

#include "core/ir/origin.h"
#include "symbolic/process/locks.h"

namespace quorem::planning {
namespace {

std::atomic<bool> observed = false;
thread_local RunCheck run_check = nullptr;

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

void report_plan(const CompiledPlan& plan, graph::Origins origins,
                 std::span<const std::string> roles) {
  if (!is_observed()) return;
  const auto lock = process::lock(process::Lock::Observers);
  for (Observer* observer : observers()) observer->on_plan(plan, origins, roles);
}

void report_run(const CompiledPlan& plan, const Run& run, std::span<const KernelTime> times) {
  const auto lock = process::lock(process::Lock::Observers);
  for (Observer* observer : observers()) observer->on_run(plan, run, times);
}

RunCheckScope::RunCheckScope(RunCheck check) : outer_(std::exchange(run_check, check)) {}

RunCheckScope::~RunCheckScope() { run_check = outer_; }

bool is_run_checked() { return graph::OriginRequest::exists() && run_check != nullptr; }

void check_run(const Run& run) {
  const RunCheck check = run_check;
  const RunCheckScope unchecked(nullptr);
  check(run);
}

}  // namespace quorem::planning
