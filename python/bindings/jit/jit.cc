#include <pybind11/stl.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "core/ir/message.h"
#include "core/runtime/observer.h"
#include "core/transforms/jit/trace.h"
#include "python/bindings/arguments.h"
#include "python/bindings/gil.h"
#include "python/bindings/interruption.h"
#include "python/bindings/jit/guards.h"
#include "python/bindings/source_lines.h"
#include "python/bindings/view_writes.h"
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

/// What Python keeps with a trace. `quorem._jit.tracing.Traced` describes the fields.
struct Replay {
  explicit Replay(const py::object& traced)
      : owner(traced.attr("kept")),
        guards(owner.attr("guards")),
        finish(owner.attr("finish")),
        captured(traced.attr("captured").cast<std::vector<int>>()),
        mutables(traced.attr("mutables").cast<std::vector<int>>()),
        is_reusable(traced.attr("is_reusable").cast<bool>()),
        may_hide_dims(traced.attr("may_hide_dims").cast<bool>()) {}

  /// For each argument and each mutable object, the first of them that is the same object.
  std::vector<int> aliasing(const py::tuple& tensors, const Guards::Values& values) const {
    absl::flat_hash_map<PyObject*, int> firsts;
    std::vector<int> found;
    const auto add = [&](py::handle object) {
      found.push_back(firsts.try_emplace(object.ptr(), found.size()).first->second);
    };
    for (const py::handle tensor : tensors) add(tensor);
    for (const int number : mutables) add(values[number]);
    return found;
  }

  /// The only owning reference here, so the only one that the garbage collector must traverse.
  py::object owner;
  Guards guards;
  py::handle finish;
  std::vector<int> captured;
  std::vector<int> mutables;
  bool is_reusable;
  bool may_hide_dims;
  /// The `aliasing` of the traced call. Empty if the trace is valid under any aliasing.
  std::vector<int> traced_aliasing;
};

const Replay& replay_of(const runtime::JitTrace& trace) {
  return *static_cast<const Replay*>(trace.payload());
}

std::vector<Tensor> tensors_among(const py::tuple& objects) {
  std::vector<Tensor> tensors;
  tensors.reserve(objects.size());
  for (const py::handle object : objects) {
    if (const Tensor* tensor = as_tensor(object)) tensors.push_back(*tensor);
  }
  return tensors;
}

/// One call. `objects` are the arguments that guards look into, and `arrays` is for `finish`.
class JittedCall {
 public:
  JittedCall(py::handle self, const py::tuple& tensors, py::handle objects, py::handle arrays)
      : self_(self), tensors_(tensors), objects_(objects), arrays_(arrays) {}

  /// `inputs` has the values of `tensors`. Traces hold Python objects, so they are found and
  /// dropped with the GIL.
  py::object run(std::vector<Tensor> inputs) {
    abandon_dead_views();
    auto& cache = self_.cast<TraceCache&>();
    const std::vector<uint64_t> dim_values = cache.bind_dims(inputs);
    TraceCache::TracePointer trace = cache.find(
        inputs, [this](const runtime::JitTrace& known) { return holds(replay_of(known)); });
    if (trace == nullptr) {
      const py::object resized = run_resized(cache, inputs);
      if (PyTuple_Check(resized.ptr())) return resized[py::int_(0)];
      trace = trace_anew(cache, inputs, resized.cast<bool>());
    }
    const Replay& replay = replay_of(*trace);
    add_captured(replay, inputs);

    std::vector<Tensor> results;
    if (!cache.donated().empty()) {
      return call_without_loss(
          [&] { results = replay_donating(*trace, inputs, cache.donated(), dim_values); },
          [&] { return hand_over(replay, results); });
    }
    {
      const WithoutGil release;
      results = trace->replay(inputs, dim_values);
    }
    return hand_over(replay, std::move(results));
  }

 private:
  bool holds(const Replay& replay) {
    return replay.guards.hold(objects_, values_) &&
           (replay.traced_aliasing.empty() ||
            replay.aliasing(tensors_, values_) == replay.traced_aliasing);
  }

  void add_captured(const Replay& replay, std::vector<Tensor>& tensors) const {
    for (const int number : replay.captured) tensors.push_back(*as_tensor(values_[number]));
  }

  /// Offers a call that differs from a traced one only in its sizes to `quorem._jit.lengths`, which
  /// describes the fields. Returns what `_run_resized` does.
  py::object run_resized(const TraceCache& cache, std::vector<Tensor>& inputs) {
    if (!cache.shapes().empty() || planning::is_observed()) return py::bool_(false);
    // Guards may run the user's code, which may change the cache.
    const std::vector traces(cache.traces().begin(), cache.traces().end());
    const auto example = std::ranges::find_if(traces, [&](const TraceCache::TracePointer& known) {
      return replay_of(*known).may_hide_dims && known->resembles(inputs) &&
             holds(replay_of(*known));
    });
    if (example == traces.end()) return py::bool_(false);
    py::dict before;
    size_t ranks = 0;
    size_t shapes = 0;
    for (size_t k = 0; k < inputs.size(); ++k) {
      const Shape& traced = (*example)->arguments()[k].shape;
      ranks = absl::HashOf(ranks, traced.size());
      for (size_t axis = 0; axis < traced.size(); ++axis) {
        const Size& size = inputs[k].shape()[axis];
        shapes = absl::HashOf(shapes, size.offset());
        if (size != traced[axis]) before[py::make_tuple(k, axis)] = traced[axis].offset();
      }
    }
    if (before.empty()) return py::bool_(false);
    py::list captured;
    for (const int number : replay_of(**example).captured) captured.append(values_[number]);
    // A donated tensor is written over only if nothing else holds it.
    inputs.clear();
    py::object result = self_.attr("_run_resized")(
        py::make_tuple(before, ranks, shapes, (*example)->patience(), captured), tensors_, objects_,
        arrays_);
    inputs = tensors_among(tensors_);
    return result;
  }

