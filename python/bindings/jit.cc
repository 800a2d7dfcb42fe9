#include <memory>

#include "core/runtime/trace.h"
#include "python/bindings/arguments.h"

namespace quorem::python {
namespace {

using runtime::TraceCache;

std::unique_ptr<TraceCache> make_cache(py::handle entries) {
  const Arguments read("jit");
  ArgumentShapes shapes;
  for (const py::handle entry : entries) {
    if (!entry.is_none() && !is_sequence(entry)) read.refuse(entry, "a shape or None in `shapes`");
    shapes.push_back(entry.is_none() ? std::nullopt : std::optional(read.shape(entry)));
  }
  return std::make_unique<TraceCache>(std::move(shapes));
}

// The subclass in `quorem._jit` has the methods that this calls. A call with tensors alone, whose
// result is one tensor, runs none of them once it is traced.
py::object call(py::handle self, const py::args& args, const py::kwargs& kwargs) {
  if (TraceCache::is_tracing()) return self.attr("_function")(*args, **kwargs);
  std::vector<Tensor> arguments;
  arguments.reserve(args.size());
  for (const py::handle object : args) {
    if (const Tensor* tensor = as_tensor(object)) arguments.push_back(*tensor);
  }
  if (arguments.size() != args.size() || !kwargs.empty()) {
    return self.attr("_call_nested")(args, kwargs);
  }

  // Traces hold Python objects, so they are found and dropped with the GIL.
  const auto [trace, dim_values] =
      self.cast<TraceCache&>().prepare(arguments, [self](std::span<const Tensor> placeholders) {
        const py::tuple traced =
            self.attr("_trace")(to_python(std::vector(placeholders.begin(), placeholders.end())));
        return runtime::Traced{Arguments("jit").tensors(traced[0]),
                               std::make_shared<const py::object>(traced[1])};
      });
  std::vector<Tensor> results;
  {
    const py::gil_scoped_release release;
    results = trace->replay(arguments, dim_values);
  }
  const auto& rebuild = *static_cast<const py::object*>(trace->layout());
  if (rebuild.is_none()) return py::cast(std::move(results.front()));
  return rebuild(to_python(std::move(results)), args);
}

}  // namespace

void bind_jit(py::module_& module) {
  py::class_<TraceCache>(module, "_TraceCache").def(py::init(&make_cache)).def("__call__", &call);
  module.def("_is_same_value",
             [](const Tensor& x, const Tensor& y) { return x.node() == y.node(); });
}

}  // namespace quorem::python
