#include "core/plan/observer.h"

#include <pthread.h>

#include <atomic>
#include <mutex>
#include <vector>

namespace quorem::planning {
namespace {

std::atomic<bool> observed = false;

std::unique_lock<std::mutex> lock_observers() {
  static std::mutex mutex;
  [[maybe_unused]] static const int kRegistered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return std::unique_lock(mutex);
}

std::vector<Observer*>& observers() {
  static auto& all = *new std::vector<Observer*>;
  return all;
}

}  // namespace

void add_observer(Observer& observer) {
  const auto lock = lock_observers();
  observers().push_back(&observer);
  observed = true;
}

void remove_observer(Observer& observer) {
  const auto lock = lock_observers();
  std::erase(observers(), &observer);
  observed = !observers().empty();
}

bool is_observed() { return observed.load(std::memory_order_relaxed); }

void report_plan(const CompiledPlan& plan, std::span<const graph::SourceLine* const> lines,
                 std::span<const std::string> roles) {
  if (!is_observed()) return;
  const auto lock = lock_observers();
  for (Observer* observer : observers()) observer->on_plan(plan, lines, roles);
}

void report_run(const CompiledPlan& plan, std::span<const uint64_t> parameters,
                std::span<const double> seconds) {
  const auto lock = lock_observers();
  for (Observer* observer : observers()) observer->on_run(plan, parameters, seconds);
}

}  // namespace quorem::planning
