// Traces that read another library's memory by its address, for `quorem._torch`. They have no
// guards and take no snapshots: the caller vouches for the types, and keeps the memory alive.

#include "python/bindings/interchange/address_trace.h"

#include <pybind11/stl.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "backends/device.h"
#include "core/ir/sizes.h"
#include "core/runtime/graph/node.h"
#include "core/tensor/checks.h"
#include "core/transforms/jit/trace.h"
#include "python/bindings/arguments.h"
#include "python/bindings/gil.h"
#include "quorem/creation.h"

namespace quorem::python {
namespace {

/// The row-major array at `address`, whose sizes are constants. It is copied only if it is not
/// aligned to its elements.
Tensor at_address(uintptr_t address, DType dtype, Shape shape) {
  size_t bytes = itemsize(dtype);
  for (const Size& size : shape) bytes *= size.offset();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch gives addresses as ints.
  const auto* const data = reinterpret_cast<const std::byte*>(address);
  if (bytes != 0 && data == nullptr) throw py::buffer_error("a tensor has no memory");
  if (bytes == 0 || address % itemsize(dtype) != 0) {
    return from_bytes(std::span(data, bytes), shape, dtype, Device("cpu"));
  }
  return Tensor(std::make_shared<graph::Node>(backends::borrow_host_memory(data, bytes, nullptr),
                                              dtype, std::move(shape)));
}

Tensor cpu_placeholder(DType dtype, py::handle sizes) {
  Shape shape = Arguments("placeholder").shape(sizes);
  ops::check_shape("placeholder", shape);
  return Tensor(std::make_shared<graph::Node>(graph::Input{}, dtype, std::move(shape),
                                              backends::cpu_device()));
}

class AddressTrace {
 public:
  AddressTrace(py::handle placeholders, py::handle dims, py::handle results, bool is_hot)
      : dims_(Arguments("trace").shape(dims)),
        trace_(Arguments("trace").tensors(placeholders), dims_, {},
               {.results = Arguments("trace").tensors(results), .is_hot = is_hot}) {}

  /// A result may share an argument's memory.
  py::tuple replay(const std::vector<uintptr_t>& addresses,
                   const std::vector<uint64_t>& dim_values) const {
    const std::span<const runtime::TensorType> types = trace_.arguments();
    if (addresses.size() != types.size() || dim_values.size() != dims_.size()) {
      throw py::value_error("a trace takes an address for each argument and a value for each Dim");
    }
    std::vector<Tensor> inputs;
    inputs.reserve(types.size());
    for (size_t k = 0; k < types.size(); ++k) {
      Shape shape = types[k].shape;
      for (Size& size : shape) {
        if (!size.is_constant()) size = graph::evaluate(size, {dims_, dim_values});
      }
      inputs.push_back(at_address(addresses[k], types[k].dtype, std::move(shape)));
    }
    std::vector<Tensor> results;
    {
      const WithoutGil release;
      results = trace_.replay(inputs, dim_values);
    }
    return to_python(std::move(results));
  }

 private:
  Shape dims_;
  runtime::JitTrace trace_;
};

}  // namespace

void bind_address_trace(py::module_& module) {
  module.def("_placeholder", &cpu_placeholder);
  module.def("_at_address", [](uintptr_t address, DType dtype, const std::vector<int64_t>& sizes) {
    return at_address(address, dtype, Shape(sizes.begin(), sizes.end()));
  });
  py::class_<AddressTrace>(module, "_AddressTrace")
      .def(py::init<py::handle, py::handle, py::handle, bool>())
      .def("replay", &AddressTrace::replay);
}

}  // namespace quorem::python
