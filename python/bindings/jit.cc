#include <algorithm>
#include <memory>

#include "core/message.h"
#include "core/runtime/trace.h"
#include "python/bindings/arguments.h"
#include "python/bindings/gil.h"
#include "python/bindings/interruption.h"
#include "quorem/creation.h"
#include "quorem/errors.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::python {
namespace {

using runtime::TraceCache;

std::unique_ptr<TraceCache> make_cache(py::handle entries, py::handle donated) {
  const Arguments read("jit");
  ArgumentShapes shapes;
  for (const py::handle entry : entries) {
    if (!entry.is_none() && !is_sequence(entry)) read.refuse(entry, "a shape or None in `shapes`");
    shapes.push_back(entry.is_none() ? std::nullopt : std::optional(read.shape(entry)));
  }
  const std::vector<int64_t> positions = read.integers(donated);
  return std::make_unique<TraceCache>(std::move(shapes),
                                      std::vector<size_t>(positions.begin(), positions.end()));
}

/// A tensor of shape (value, 0), by which an int reaches a trace as a Dim.
Tensor carrier(py::handle dim, py::handle value) {
  const Arguments read("jit");
  const Size size = read.size(dim);
  const int64_t given = read.integer(value);
  const auto [lower, upper] = symbolic::bounds(size);
  if (given < std::max<int64_t>(lower, 0) || given > upper) {
    throw ShapeError(message("jit: an argument is ", given, ", but was declared as ", size,
                             ", which is from ", lower, " to ", upper, "; widen the Dim"));
  }
  return from_bytes({}, {given, 0}, DType::Bool, Device("cpu"));
}

/// Takes the donated tensors from the caller's objects, so that a replay may be their only owner.
std::vector<Tensor> replay_donating(const runtime::Trace& trace, const py::args& args,
                                    std::span<const Tensor> arguments,
                                    std::span<const size_t> donated,
                                    std::span<const uint64_t> dim_values) {
  if (!std::ranges::all_of(arguments, &Tensor::is_realized)) {
    const WithoutGil release;
    realize(arguments);
  }
  for (const size_t k : donated) *as_tensor(args[k]) = runtime::spent(arguments[k]);
  try {
    const WithoutGil release;
    return trace.replay(arguments, dim_values);
  } catch (const IndexError&) {
    throw;  // The kernels have run.
  } catch (...) {
    for (const size_t k : donated) *as_tensor(args[k]) = arguments[k];
    throw;
  }
}

// The subclass in `quorem._jit` has the methods that this calls. A call with tensors alone, whose
// result is one tensor, runs none of them once it is traced.
py::object call(py::handle self, const py::args& args, const py::kwargs& kwargs) {
  std::vector<Tensor> arguments;
  arguments.reserve(args.size());
  for (const py::handle object : args) {
    if (const Tensor* tensor = as_tensor(object)) arguments.push_back(*tensor);
  }
  if (TraceCache::is_nested(arguments)) return self.attr("_function")(*args, **kwargs);
  if (arguments.size() != args.size() || !kwargs.empty()) {
    return self.attr("_call_nested")(args, kwargs);
  }

  // Traces hold Python objects, so they are found and dropped with the GIL.
  auto& cache = self.cast<TraceCache&>();
  const auto [trace, dim_values] =
      cache.prepare(arguments, [self](std::span<const Tensor> placeholders) {
        const py::tuple traced =
            self.attr("_trace")(to_python(std::vector(placeholders.begin(), placeholders.end())));
        return runtime::Traced{Arguments("jit").tensors(traced[0]),
                               std::make_shared<const py::object>(traced[1])};
      });
  const auto& rebuild = *static_cast<const py::object*>(trace->layout());
  const auto hand_over = [&](std::vector<Tensor> results) {
    if (rebuild.is_none()) return py::cast(std::move(results.front()));
    return rebuild(to_python(std::move(results)), args);
  };
  std::vector<Tensor> results;
  if (!cache.donated().empty()) {
    return call_without_loss(
        [&] { results = replay_donating(*trace, args, arguments, cache.donated(), dim_values); },
        [&] { return hand_over(results); });
  }
  {
    const WithoutGil release;
    results = trace->replay(arguments, dim_values);
  }
  return hand_over(std::move(results));
}

}  // namespace

void bind_jit(py::module_& module) {
  py::class_<TraceCache>(module, "_TraceCache").def(py::init(&make_cache)).def("__call__", &call);
  module.def("_is_nested", [] { return TraceCache::is_nested({}); });
  module.def("_carrier", &carrier);
  module.def("_is_same_value",
             [](const Tensor& x, const Tensor& y) { return x.node() == y.node(); });
}

}  // namespace quorem::python
