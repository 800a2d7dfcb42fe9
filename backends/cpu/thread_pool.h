#pragma once

#include <atomic>
#include <cstdint>

#include "absl/functional/function_ref.h"

namespace quorem::backends::cpu {

/// A work-stealing parallel for. The caller works too; workers spin for a moment after each job,
/// and then sleep. While the system suspends workers so often that they lose time, the caller works
/// alone. Several threads may call it at once, and it works in the child of a fork.
class ThreadPool {
 public:
  /// Runs the tasks from `begin` up to `end`, and never throws. Within one `run`, calls that
  /// overlap in time have different values of `thread`, from the caller's 0 to `threads() - 1`.
  using Work = absl::FunctionRef<void(int thread, int64_t begin, int64_t end)>;

  /// `threads` counts the caller. Workers start when they are first needed.
  explicit ThreadPool(int threads) : threads_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  /// Returns when each task from 0 up to `tasks` has run once.
  void run(int64_t tasks, Work work) {
    if (tasks > 1 && threads_ > 1) {
      share(tasks, work);
    } else if (tasks > 0) {
      work(0, 0, tasks);
    }
  }

 private:
  class Team;

  void share(int64_t tasks, Work work);
  Team& team();

  const int threads_;
  std::atomic<Team*> team_ = nullptr;
};

}  // namespace quorem::backends::cpu
