#include "symbolic/process/locks.h"

#include <pthread.h>

#include <array>
#include <chrono>
#include <thread>

#include "symbolic/process/forks.h"

namespace quorem::process {
namespace {

struct alignas(64) OwnCacheLine {
  std::mutex mutex;
};

constinit std::array<OwnCacheLine, static_cast<size_t>(Lock::Indices) + 1> locks;

/// A fork holds this, so that no delay begins while it waits for the others to end.
constinit std::mutex gate;
constinit std::atomic<int> delaying_threads = 0;
constinit thread_local int own_delays = 0;
constinit std::atomic<uint64_t> forks = 0;

/// The handlers may be registered more than once, and only the outermost pair acts.
constinit thread_local int open_forks = 0;

void before_fork() {
  if (open_forks++ > 0) return;
  gate.lock();
  while (delaying_threads > (own_delays > 0 ? 1 : 0)) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  for (OwnCacheLine& line : locks) line.mutex.lock();
}

void after_fork() {
  if (--open_forks > 0) return;
  for (OwnCacheLine& line : locks) line.mutex.unlock();
  gate.unlock();
}

void in_child() {
  if (open_forks == 1) ++forks;
  after_fork();
}

[[maybe_unused]] const int kRegistered = pthread_atfork(before_fork, after_fork, in_child);

}  // namespace

// The handler that was registered last runs first.
void delay_forks_of_libraries() { pthread_atfork(before_fork, after_fork, in_child); }

std::unique_lock<std::mutex> lock(Lock which) {
  return std::unique_lock(locks[static_cast<size_t>(which)].mutex);
}

ForkDelay::ForkDelay() {
  if (own_delays++ > 0) return;
  const std::scoped_lock entering(gate);
  ++delaying_threads;
}

ForkDelay::~ForkDelay() {
  if (--own_delays == 0) --delaying_threads;
}

uint64_t fork_depth() { return forks.load(std::memory_order_relaxed); }

}  // namespace quorem::process
