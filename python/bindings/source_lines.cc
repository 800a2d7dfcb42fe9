#include "python/bindings/source_lines.h"

#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "core/ir/source_line.h"
#include "python/bindings/bindings.h"

namespace quorem::python {
namespace {

/// The most frames that are walked for a line's callers.
constexpr size_t kDeepestStack = 128;

/// The innermost frame that is no caller of a line, or null. Only compared, so not owned.
thread_local const PyFrameObject* stack_root = nullptr;

PyFrameObject* as_frame(py::handle object) {
  return reinterpret_cast<PyFrameObject*>(object.ptr());
}

/// Whether the frame is the package's own, or only passes a call on.
bool is_hidden(PyFrameObject* frame) {
  const auto globals = py::reinterpret_steal<py::object>(PyFrame_GetGlobals(frame));
  PyObject* const name = PyDict_GetItemString(globals.ptr(), "__name__");
  if (name == nullptr || PyUnicode_Check(name) == 0) return false;
  const char* const text = PyUnicode_AsUTF8(name);
  if (text == nullptr) PyErr_Clear();
  const std::string_view module = text != nullptr ? text : "";
  return module.starts_with("quorem.") || module.starts_with("torch.") || module == "contextlib" ||
         module == "runpy";
}

std::string encoded(PyObject* text) {
  const auto bytes = py::reinterpret_steal<py::bytes>(PyUnicode_EncodeFSDefault(text));
  if (!bytes) PyErr_Clear();
  return bytes ? std::string(bytes) : "";
}

/// The frame's line under `caller`, or `caller` itself for a hidden frame. Every view asks for it,
/// so it is cached by the running instruction. Runs no Python code.
const graph::SourceLine* line_of(PyFrameObject* frame, const graph::SourceLine* caller) {
  struct Recent {
    /// A strong reference, so that its address is not reused.
    PyCodeObject* code;
    int instruction;
    const graph::SourceLine* caller;
    const graph::SourceLine* line;
  };
  static std::array<Recent, 4093> recents = {};
  Recent found = {PyFrame_GetCode(frame), PyFrame_GetLasti(frame), caller, caller};
  const uintptr_t key = reinterpret_cast<uintptr_t>(found.code) +
                        reinterpret_cast<uintptr_t>(caller) + found.instruction;
  Recent& recent = recents[key % recents.size()];
  if (recent.code != found.code || recent.instruction != found.instruction ||
      recent.caller != caller) {
    if (!is_hidden(frame)) {
      found.line =
          graph::intern_line({encoded(found.code->co_filename), PyFrame_GetLineNumber(frame),
                              encoded(found.code->co_qualname), caller});
    }
    std::swap(recent, found);
  }
  const graph::SourceLine* const line = recent.line;
  Py_XDECREF(found.code);
  return line;
}

py::object caller_of(py::handle frame) {
  return py::reinterpret_steal<py::object>(
      reinterpret_cast<PyObject*>(PyFrame_GetBack(as_frame(frame))));
}

/// The user's current line: that of the innermost frame that is not hidden.
const graph::SourceLine* locate(bool with_callers) {
  if (Py_IsInitialized() == 0 || PyGILState_Check() == 0) return nullptr;
  const auto innermost =
      py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  const graph::SourceLine* line = nullptr;
  if (with_callers) {
    absl::InlinedVector<py::object, 32> frames;
    for (py::object frame = innermost;
         frame && as_frame(frame) != stack_root && frames.size() < kDeepestStack;
         frame = caller_of(frame)) {
      frames.push_back(frame);
    }
    for (; !frames.empty(); frames.pop_back()) line = line_of(as_frame(frames.back()), line);
  }
  for (py::object frame = innermost; line == nullptr && frame;) {
    line = line_of(as_frame(frame), nullptr);
    if (line == nullptr) frame = caller_of(frame);
  }
  return line;
}

}  // namespace

void provide_source_lines() { graph::set_locator(&locate); }

bool is_called_by_user() {
  PyFrameObject* const frame = PyEval_GetFrame();
  return frame == nullptr || line_of(frame, nullptr) != nullptr;
}

StackRoot::StackRoot() : outer_(std::exchange(stack_root, PyEval_GetFrame())) {}

StackRoot::~StackRoot() { stack_root = outer_; }

}  // namespace quorem::python
