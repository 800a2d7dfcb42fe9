#include "symbolic/process/interruption.h"

#include <atomic>
#include <cstdint>
#include <ctime>

namespace quorem::process {
namespace {

/// Python's interrupter may wait 5 ms for a busy thread to let go of the interpreter.
constexpr int64_t kMillisecondsBetweenChecks = 100;

constinit std::atomic<Interrupter> front_end_interrupter = nullptr;
constinit thread_local int64_t next_check = 0;
constinit thread_local int uninterrupted_scopes = 0;

/// The coarse clock is one word that the system keeps up to date.
int64_t coarse_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return (now.tv_sec * 1000) + (now.tv_nsec / 1'000'000);
}

}  // namespace

void set_interrupter(Interrupter interrupter) { front_end_interrupter = interrupter; }

bool has_interrupter() { return front_end_interrupter != nullptr; }

void check_interruption() {
  const Interrupter interrupter = front_end_interrupter.load(std::memory_order_relaxed);
  if (interrupter == nullptr) return;
  const int64_t now = coarse_milliseconds();
  if (now < next_check || uninterrupted_scopes > 0) return;
  next_check = now + kMillisecondsBetweenChecks;
  interrupter();
}

Uninterrupted::Uninterrupted() { ++uninterrupted_scopes; }

Uninterrupted::~Uninterrupted() { --uninterrupted_scopes; }

}  // namespace quorem::process
