#include <array>
#include <string>
#include <string_view>

#include "core/ir/source_line.h"
#include "python/bindings/bindings.h"

namespace quorem::python {
namespace {

bool is_in_package(PyFrameObject* frame) {
  const auto globals = py::reinterpret_steal<py::object>(PyFrame_GetGlobals(frame));
  PyObject* const name = PyDict_GetItemString(globals.ptr(), "__name__");
  if (name == nullptr || PyUnicode_Check(name) == 0) return false;
  const char* const text = PyUnicode_AsUTF8(name);
  if (text == nullptr) PyErr_Clear();
  return text != nullptr && std::string_view(text).starts_with("quorem.");
}

/// The innermost frame that is not the package's own. Runs no Python code.
const graph::SourceLine* search(PyFrameObject* innermost) {
  auto held = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(innermost));
  const auto frame = [&] { return reinterpret_cast<PyFrameObject*>(held.ptr()); };
  while (held && is_in_package(frame())) {
    held = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame())));
  }
  if (!held) return nullptr;
  PyCodeObject* const code = PyFrame_GetCode(frame());
  const auto file = py::reinterpret_steal<py::bytes>(PyUnicode_EncodeFSDefault(code->co_filename));
  Py_DECREF(code);
  if (!file) {
    PyErr_Clear();
    return nullptr;
  }
  return graph::intern_line(std::string_view(file), PyFrame_GetLineNumber(frame()));
}

/// The user's current line. Every view asks for it, so it is cached by the calling instruction.
const graph::SourceLine* locate() {
  if (Py_IsInitialized() == 0 || PyGILState_Check() == 0) return nullptr;
  PyFrameObject* const frame = PyEval_GetFrame();
  if (frame == nullptr) return nullptr;
  struct Recent {
    /// A strong reference, so that its address is not reused.
    PyCodeObject* code;
    int instruction;
    const graph::SourceLine* line;
  };
  static std::array<Recent, 251> recents = {};
  Recent found = {PyFrame_GetCode(frame), PyFrame_GetLasti(frame), nullptr};
  Recent& recent =
      recents[(reinterpret_cast<uintptr_t>(found.code) + found.instruction) % recents.size()];
  const bool is_known = recent.code == found.code && recent.instruction == found.instruction;
  const graph::SourceLine* const line = found.line = is_known ? recent.line : search(frame);
  if (!is_known && !is_in_package(frame)) std::swap(recent, found);
  Py_XDECREF(found.code);
  return line;
}

}  // namespace

void provide_source_lines() { graph::set_locator(&locate); }

}  // namespace quorem::python
