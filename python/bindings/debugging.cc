#include "python/bindings/debugging.h"

#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/ir/origin.h"
#include "core/runtime/observer.h"
#include "core/runtime/realize.h"
#include "core/tensor/reads.h"
#include "python/bindings/arguments.h"
#include "python/bindings/gil.h"
#include "python/bindings/source_lines.h"
#include "quorem/debug.h"

namespace quorem::python {
namespace {

/// A larger result may be one that the program never stores, so it is checked where it is used.
constexpr double kMostEagerBytes = 1 << 30;

/// Whether it is a constant or stored, or only a view of that.
bool computes_nothing(const Tensor& x) {
  const auto lock = graph::lock_graphs();
  const graph::Node* node = x.node().get();
  while (!node->is_realized() && std::holds_alternative<graph::Move>(node->primitive())) {
    node = node->operands().front().get();
  }
  return node->operands().empty() || node->format();
}

/// Its ops note their origins even with no trace on, since one may come before they are computed.
struct RecordedScope {
  explicit RecordedScope(const std::string& name) : scope(name) {}

  NamedScope scope;
  graph::OriginRequest request;
};

/// Defines `_enter_NAME` and `_exit_NAME`, which make and destroy a `Scope` as a `with` block
/// begins and ends. Each thread has its own stack of them, so Python's object can be reentered.
template <class Scope, class... Options>
void bind_scope(py::module_& module, const std::string& name) {
  static thread_local std::vector<std::unique_ptr<Scope>> open;
  module.def(("_enter_" + name).c_str(),
             [](Options... options) { open.push_back(std::make_unique<Scope>(options...)); });
  module.def(("_exit_" + name).c_str(), [] {
    if (!open.empty()) open.pop_back();
  });
}

}  // namespace

void note_result(const Tensor& x) {
  if (!graph::OriginRequest::exists() || !is_inexact(x.dtype())) return;
  // To the user, an op that the package calls is inside another.
  if (graph::origin_context().operation != nullptr && !is_called_by_user()) return;
  x.node()->mark_result();
  const bool is_tracing = runtime::ReadLog::current() != nullptr || graph::BodyScope::is_open();
  if (!planning::is_run_checked() || is_tracing || computes_nothing(x) ||
      graph::bytes_of(*x.node()) > kMostEagerBytes || !reads::has_value(x)) {
    return;
  }
  // Another thread may assign to `x` once the GIL is free.
  const std::vector<Tensor> held = {x};
  const WithoutGil release;
  reads::compute(held);
}

void note_results(py::handle result) {
  if (!graph::OriginRequest::exists()) return;
  if (const Tensor* x = as_tensor(result)) return note_result(*x);
  if (!PyTuple_Check(result.ptr())) return;
  for (const py::handle part : result) note_results(part);
}

void bind_debugging(py::module_& module) {
  module.def("_note_results", &note_results);
  bind_scope<DebugNans, bool, bool>(module, "debug_nans");
  bind_scope<RecordedScope, const std::string&>(module, "named_scope");
  module.def("_debug_callback", [](const py::object& function, py::handle tensors) {
    const std::shared_ptr<const py::object> held(new py::object(function),
                                                 &delete_with_gil<py::object>);
    const auto callback = [held](std::span<const Tensor> values) {
      const py::gil_scoped_acquire gil;
      (*held)(to_python(std::vector(values.begin(), values.end())));
    };
    debug_callback(callback, Arguments("debug_print").tensors(tensors));
  });
}

}  // namespace quorem::python