  TraceCache::TracePointer trace_anew(TraceCache& cache, std::span<const Tensor> arguments,
                                      bool is_hot) {
    TraceCache::TracePointer trace = cache.trace(arguments, [&](std::span<const Tensor> given) {
      const StackRoot root;
      const py::object traced = self_.attr("_trace")(
          to_python(std::vector(given.begin(), given.end())), tensors_, objects_);
      auto replay = std::make_shared<Replay>(traced);
      values_.clear();
      for (const py::handle value : traced.attr("values")) {
        values_.push_back(py::reinterpret_borrow<py::object>(value));
      }
      if (traced.attr("depends_on_aliasing").cast<bool>()) {
        replay->traced_aliasing = replay->aliasing(tensors_, values_);
      }
      runtime::Traced made{.results = Arguments("jit").tensors(traced.attr("results")),
                           .is_hot = is_hot,
                           .writes = traced.attr("writes").cast<bool>()};
      add_captured(*replay, made.captured);
      made.payload = std::move(replay);
      return made;
    });
    if (replay_of(*trace).is_reusable) {
      cache.insert(
          trace, [](const runtime::JitTrace& known) { return replay_of(known).guards.is_stale(); });
    }
    return trace;
  }

  /// Takes the donated tensors from the caller's objects, so that a replay may be their only owner.
  std::vector<Tensor> replay_donating(const runtime::JitTrace& trace,
                                      std::span<const Tensor> inputs,
                                      std::span<const size_t> donated,
                                      std::span<const uint64_t> dim_values) const {
    {
      const WithoutGil release;
      trace.check(inputs, dim_values);
    }
    for (const size_t k : donated) *as_tensor(tensors_[k]) = runtime::after_donation(inputs[k]);
    try {
      const WithoutGil release;
      return trace.replay(inputs, dim_values);
    } catch (const FormatError&) {
      throw;  // A file changed as the kernels ran.
    } catch (...) {
      for (const size_t k : donated) *as_tensor(tensors_[k]) = inputs[k];
      throw;
    }
  }

  py::object hand_over(const Replay& replay, std::vector<Tensor> results) const {
    if (replay.finish.is_none()) return py::cast(std::move(results.front()));
    py::tuple values(replay.traced_aliasing.empty() ? 0 : values_.size());
    for (size_t k = 0; k < values.size(); ++k) values[k] = values_[k];
    return replay.finish(to_python(std::move(results)), tensors_, values, arrays_);
  }

  py::handle self_;
  const py::tuple& tensors_;
  py::handle objects_;
  py::handle arrays_;
  /// What the guards of the chosen trace found.
  Guards::Values values_;
};

// The subclass in `quorem._jit` has the methods that this calls. A call with tensors alone, whose
// result is one tensor, runs none of them once it is traced.
py::object call(py::handle self, const py::args& args, const py::kwargs& kwargs) {
  std::vector<Tensor> arguments = tensors_among(args);
  if (TraceCache::is_nested(arguments)) return self.attr("_function")(*args, **kwargs);
  if (arguments.size() != args.size() || !kwargs.empty()) {
    arguments.clear();
    return self.attr("_call_nested")(args, kwargs);
  }
  return JittedCall(self, args, py::none(), py::none()).run(std::move(arguments));
}

/// Guards may lead back to the jitted function, as when a model holds its own step.
void allow_collection(PyHeapTypeObject* heap_type) {
  heap_type->ht_type.tp_flags |= Py_TPFLAGS_HAVE_GC;
  heap_type->ht_type.tp_traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (!py::detail::is_holder_constructed(self)) return 0;
    for (const TraceCache::TracePointer& trace : py::handle(self).cast<TraceCache&>().traces()) {
      Py_VISIT(replay_of(*trace).owner.ptr());
    }
    return 0;
  };
}

}  // namespace

void bind_jit(py::module_& module) {
  py::class_<TraceCache>(module, "_TraceCache", py::custom_type_setup(&allow_collection))
      .def(py::init(&make_cache))
      .def("__call__", &call)
      .def("_run",
           [](py::handle self, const py::tuple& tensors, py::handle objects, py::handle arrays) {
             return JittedCall(self, tensors, objects, arrays).run(tensors_among(tensors));
           });
  module.def("_is_nested",
             [](const py::args& tensors) { return TraceCache::is_nested(tensors_among(tensors)); });
  module.def("_carrier", &carrier);
  module.def("_is_same_value",
             [](const Tensor& x, const Tensor& y) { return x.node() == y.node(); });
}

}  // namespace quorem::python
