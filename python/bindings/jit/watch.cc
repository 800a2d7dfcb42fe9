// Tells `quorem._jit.guards` which code a traced function runs, through CPython's profiling hook.
// It is in C++ so that a profiler which holds the hook gets it back, and so that Python hears of
// each function only once.

#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "python/bindings/bindings.h"

namespace quorem::python {
namespace {

class Watch {
 public:
  explicit Watch(py::handle listener) : listener_(listener) {}

  static int hook(PyObject* capsule, PyFrameObject* frame, int event, PyObject* argument) try {
    static_cast<Watch*>(PyCapsule_GetPointer(capsule, nullptr))->hear(frame, event, argument);
    return 0;
  } catch (...) {
    py::detail::try_translate_exceptions();
    return -1;
  }

 private:
  void hear(PyFrameObject* frame, int event, PyObject* argument) {
    if (ignored_ != nullptr) {
      const bool ends = is_in_builtin_ ? event == PyTrace_C_RETURN || event == PyTrace_C_EXCEPTION
                                       : event == PyTrace_RETURN;
      if (ends && frame == ignored_) ignored_ = nullptr;
      return;
    }
    is_in_builtin_ = event == PyTrace_C_CALL;
    if (is_in_builtin_ ? !enters_builtin(argument) : event == PyTrace_CALL && !enters(frame)) {
      ignored_ = frame;
    }
  }

  bool enters_builtin(py::handle function) {
    if (!PyCFunction_Check(function.ptr())) return true;
    const Key key(reinterpret_cast<PyCFunctionObject*>(function.ptr())->m_ml, nullptr);
    if (const auto known = answers_.find(key); known != answers_.end()) return known->second;
    const py::object answer = listener_.attr("enters_builtin")(function);
    return answer.is_none() || (answers_[key] = answer.cast<bool>());
  }

  bool enters(PyFrameObject* frame) {
    auto code =
        py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
    auto globals = py::reinterpret_steal<py::object>(PyFrame_GetGlobals(frame));
    const Key key(code.ptr(), globals.ptr());
    if (const auto known = answers_.find(key); known != answers_.end()) return known->second;
    const bool answer = listener_.attr("enters")(code, globals).cast<bool>();
    kept_.emplace_back(std::move(code), std::move(globals));
    return answers_[key] = answer;
  }

  using Key = std::pair<const void*, const void*>;

  py::handle listener_;
  absl::flat_hash_map<Key, bool> answers_;
  /// Keeps the objects seen alive, so that their addresses are not reused.
  std::vector<std::pair<py::object, py::object>> kept_;
  /// Events are ignored until this frame returns, or the built-in function that it is calling.
  PyFrameObject* ignored_ = nullptr;
  bool is_in_builtin_ = false;
};

/// `function(*args, **kwargs)`. Before a function first runs, `listener.enters(code, globals)` or
/// `listener.enters_builtin(function)` says whether to watch inside it. The second is asked at
/// every call while it gives None.
py::object call_watched(py::handle listener, py::handle function, const py::tuple& args,
                        const py::dict& kwargs) {
  Watch watch(listener);
  const PyThreadState* const thread = PyThreadState_Get();
  const Py_tracefunc earlier = thread->c_profilefunc;
  const auto its_object = py::reinterpret_borrow<py::object>(thread->c_profileobj);
  PyEval_SetProfile(&Watch::hook, py::capsule(&watch).ptr());
  const absl::Cleanup restore = [&] { PyEval_SetProfile(earlier, its_object.ptr()); };
  return function(*args, **kwargs);
}

}  // namespace

void bind_watch(py::module_& module) {
  module.def("_call_watched", &call_watched);
  // A debugger's prompt runs inside its own hook, where CPython calls no other.
  module.def("_can_watch", [] { return PyThreadState_Get()->tracing == 0; });
}

}  // namespace quorem::python
