#include <exception>
#include <utility>

#include "python/bindings/arguments.h"
#include "python/bindings/bindings.h"
#include "python/bindings/errors.h"
#include "python/bindings/interchange/address_trace.h"
#include "python/bindings/interruption.h"
#include "python/bindings/numerics/numerics.h"
#include "python/bindings/source_lines.h"
#include "quorem/debug.h"
#include "quorem/errors.h"

namespace quorem::python {

namespace {

void bind_errors(py::module_& module) {
  bind_error<ShapeError>(module, "quorem", "ShapeError", PyExc_ValueError,
                         "Shapes, axes or sizes that an operation cannot take.");
  bind_error<AxisError>(
      module, "quorem", "AxisError",
      py::make_tuple(module.attr("ShapeError"), py::handle(PyExc_IndexError)).ptr(),
      "An axis that a tensor does not have. It is a ShapeError and an IndexError.");
  bind_error<DTypeError>(module, "quorem", "DTypeError", PyExc_TypeError,
                         "A dtype that an operation cannot take, or a value that it cannot hold.");
  bind_error<RoleError>(module, "quorem", "RoleError", PyExc_ValueError,
                        "Roles that disagree, or a pattern or an equation that is malformed.");
  bind_error<FormatError>(
      module, "quorem", "FormatError", PyExc_ValueError,
      "A file is damaged, is in a format that cannot be read, or does not hold what was expected.");
  bind_error<CompileError>(module, "quorem", "CompileError", PyExc_RuntimeError,
                           "A kernel could not be compiled or loaded.");
  bind_error<DeviceError>(module, "quorem", "DeviceError", PyExc_RuntimeError,
                          "A device is missing, lost, or unable to do what was asked.");
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    // These name the user's files, whose paths need not be UTF-8.
    const auto raise = [](PyObject* type, const std::exception& error) {
      py::set_error(type, decode_path(error.what()));
    };
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const FloatingPointError& error) {
      raise(PyExc_FloatingPointError, error);
    } catch (const IndexError& error) {
      raise(PyExc_IndexError, error);
    }
  });
}

/// Sets `__all__` to what the package `quorem` takes from the module: the public functions, and the
/// classes that have their home there.
void list_exports(py::module_& module) {
  py::list names;
  for (const auto& [name, value] : py::dict(module.attr("__dict__"))) {
    const bool is_at_home =
        !PyType_Check(value.ptr()) || py::str("quorem").equal(py::getattr(value, "__module__"));
    if (is_at_home && !name.cast<std::string>().starts_with('_')) names.append(name);
  }
  module.attr("__all__") = names;
}

}  // namespace
}  // namespace quorem::python

PYBIND11_MODULE(_core, module) {
  namespace python = quorem::python;
  // `publish_signatures` starts each docstring with a signature that CPython can parse instead.
  pybind11::options options;
  options.disable_function_signatures();

  module.attr("__version__") = QUOREM_VERSION;
  python::provide_source_lines();
  python::provide_interruption();
  python::bind_errors(module);
  python::bind_types(module);
  python::bind_tensor(module);
  python::bind_creation(module);
  python::bind_views(module);
  python::bind_joins(module);
  python::bind_elementwise(module);
  python::bind_dtype_functions(module);
  python::bind_products(module);
  python::bind_reductions(module);
  python::bind_statistics(module);
  python::bind_sampled_functions(module);
  python::bind_indexing(module);
  python::bind_quantization(module);
  python::bind_fft(module);
  python::bind_linalg(module);
  pybind11::module_ nn = module.def_submodule("_nn");
  python::bind_layers(nn);
  python::bind_spatial(nn);
  python::bind_recurrent(nn);
  python::bind_losses(nn);
  python::bind_optimizers(module);
  pybind11::module_ random = module.def_submodule("_random");
  python::bind_random(random);
  python::bind_symbolic(module);
  python::bind_inspection(module);
  python::bind_printing(module);
  python::bind_roles(module);
  python::bind_jit(module);
  python::bind_guards(module);
  python::bind_watch(module);
  python::bind_gradients(module);
  python::bind_control_flow(module);
  python::bind_debugging(module);
  python::bind_files(module);
  python::bind_export(module);
  python::bind_dlpack(module);
  python::bind_address_trace(module);
  python::bind_pickling(module);
  python::bind_viz(module);
  python::bind_installation(module);
  python::bind_view_writes(module);
  python::list_exports(module);
  python::publish_signatures(module);
}
