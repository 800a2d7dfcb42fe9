#include <pybind11/native_enum.h>

#include <string>

#include "codegen/ir/dtypes.h"
#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/transforms/jit/trace.h"
#include "python/bindings/arguments.h"
#include "quorem/errors.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;

struct PythonDim : SymbolicSize {
  std::string name;
  int64_t lower;
  int64_t upper;
};

void bind_dtype(py::module_& module) {
  py::native_enum<DType> dtypes(
      module, "DType", "enum.Enum",
      "The type of a tensor's elements. Store its `name`, not its number.");
  for (const DType dtype : codegen::kDTypes) {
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

[[noreturn]] void refuse_to_guess(const std::string& question) {
  throw ShapeError(question +
                   " depends on the value of a Dim, and one trace must serve them all; narrow the "
                   "Dim, or compute with tensors and `where`");
}

bool is_at_most(const Size& left, const Size& right) {
  if (graph::provably_at_most(left, right)) return true;
  if (graph::provably_at_most(right + 1, left)) return false;
  refuse_to_guess(message("whether ", left, " <= ", right));
}

bool is_equal(const Size& left, const Size& right) {
  if (graph::provably_equal(left, right)) return true;
  if (graph::provably_at_most(left + 1, right) || graph::provably_at_most(right + 1, left)) {
    return false;
  }
  refuse_to_guess(message("whether ", left, " == ", right));
}

Size positive(const Size& divisor) {
  if (!graph::provably_at_most(1, divisor)) {
    throw ShapeError(message("a size's divisor must be positive, and ", divisor, " may not be"));
  }
  return divisor;
}

using SizeOperator = py::object (*)(const Size&, const Size&);

void def_operator(py::class_<SymbolicSize>& type, const std::string& name, SizeOperator apply,
                  const char* result, bool reflected = false) {
  type.def(
      name.c_str(),
      [=](const SymbolicSize& self, py::handle other) {
        if (PyFloat_Check(other.ptr()) && name == "__eq__") {
          refuse_to_guess(message("whether ", self.value, " equals a float"));
        }
        const bool is_size = PyIndex_Check(other.ptr()) != 0 && as_tensor(other) == nullptr;
        if (!is_size) return py::reinterpret_borrow<py::object>(Py_NotImplemented);
        const Size size = Arguments("Size").size(other);
        return reflected ? apply(size, self.value) : apply(self.value, size);
      },
      Stub{message("(self, other: _Size, /) -> ", result)});
}

void bind_sizes(py::module_& module) {
  py::class_<SymbolicSize> size(module, "Size", "An integer expression over Dims.");
  size.attr("__module__") = "quorem";
  size.def("__repr__", [](const SymbolicSize& self) { return to_string(self.value); })
      .def("__hash__",
           [](const SymbolicSize& self) {
             // In a trace it must not hash: a set or a dict would find it unequal to every int
             // without calling `__eq__`.
             if (!runtime::TraceCache::is_nested({})) return self.value.hash();
             throw py::type_error(message(
                 "the size ", self.value, " depends on the value of a Dim, so it cannot be looked ",
                 "up in a set or a dict; narrow the Dim, or compute with tensors and `where`"));
           })
      .def(
          "__neg__", [](const SymbolicSize& self) { return to_python(-self.value); },
          Stub{"-> _Size"})
      .def("__bool__", [](const SymbolicSize& self) { return !is_equal(self.value, 0); })
      .def("__index__", [](const SymbolicSize& self) -> int64_t {
        refuse_to_guess(message(self.value, " as an int"));
      });

  // In a trace it stands for an int, and `isinstance` must choose the branch that an int would.
  const py::cpp_function class_of([](py::handle self) {
    return runtime::TraceCache::is_nested({}) ? py::type::of(py::int_()) : py::type::of(self);
  });
  auto* const type = reinterpret_cast<PyTypeObject*>(size.ptr());
  py::handle(type->tp_dict)["__class__"] =
      py::module_::import("builtins").attr("property")(class_of);
  PyType_Modified(type);

  using Pair = std::pair<std::string, SizeOperator>;
  using S = const Size&;
  for (const auto& [name, apply] : {
           Pair("add", [](S x, S y) { return to_python(x + y); }),
           Pair("sub", [](S x, S y) { return to_python(x - y); }),
           Pair("mul", [](S x, S y) { return to_python(x * y); }),
           Pair("floordiv",
                [](S x, S y) { return to_python(simplify(floor_divide(x, positive(y)))); }),
           Pair("mod", [](S x, S y) { return to_python(simplify(remainder(x, positive(y)))); }),
       }) {
    def_operator(size, "__" + name + "__", apply, "_Size");
    def_operator(size, "__r" + name + "__", apply, "_Size", /*reflected=*/true);
  }
  def_operator(size, "__eq__", [](S x, S y) { return py::cast(is_equal(x, y)); }, "bool");
  def_operator(size, "__le__", [](S x, S y) { return py::cast(is_at_most(x, y)); }, "bool");
  def_operator(size, "__ge__", [](S x, S y) { return py::cast(is_at_most(y, x)); }, "bool");
  def_operator(size, "__lt__", [](S x, S y) { return py::cast(!is_at_most(y, x)); }, "bool");
  def_operator(size, "__gt__", [](S x, S y) { return py::cast(!is_at_most(x, y)); }, "bool");

  py::class_<PythonDim, SymbolicSize>(
      module, "Dim", "A size known only to lie from `lower` to `upper`, both included. See `jit`.")
      .def(py::init([](StrLike name, IntLike lower, IntLike upper) {
             const Arguments read("Dim");
             PythonDim dim{{}, read.text(name, "a name"), read.integer(lower), read.integer(upper)};
             dim.value = Dim(dim.name, dim.lower, dim.upper);
             return dim;
           }),
           "name"_a, "lower"_a, "upper"_a)
      .def_readonly("name", &PythonDim::name, "What it is called in sizes and errors.")
      .def_readonly("lower", &PythonDim::lower, "The least that it may be.")
      .def_readonly("upper", &PythonDim::upper, "The most that it may be.")
      .attr("__module__") = "quorem";
}

}  // namespace

void bind_types(py::module_& module) {
  bind_dtype(module);
  bind_device(module);
  bind_sizes(module);
}

}  // namespace quorem::python
