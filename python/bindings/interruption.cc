#include "python/bindings/interruption.h"

#include <unistd.h>

#include <memory>
#include <utility>

#include "symbolic/process/interruption.h"

namespace quorem::python {
namespace {

namespace py = pybind11;

/// Python runs signal handlers only on the main thread.
bool is_main_thread() { return gettid() == getpid(); }

void run_signal_handlers() {
  if (!is_main_thread() || Py_IsInitialized() == 0) return;
  const py::gil_scoped_acquire acquire;
  if (Py_MakePendingCalls() != 0) throw py::error_already_set();
}

/// The instruction that is running in the innermost frame outside jit's wrappers.
struct Caller {
  py::object frame;
  int instruction = -1;
};

Caller current_caller() {
  auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame) {
    auto* const raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    const auto globals = py::reinterpret_steal<py::object>(PyFrame_GetGlobals(raw));
    PyObject* const name = PyDict_GetItemString(globals.ptr(), "__name__");
    if (name == nullptr || PyUnicode_Check(name) == 0 ||
        PyUnicode_Tailmatch(name, py::str("quorem._jit").ptr(), 0, PY_SSIZE_T_MAX, -1) != 1) {
      return {frame, PyFrame_GetLasti(raw)};
    }
    frame = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
  return {};
}

struct HeldError {
  py::error_already_set error;
  Caller caller;
};

/// Owned, and guarded by the GIL.
HeldError* held_error = nullptr;

void restore_held_error() {
  py::error_already_set error =
      std::unique_ptr<HeldError>(std::exchange(held_error, nullptr))->error;
  error.restore();
}

/// A pending call, which raises the held error once the caller has stored the results. Python runs
/// it wherever it would run a signal handler, which may be just before that store.
int raise_once_stored(void* /*unused*/) {
  if (held_error == nullptr) return 0;
  const Caller now = current_caller();
  const Caller& then = held_error->caller;
  const bool is_in_call =
      now.frame && now.frame.is(then.frame) && now.instruction == then.instruction;
  if (is_in_call && Py_AddPendingCall(&raise_once_stored, nullptr) == 0) return 0;
  restore_held_error();
  return -1;
}

}  // namespace

void provide_interruption() { process::set_interrupter(&run_signal_handlers); }

py::object call_without_loss(absl::FunctionRef<void()> run,
                             absl::FunctionRef<py::object()> hand_over) {
  // One instruction may make many calls, as `map` does.
  if (held_error != nullptr && is_main_thread()) {
    restore_held_error();
    throw py::error_already_set();
  }
  run();
  try {
    py::object result = hand_over();
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    return result;
  } catch (const py::error_already_set& error) {
    if (!is_main_thread()) throw;
    py::object result = hand_over();  // If the error was its own, it comes again.
    delete std::exchange(held_error, new HeldError{error, current_caller()});
    if (raise_once_stored(nullptr) != 0) throw py::error_already_set();
    return result;
  }
}

}  // namespace quorem::python
