#pragma once

#include <Python.h>

namespace quorem::python {

/// Lets the core ask which line of the user's program is running.
void provide_source_lines();

/// Whether the Python code that is running is the user's, and not the package's.
bool is_called_by_user();

/// While it lives, the frames that are running now are left out of a line's callers. A jitted
/// function's trace serves other callers too.
class StackRoot {
 public:
  StackRoot();
  StackRoot(const StackRoot&) = delete;
  StackRoot& operator=(const StackRoot&) = delete;
  ~StackRoot();

 private:
  const PyFrameObject* outer_;
};

}  // namespace quorem::python
