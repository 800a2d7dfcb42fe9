#include <pybind11/native_enum.h>

#include <string>

#include "codegen/ir/dtypes.h"
#include "core/ir/message.h"
#include "python/bindings/arguments.h"
#include "python/bindings/gil.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;

void bind_dtype(py::module_& module) {
  py::native_enum<DType> dtypes(
      module, "DType", "enum.Enum",
      "The type of a tensor's elements. Store its `name`, not its number.");
  for (const DType dtype : codegen::kTensorDTypes) {
    dtypes.value(std::string(to_string(dtype)).c_str(), dtype);
  }
  dtypes.finalize();
  const py::object type = module.attr("DType");
  type.attr("__module__") = "quorem";
  type.attr("__str__") =
      py::cpp_function([](DType dtype) { return to_string(dtype); }, py::is_method(type));
  type.attr("__repr__") =
      py::cpp_function([](DType dtype) { return message("quorem.", dtype); }, py::is_method(type));
  type.attr("itemsize") =
      py::module_::import("builtins")
          .attr("property")(py::cpp_function(&itemsize, "Bytes in one element."));
}

void bind_device(py::module_& module) {
  py::class_<Device>(module, "Device", "Where a tensor's memory lies and its kernels run.")
      .def(py::init([](DeviceLike name) { return Arguments("Device").device(name); }),
           "name"_a = py::none())
      .def_property_readonly("name", &Device::name, "`cpu` or `vulkan:N`.")
      .def_property_readonly("description", &Device::description, "The hardware.")
      .def("synchronize", &Device::synchronize, py::call_guard<WithoutGil>(),
           "Waits for the work that is queued on a GPU, as a timing must. Reading a value waits by "
           "itself.")
      .def("__str__", &Device::name)
      .def("__repr__", [](const Device& device) { return "Device('" + device.name() + "')"; })
      .def("__hash__", [](const Device& device) { return py::hash(py::str(device.name())); })
      .def(
          "__eq__",
          [](const Device& device, py::handle other) {
            if (py::isinstance<Device>(other)) return device == other.cast<Device>();
            return py::str(device.name()).equal(other) ||
                   (device.name() == "vulkan:0" && py::str("vulkan").equal(other));
          },
          Stub{"(self, other: object, /) -> bool"})
      .attr("__module__") = "quorem";
  module.def(
      "devices",
      [] {
        py::typing::List<Device> found;
        for (const Device& device : devices()) found.append(device);
        return found;
      },
      "The CPU, and then the Vulkan devices, discrete GPUs first.");
}

}  // namespace

void bind_types(py::module_& module) {
  bind_dtype(module);
  bind_device(module);
  bind_sizes(module);
}

}  // namespace quorem::python
