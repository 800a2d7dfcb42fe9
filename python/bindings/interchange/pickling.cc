// Roles and sizes as plain Python values, for `quorem._interchange.pickling`. Pickles hold these
// layouts.

#include <memory>
#include <string>
#include <vector>

#include "core/ir/message.h"
#include "core/runtime/graph/node.h"
#include "core/tensor/roles/roles.h"
#include "python/bindings/arguments.h"
#include "quorem/errors.h"

namespace quorem::python {
namespace {

using roles::Factors;

py::tuple state_of(const Factors& factors) {
  py::list states;
  for (const roles::Factor& factor : factors) {
    states.append(py::make_tuple(factor.name, to_python(factor.size), to_python(factor.stride),
                                 to_python(factor.whole), factor.instance,
                                 factor.parts ? state_of(*factor.parts) : py::tuple()));
  }
  return py::tuple(states);
}

Factors factors_from(py::handle states) {
  const Arguments read("unpickling");
  Factors factors;
  for (const py::handle item : states) {
    const auto state = item.cast<py::tuple>();
    Factors parts = factors_from(state[5]);
    factors.push_back(
        {state[0].cast<std::string>(), read.size(state[1]), read.size(state[2]),
         read.size(state[3]), state[4].cast<int>(),
         parts.empty() ? nullptr : std::make_shared<const Factors>(std::move(parts))});
  }
  return factors;
}

py::object roles_state(const Tensor& x) {
  if (x.roles() == nullptr) return py::none();
  py::list axes;
  for (const roles::Axis& axis : x.roles()->axes) axes.append(state_of(axis.factors));
  return py::make_tuple(py::tuple(axes), x.roles()->declared);
}

Tensor with_roles_state(const Tensor& x, const py::tuple& states, bool declared) {
  std::vector<roles::Axis> axes;
  Shape shape;
  for (const py::handle state : states) {
    axes.push_back({.factors = factors_from(state)});
    shape.push_back(axes.back().factors.empty() ? -1 : roles::size_of(axes.back().factors));
  }
  if (shape != x.shape()) {
    throw FormatError(message("unpickling: the roles are for shape ", shape, ", not ", x.shape()));
  }
  return roles::with_roles(x, std::move(axes), declared);
}

/// A word for its kind, and then what it is made of.
py::tuple size_state(const SymbolicSize& symbolic) {
  const Size& size = symbolic.value;
  const auto atom = [&](const char* kind) -> py::tuple {
    return py::make_tuple(kind, to_python(size.operands()[0]), to_python(size.operands()[1]));
  };
  switch (size.kind()) {
    case Size::Kind::Variable:
      return py::make_tuple("dim", size.name(), to_python(size.lower()), to_python(size.upper()));
    case Size::Kind::Quotient:
      return atom("quotient");
    case Size::Kind::Product:
      return atom("product");
    case Size::Kind::Minimum:
    case Size::Kind::Maximum:
      throw ShapeError(message("pickle: the size ", size, " has a meaning only in its trace"));
    default:
      py::list terms;
      for (const auto& [coefficient, term] : size.terms()) {
        terms.append(py::make_tuple(coefficient, to_python(term)));
      }
      return py::make_tuple("sum", size.offset(), terms);
  }
}

/// What Dask, and anyone else who calls `sys.getsizeof`, takes the tensor to cost.
int64_t bytes_held(const Tensor& x) {
  const graph::NodePointer& node = graph::storage(x.node());
  const size_t buffer = node->is_realized() ? node->buffer()->size() : 0;
  return static_cast<int64_t>(sizeof(graph::Node) + buffer);
}

}  // namespace

void bind_pickling(py::module_& module) {
  py::reinterpret_borrow<py::class_<Tensor>>(module.attr("Tensor"))
      .def("__reduce_ex__",
           [](py::handle x, py::handle protocol) {
             return py::module_::import("quorem._interchange.pickling")
                 .attr("reduce_tensor")(x, protocol);
           })
      .def("__sizeof__", &bytes_held);
  module.def("_roles_state", &roles_state, Stub{"-> tuple[tuple[Any, ...], bool] | None"});
  module.def("_with_roles_state", &with_roles_state);
  module.def("_size_state", &size_state);
}

}  // namespace quorem::python
