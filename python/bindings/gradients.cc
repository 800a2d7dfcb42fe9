#include "quorem/gradients.h"

#include "python/bindings/arguments.h"
#include "python/bindings/gil.h"
#include "quorem/transforms.h"

// These take flat tuples of tensors. Python flattens pytrees for them.

namespace quorem::python {
namespace {

std::vector<Tensor> tensors_of(py::handle sequence) { return Arguments("grad").tensors(sequence); }

// The last owner of a tape may be a thread without the GIL.
TensorFunction to_function(py::object callable) {
  const std::shared_ptr<const py::object> shared(new py::object(std::move(callable)),
                                                 &delete_with_gil<py::object>);
  return [shared](const std::vector<Tensor>& x) { return tensors_of((*shared)(to_python(x))); };
}

py::tuple call_vjp(const py::object& function, py::handle arguments) {
  Vjp found = vjp(to_function(function), tensors_of(arguments));
  return py::make_tuple(
      to_python(std::move(found.results)),
      py::cpp_function([pullback = std::move(found.pullback)](py::handle cotangents) {
        return to_python(pullback(tensors_of(cotangents)));
      }));
}

py::tuple call_value_and_grad(py::handle function, py::handle arguments) {
  const auto [value, gradients] = detail::value_and_grad(
      [&](const std::vector<Tensor>& x) {
        return Arguments("grad").tensor(function(to_python(x)));
      },
      tensors_of(arguments));
  return py::make_tuple(Tensor(value), to_python(gradients));
}

py::tuple call_custom_vjp(const py::object& function, py::handle forward, py::handle arguments) {
  const auto rule = [forward](const std::vector<Tensor>& x) {
    const py::tuple found = forward(to_python(x));
    return Vjp{tensors_of(found[0]), to_function(found[1])};
  };
  return to_python(custom_vjp(to_function(function), rule)(tensors_of(arguments)));
}

py::tuple call_jvp(const py::object& function, py::handle primals, py::handle tangents) {
  Jvp found = jvp(to_function(function), tensors_of(primals), tensors_of(tangents));
  return py::make_tuple(to_python(std::move(found.results)), to_python(std::move(found.tangents)));
}

std::vector<MappedAxis> mapped_axes(py::handle axes) {
  std::vector<MappedAxis> all;
  for (const py::handle axis : axes) {
    MappedAxis& mapped = all.emplace_back();
    if (py::isinstance<py::str>(axis)) {
      mapped = axis.cast<std::string>();
    } else if (!axis.is_none()) {
      mapped = Arguments("vmap").axis(axis);
    }
  }
  return all;
}

/// `function` returns its results and their axes.
py::tuple call_vmap(py::handle function, py::handle arguments, py::handle axes, py::handle size) {
  VmapOptions options{.in_axes = mapped_axes(axes)};
  if (!size.is_none()) options.axis_size = Arguments("vmap").size(size);
  const auto call = [&](const std::vector<Tensor>& x) {
    const py::tuple found = function(to_python(x));
    options.out_axes = mapped_axes(found[1]);
    return tensors_of(found[0]);
  };
  return to_python(detail::vmap(call, tensors_of(arguments), options));
}

}  // namespace

void bind_gradients(py::module_& module) {
  module.def("_vjp", &call_vjp,
             Stub{"(function: _TensorFunction, arguments: Sequence[Tensor], /) "
                  "-> tuple[Sequence[Tensor], _TensorFunction]"});
  module.def("_value_and_grad", &call_value_and_grad,
             Stub{"(function: Callable[[Sequence[Tensor]], Tensor], "
                  "arguments: Sequence[Tensor], /) -> tuple[Tensor, Sequence[Tensor]]"});
  module.def("_custom_vjp", &call_custom_vjp, Stub{"-> Sequence[Tensor]"});
  module.def("_jvp", &call_jvp, Stub{"-> tuple[Sequence[Tensor], Sequence[Tensor]]"});
  module.def("_vmap", &call_vmap, Stub{"-> Sequence[Tensor]"});
  for (const auto& [name, transform] :
       {std::pair("_jacfwd", &detail::jacfwd), std::pair("_jacrev", &detail::jacrev),
        std::pair("_checkpoint", &detail::checkpoint)}) {
    module.def(
        name,
        [transform](const py::object& function, py::handle arguments) {
          return to_python(transform(to_function(function), tensors_of(arguments)));
        },
        Stub{"-> Sequence[Tensor]"});
  }
  module.def("_stop_gradient", &stop_gradient);
}

}  // namespace quorem::python
