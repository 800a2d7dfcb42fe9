#include "python/bindings/gil.h"

#include <unistd.h>

namespace quorem::python {
namespace {

[[noreturn]] void sleep_until_exit() {
  while (true) pause();
}

}  // namespace

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    sleep_until_exit();
  }
}

void release_with_gil(void (*release)(const void*), const void* pointer) noexcept {
  if (Py_IsInitialized() == 0) return;
  try {
    const PyGILState_STATE before = PyGILState_Ensure();
    release(pointer);
    PyGILState_Release(before);
  } catch (...) {
    sleep_until_exit();
  }
}

}  // namespace quorem::python
