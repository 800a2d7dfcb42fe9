#pragma once

#include <pybind11/pybind11.h>

#include <utility>

#include "python/bindings/hints.h"
#include "quorem/tensor.h"

namespace quorem::python {

/// `x`, or if it follows memory that another library may write, its present values.
Tensor as_result(Tensor x);

}  // namespace quorem::python

/// Passes every returned Tensor through `as_result`. Many ops return their operand when they have
/// nothing to do, and such a result must not follow another library's later writes.
template <>
class pybind11::detail::type_caster<quorem::Tensor> : public type_caster_base<quorem::Tensor> {
 public:
  static handle cast(quorem::Tensor x, return_value_policy /*policy*/, handle parent) {
    return type_caster_base::cast(quorem::python::as_result(std::move(x)),
                                  return_value_policy::move, parent);
  }
};

namespace quorem::python {

namespace py = pybind11;

// Each adds its part to the module. Types come before the functions that use them.
void bind_types(py::module_& module);
void bind_tensor(py::module_& module);
void bind_roles(py::module_& module);
void bind_gradients(py::module_& module);
void bind_control_flow(py::module_& module);
void bind_debugging(py::module_& module);
/// Comes after all of Tensor's operators.
void bind_view_writes(py::module_& module);

// jit/
void bind_jit(py::module_& module);
void bind_guards(py::module_& module);
void bind_watch(py::module_& module);

// ops/
void bind_creation(py::module_& module);
void bind_views(py::module_& module);
void bind_joins(py::module_& module);
void bind_elementwise(py::module_& module);
void bind_dtype_functions(py::module_& module);
void bind_products(py::module_& module);
void bind_reductions(py::module_& module);
void bind_statistics(py::module_& module);
void bind_sampled_functions(py::module_& module);
void bind_indexing(py::module_& module);
void bind_quantization(py::module_& module);

// nn/
void bind_layers(py::module_& module);
void bind_spatial(py::module_& module);
void bind_recurrent(py::module_& module);
void bind_losses(py::module_& module);
void bind_optimizers(py::module_& module);
void bind_random(py::module_& module);

// inspection/
void bind_symbolic(py::module_& module);
void bind_inspection(py::module_& module);
void bind_printing(py::module_& module);
void bind_viz(py::module_& module);
void bind_installation(py::module_& module);

// interchange/
void bind_files(py::module_& module);
void bind_export(py::module_& module);
void bind_dlpack(py::module_& module);
void bind_pickling(py::module_& module);

/// Lets `inspect.signature` and the writer of the stubs read every function of the module and its
/// classes, and gives a call that does not fit its signature a short error. Comes last.
void publish_signatures(py::module_& module);

}  // namespace quorem::python
