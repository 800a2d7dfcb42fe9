#pragma once

#include <Python.h>

// Python ends a daemon thread that asks for the GIL during shutdown by unwinding its stack. Inside
// a destructor, as in pybind11's guards, that aborts the process. Here the thread sleeps instead.

namespace quorem::python {

/// Lets other threads run Python for as long as this lives.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// Calls `release` with the GIL, from any thread, unless Python has ended.
void release_with_gil(void (*release)(const void*), const void* pointer) noexcept;

/// A deleter of what holds Python's objects.
template <class Type>
void delete_with_gil(const Type* pointer) noexcept {
  release_with_gil([](const void* held) { delete static_cast<const Type*>(held); }, pointer);
}

}  // namespace quorem::python
