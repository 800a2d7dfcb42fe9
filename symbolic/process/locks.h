#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "symbolic/process/interruption.h"

// What threads share, and how it survives a fork, which copies only the thread that calls it.

namespace quorem::process {

/// The locks of all layers. A thread takes them in this order, and so does a fork, so that its
/// child finds each one free and what it guards whole. No user's code runs under one.
enum class Lock : uint8_t {
  Observers,
  Recorders,
  Traces,
  Plans,
  Schedules,
  Graphs,
  Lines,
  Code,
  Memory,
  Indices
};

[[nodiscard]] std::unique_lock<std::mutex> lock(Lock which);

/// While this lives, other threads' forks wait. It is for work that threads may do side by side,
/// but that a child could neither finish nor undo. It is made with no Lock held, and must not wait
/// for Python's lock, which the forking thread has.
class ForkDelay {
 public:
  ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();

 private:
  Uninterrupted uninterrupted_;
};

/// How many forks lie between the process that loaded Quorem and this one.
uint64_t fork_depth();

/// A fork-safe lazy singleton: the object that `make` points to when it first succeeds. It is never
/// destroyed, since threads may outlive `main`. A plain static would stay locked in a child that
/// was forked during its initialisation.
template <class Make>
auto& made_once(Make make) {
  static constinit std::atomic<decltype(make())> known = nullptr;
  if (auto* value = known.load(std::memory_order_acquire)) return *value;
  const ForkDelay delay;
  static auto* const kMade = make();
  known.store(kMade, std::memory_order_release);
  return *kMade;
}

}  // namespace quorem::process
