#include "python/bindings/control_flow.h"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "core/runtime/graph/node.h"
#include "python/bindings/arguments.h"
#include "quorem/control_flow.h"

// These take flat tuples of tensors. `quorem._control_flow` flattens pytrees for them.

namespace quorem::python {
namespace {

using Flat = std::vector<Tensor>;

Flat flat_of(py::handle sequence) { return Arguments("scan").tensors(sequence); }

/// Watches one call of a body for assignments to objects that outlive it.
class BodyCall {
 public:
  BodyCall() : outer_(std::exchange(innermost, this)) {}
  BodyCall(const BodyCall&) = delete;
  BodyCall& operator=(const BodyCall&) = delete;
  ~BodyCall() { innermost = outer_; }

  void note(py::handle target) {
    const Tensor* tensor = as_tensor(target);
    if (tensor != nullptr && tensor->node()->epoch() < epoch_) {
      assigned_.emplace_back(py::weakref(target), *tensor);
    }
  }

  /// Undoes those assignments, and throws if there were any.
  void finish() const {
    const auto is_alive = [](const auto& entry) { return !entry.first().is_none(); };
    if (std::ranges::none_of(assigned_, is_alive)) return;
    py::module_::import("gc").attr("collect")();
    if (std::ranges::none_of(assigned_, is_alive)) return;
    for (const auto& [object, before] : assigned_) {
      if (Tensor* tensor = as_tensor(object())) *tensor = before;
    }
    throw std::logic_error(
        "the body of a loop or a branch assigns to a tensor from outside it, which would happen "
        "just "
        "once, as it is traced; make that tensor a carry or an operand, and return its new value");
  }

  static inline thread_local BodyCall* innermost = nullptr;

 private:
  BodyCall* outer_;
  uint64_t epoch_ = graph::BodyScope::current_epoch();
  /// Each object that held a value from outside, and that value.
  std::vector<std::pair<py::weakref, Tensor>> assigned_;
};

/// `call` returns no Python object, so that the body's own are gone by its end.
auto as_body(const auto& call) {
  BodyCall watched;
  auto result = call();
  watched.finish();
  return result;
}

auto flat_function(py::handle function) {
  return [function](const Flat& x) {
    return as_body([&] { return flat_of(function(to_python(x))); });
  };
}

std::vector<std::string> leaf_names(py::handle names) {
  std::vector<std::string> all;
  for (const py::handle name : names) all.push_back(name.cast<std::string>());
  return all;
}

py::tuple call_scan(py::handle f, py::handle init, py::handle xs, py::handle length, bool reverse,
                    py::handle names) {
  LoopOptions options{.reverse = reverse, .names = leaf_names(names)};
  if (!length.is_none()) options.length = Arguments("scan").size(length);
  const auto step = [f](const Flat& carry, const Flat& x) {
    return as_body([&] {
      const py::tuple pair = f(to_python(carry), to_python(x));
      return Scanned{flat_of(pair[0]), flat_of(pair[1])};
    });
  };
  const Scanned found = scan(step, flat_of(init), flat_of(xs), options);
  return py::make_tuple(to_python(found.carry), to_python(found.ys));
}

py::tuple call_while_loop(py::handle cond_fun, py::handle body_fun, py::handle init,
                          py::handle names) {
  const auto holds = [&](const Flat& x) { return flat_function(cond_fun)(x).front(); };
  return to_python(
      while_loop(holds, flat_function(body_fun), flat_of(init), {.names = leaf_names(names)}));
}

py::tuple call_fori_loop(py::handle lower, py::handle upper, py::handle body_fun, py::handle init,
                         py::handle names) {
  const auto body = [body_fun](const Tensor& i, const Flat& carry) {
    return as_body([&] { return flat_of(body_fun(Tensor(i), to_python(carry))); });
  };
  const Arguments read("fori_loop");
  const LoopOptions options{.names = leaf_names(names)};
  return to_python(
      as_tensor(lower) != nullptr
          ? fori_loop(read.tensor(lower), read.tensor(upper), body, flat_of(init), options)
          : fori_loop(read.size(lower), read.size(upper), body, flat_of(init), options));
}

py::tuple call_cond(const Tensor& pred, py::handle true_fun, py::handle false_fun,
                    py::handle operands, py::handle names) {
  // The results' names are known only once the first branch has been traced.
  std::vector<std::string> known;
  const auto otherwise = [&](const Flat& x) {
    known = leaf_names(names);
    return flat_function(false_fun)(x);
  };
  return to_python(cond(pred, flat_function(true_fun), otherwise, flat_of(operands), known));
}

}  // namespace

void note_assignment_in_body(py::handle target) {
  if (BodyCall::innermost != nullptr) BodyCall::innermost->note(target);
}

void bind_control_flow(py::module_& module) {
  module.def("_scan", &call_scan, Stub{"-> tuple[Sequence[Tensor], Sequence[Tensor]]"});
  module.def("_while_loop", &call_while_loop, Stub{"-> Sequence[Tensor]"});
  module.def("_fori_loop", &call_fori_loop, Stub{"-> Sequence[Tensor]"});
  module.def("_cond", &call_cond, Stub{"-> Sequence[Tensor]"});
}

}  // namespace quorem::python
