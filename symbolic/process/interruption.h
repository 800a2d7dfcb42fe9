#pragma once

// How a front end stops long work, as Python does for Ctrl-C.

namespace quorem::process {

/// Throws to stop the calling thread's work. It may run the user's code.
using Interrupter = void (*)();

void set_interrupter(Interrupter interrupter);
bool has_interrupter();

/// Calls the interrupter, if this thread has not done so for a tenth of a second. Otherwise it
/// takes a few nanoseconds. The caller holds no lock, and can be unwound with all tensors valid.
void check_interruption();

/// While this lives, `check_interruption` does nothing on this thread.
class Uninterrupted {
 public:
  Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted();
};

}  // namespace quorem::process
