#include <algorithm>
#include <memory>
#include <string>

#include "backends/copy.h"
#include "core/ir/message.h"
#include "core/ir/origin.h"
#include "core/runtime/graph/node.h"
#include "core/tensor/operands.h"
#include "core/tensor/reads.h"
#include "core/tensor/tape.h"
#include "python/bindings/arguments.h"
#include "python/bindings/gil.h"
#include "python/bindings/view_writes.h"
#include "quorem/quorem.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;

/// Other threads run while this one waits for a GPU.
Tensor moved_to(const Tensor& realised, const Device& device) {
  if (realised.device() == device) return realised;
  const WithoutGil release;
  return realised.to_device(device);
}

/// A realised tensor's bytes, lent to Python read-only.
class Memory {
 public:
  explicit Memory(const Tensor& tensor) {
    gradients::refuse_recorded("read", tensor);
    const Tensor on_host =
        moved_to(realized(tensor.format() ? tensor.contiguous() : tensor), Device("cpu"));
    bytes_ = on_host.size() * itemsize(on_host.dtype());
    buffer_ = on_host.node()->buffer();
    // A mapped file is copied, since an array could not detect that the file had changed.
    if (buffer_->mapping != nullptr) buffer_ = backends::copy_of(*buffer_);
    ++buffer_->outside_readers;
  }
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() { --buffer_->outside_readers; }

  py::buffer_info info() const {
    return {static_cast<const uint8_t*>(buffer_->host_data()), bytes_};
  }

 private:
  backends::BufferPointer buffer_;
  int64_t bytes_;
};

py::object from_buffer(const py::buffer& source, ShapeLike shape, DType dtype, DeviceLike device,
                       bool share) {
  const Arguments read("asarray");
  // The last owner may be a thread that runs kernels.
  const std::shared_ptr<const py::buffer_info> view(new py::buffer_info(source.request()),
                                                    &delete_with_gil<py::buffer_info>);
  const std::span bytes(static_cast<const std::byte*>(view->ptr), view->size * view->itemsize);
  return sharing(share ? borrow(bytes, read.shape(shape), dtype, view)
                       : from_bytes(bytes, read.shape(shape), dtype, read.device(device)));
}

/// `f(1, 2)` and `f((1, 2))` alike.
py::handle spread(const py::args& args) {
  return args.size() == 1 ? py::handle(args[0].ptr()) : py::handle(args);
}

Tensor transpose(const Tensor& x, const py::args& args) {
  std::vector<int> axes = Arguments("transpose").axis_list(spread(args));
  if (args.size() == 2) return x.transpose(axes[0], axes[1]);
  if (args.empty()) {
    for (int axis = x.ndim() - 1; axis >= 0; --axis) axes.push_back(axis);
  }
  return x.permute(axes);
}

std::vector<Tensor> tensors_in(const py::args& trees) {
  const auto pytrees = [] { return py::module_::import("quorem._pytrees"); };
  py::list found;
  for (const py::handle tree : trees) {
    const bool is_container =
        as_tensor(tree) == nullptr && !pytrees().attr("children")(tree).is_none();
    if (is_container) {
      pytrees().attr("flatten")(tree, found);
    } else {
      found.append(tree);
    }
  }
  return Arguments("realize").tensors(found);
}

void realize_without_gil(const std::vector<Tensor>& tensors) {
  abandon_dead_views();
  if (std::ranges::all_of(tensors, &Tensor::is_realized)) return realize(tensors);
  const WithoutGil release;
  realize(tensors);
}

bool is_temporary(PyObject* object) {
#if PY_VERSION_HEX >= 0x030e0000
  return PyUnstable_Object_IsUniqueReferencedTemporary(object) != 0;
#else
  return Py_REFCNT(object) == 1;
#endif
}

void set(Tensor& x, py::handle key, py::handle values) {
  const graph::OriginScope scope("assignment");
  const Arguments read("assignment", x.device());
  const std::vector<Subscript> subscripts = read.subscripts(key);
  if (!is_sequence(values)) return x.set(subscripts, read.operand(values));
  // By way of the default dtypes, floats would be rounded and integers would wrap.
  x.set(subscripts,
        read.tensor(interchange("asarray")(values, x.dtype(), "device"_a = x.device())));
}

// A type slot, since a method's argument tuple would hide how many references the caller holds.
int assign_subscript(PyObject* self, PyObject* key, PyObject* values) {
  if (values == nullptr) {
    PyErr_SetString(PyExc_TypeError, "a Tensor's elements cannot be deleted");
    return -1;
  }
  mark_stored(values, self);
  if (is_temporary(self)) {
    PyErr_SetString(PyExc_ValueError,
                    "assignment to a temporary tensor would be lost, since tensors are values; "
                    "write x[i, j] = v, not x[i][j] = v");
    return -1;
  }
  try {
    const Py_ssize_t references = Py_REFCNT(self);
    Assignment assignment(self);
    set(*as_tensor(self), key, values);
    assignment.finish_statement(references);
    return 0;
  } catch (...) {
    py::detail::try_translate_exceptions();
    return -1;
  }
}

py::object item(const Tensor& x) {
  if (x.size() != 1) {
    throw ShapeError(message("a tensor of shape ", x.shape(), " is not one number; ",
                             "index it, or reduce it with any(), all() or sum()"));
  }
  return interchange("to_numbers")(x).attr("item")();
}

void bind_properties(py::class_<Tensor>& type) {
  type.def_property_readonly(
          "shape", [](const Tensor& x) { return to_python(x.shape()); }, "The size of each axis.")
      .def_property_readonly("ndim", &Tensor::ndim, "The number of axes.")
      .def_property_readonly(
          "size", [](const Tensor& x) { return to_python(symbolic::element_count(x.shape())); },
          Stub{"-> int"}, "The number of elements.")
      .def_property_readonly(
          "nbytes",
          [](const Tensor& x) {
            const graph::Node& stored = *graph::storage(x.node());
            return to_python(symbolic::element_count(stored.shape()) * itemsize(stored.dtype()));
          },
          Stub{"-> int"}, "The bytes that its elements take once it is realised.")
      .def_property_readonly("dtype", &Tensor::dtype, "The type of its elements.")
      .def_property_readonly("device", &Tensor::device,
                             "Where its memory lies and its kernels run.")
      .def_property_readonly("is_realized", &Tensor::is_realized,
                             "Whether its values have been computed.")
      .def_property_readonly(
          "T",
          py::cpp_function([](const Tensor& x) { return transpose(x, py::args()); },
                           ReturnsViews()),
          "With the axes reversed.")
      .def_property_readonly("mT", py::cpp_function(&matrix_transpose, ReturnsViews()),
                             "With the last two axes swapped.")
      .def("__len__", [](const Tensor& x) {
        if (x.ndim() == 0) throw py::type_error("a tensor of shape () has no length");
        return py::int_(to_python(x.shape(0)));
      });
}

void bind_view_methods(py::class_<Tensor>& type) {
  const Stub of_sizes{"(self, *shape: _Size) -> Tensor"};
  const Stub of_shape{"(self, shape: Sequence[_Size], /) -> Tensor"};
  const Stub of_axes{"(self, *axes: int) -> Tensor"};
  const Stub of_axis_list{"(self, axes: Sequence[int], /) -> Tensor"};

  type.def(
          "reshape",
          [](const Tensor& x, const py::args& shape) {
            return x.reshape(Arguments("reshape").shape(spread(shape)));
          },
          ReturnsViews(), of_sizes, of_shape,
          "The same elements in row-major order. One size may be -1, for whatever is left.")
      .def(
          "permute",
          [](const Tensor& x, const py::args& axes) {
            return x.permute(Arguments("permute").axis_list(spread(axes)));
          },
          ReturnsViews(), of_axes, of_axis_list, "Axis k of the result is axis axes[k].")
      .def("transpose", &transpose, ReturnsViews(), of_axes, of_axis_list,
           "Two ints swap those axes; a tuple, or three or more, permute; none reverse them all.")
      .def(
          "expand",
          [](const Tensor& x, const py::args& shape) {
            return x.expand(Arguments("expand").shape(spread(shape)));
          },
          ReturnsViews(), of_sizes, of_shape,
          "Repeats axes of size 1 and adds leading ones. A size of -1 keeps its axis.")
      .def(
          "unsqueeze",
          [](const Tensor& x, IntLike axis) {
            return expand_dims(x, Arguments("unsqueeze").axis(axis));
          },
          "dim"_a, ReturnsViews(), "Adds an axis of size 1.")
      .def(
          "flip",
          [](const Tensor& x, const py::args& axes) {
            return x.flip(axes.empty() ? Axes() : Arguments("flip").axes(spread(axes)));
          },
          ReturnsViews(), of_axes, of_axis_list, "Reverses the given axes, or all.")
      .def(
          "shrink",
          [](const Tensor& x, Hint<"_Pairs"> ranges) {
            return x.shrink(Arguments("shrink").pairs(ranges));
          },
          "ranges"_a, ReturnsViews(), "Keeps one (start, stop) of each axis.")
      .def(
          "pad",
          [](const Tensor& x, Hint<"_Shape | _Pairs"> widths, ScalarLike value) {
            const Arguments read("pad");
            return x.pad(read.widths(widths, x.ndim()), read.scalar(value));
          },
          "widths"_a, "value"_a = 0, "Adds (before, after) elements of `value` to each axis.")
      .def(
          "__getitem__",
          [](const Tensor& x, py::handle key) {
            const graph::OriginScope scope("indexing");
            return x[Arguments("indexing", x.device()).subscripts(key)];
          },
          ReturnsViews(), Stub{"(self, key: _Key, /) -> Tensor"})
      .def("_assign",
           [](py::handle x, const Tensor& value, bool is_used) {
             Assignment assignment(x);
             *as_tensor(x) = value;
             assignment.finish(is_used);
           })
      .def(
          "_alias", [](const Tensor& x) { return sharing(x); }, Stub{"-> Tensor"})
      .def("__iter__", &rows_of, Stub{"-> Iterator[Tensor]"});
}

py::object operators(const char* name) {
  return py::module_::import("quorem._interchange.operators").attr(name);
}

void bind_values(py::class_<Tensor>& type) {
  type.def(
          "realize",
          [](py::object self) {
            realize_without_gil({self.cast<Tensor>()});
            return self;
          },
          Stub{"-> Self"},
          "Computes the values now, lets go of what they came from, and returns this tensor.")
      .def("contiguous", &Tensor::contiguous,
           "The same values, given a buffer of their own when they are computed.")
      .def("copy", &reads::unshared,
           "The same values in another object, for assigning to one alone. It copies no memory, "
           "unless that is another library's or a file's.")
      .def(
          "to_device",
          [](const Tensor& x, DeviceLike name, Hint<"None"> stream) {
            if (!stream.is_none())
              throw py::value_error("to_device: there are no streams; pass None");
            const Device device = Arguments("to_device").device(name);
            return device == x.device() ? x : moved_to(realized(x), device);
          },
          "device"_a, py::kw_only(), or_none("stream"),
          "Computes the tensor and copies it, unless it is there already.")
      .def(
          "numpy", [](py::handle x) { return interchange("to_numpy")(x); }, Stub{"-> NDArray[Any]"},
          "A read-only NumPy array that shares the tensor's memory.")
      .def(
          "tolist", [](py::handle x) { return interchange("to_numbers")(x).attr("tolist")(); },
          Stub{"-> Any"}, "Nested lists of Python numbers.")
      .def("item", &item, Stub{"-> Any"}, "The only element, as a Python number.")
      .def(
          "__array__",
          [](py::handle x, Hint<"DTypeLike"> dtype, Hint<"bool"> copy) {
            return interchange("to_numpy")(x, dtype, copy);
          },
          "dtype"_a = py::none(), "copy"_a = py::none(), Stub{"-> NDArray[Any]"})
      .def("__array_function__",
           [](py::handle /*x*/, py::handle function, py::handle /*types*/, py::handle args,
              py::handle kwargs) { return interchange("call_numpy")(function, args, kwargs); })
      .def("__array_ufunc__",
           [](py::handle /*x*/, const py::args& args, const py::kwargs& kwargs) {
             return operators("call_ufunc")(*args, **kwargs);
           })
      .def_static("__torch_function__",
                  [](const py::args& args, const py::kwargs& kwargs) {
                    return operators("call_torch")(*args, **kwargs);
                  })
      .def(
          "__array_namespace__",
          [](py::handle /*x*/, StrLike version) {
            return py::module_::import("quorem._namespace").attr("namespace")(version);
          },
          py::kw_only(), or_none("api_version"), Stub{"-> ModuleType"})
      .def(
          "__contains__",
          [](const Tensor& x, py::handle value) {
            return item(any(equal(x, Arguments("in").operand(value))));
          },
          Stub{"(self, value: _Operand, /) -> bool"})
      .def("__bool__", [](const Tensor& x) { return py::bool_(item(x)); })
      .def(
          "__int__", [](const Tensor& x) { return py::int_(item(x)) + py::int_(0); },
          Stub{"-> int"})
      .def("__float__", [](const Tensor& x) { return py::float_(item(x)); })
      .def(
          "__round__",
          [](const Tensor& x, IntLike digits) {
            return py::module_::import("builtins").attr("round")(item(x), digits);
          },
          or_none("ndigits"), Stub{"-> float"})
      .def(
          "__complex__",
          [](const Tensor& x) { return py::module_::import("builtins").attr("complex")(item(x)); },
          Stub{"-> complex"})
      .def(
          "__index__",
          [](const Tensor& x) {
            if (!is_integer(x.dtype()) || x.ndim() != 0) {
              throw DTypeError(message("a ", x.dtype(), " tensor of shape ", x.shape(),
                                       " cannot stand for an int"));
            }
            return item(x);
          },
          Stub{"-> int"})
      .def("__format__",
           [](py::handle x, const py::str& specification) -> py::object {
             if (py::len(specification) == 0) return py::str(x);
             return item(x.cast<const Tensor&>()).attr("__format__")(specification);
           })
      .def("__repr__",
           [](Tensor x) {  // NOLINT(performance-unnecessary-value-param): outlives the GIL.
             abandon_dead_views();
             const WithoutGil release;
             return to_string(x);
           })
      .def("__copy__", &reads::unshared)
      .def(
          "__deepcopy__", [](const Tensor& x, py::handle /*memo*/) { return reads::unshared(x); },
          Stub{"(self, memo: object, /) -> Tensor"});
}

}  // namespace

void bind_tensor(py::module_& module) {
  py::class_<Tensor> type(module, "Tensor", py::is_final(),
                          py::custom_type_setup([](PyHeapTypeObject* heap_type) {
                            heap_type->as_mapping.mp_ass_subscript = assign_subscript;
                            prepare_for_views(*heap_type);
                          }),
                          "A value with a shape and a dtype, computed when it is first read.");
  type.attr("__module__") = "quorem";
  // Makes a tensor of `other + tensor` for the libraries that ask, such as SciPy's sparse arrays.
  type.attr("__array_priority__") = 1000;
  type.def(
      py::init([](AnyObject data, DTypeLike dtype, DeviceLike device) {
        return interchange("asarray")(data, "dtype"_a = dtype, "device"_a = device).cast<Tensor>();
      }),
      "data"_a, py::kw_only(), "dtype"_a = py::none(), "device"_a = py::none());
  bind_properties(type);
  bind_view_methods(type);
  bind_values(type);

  py::class_<Memory>(module, "_Memory", py::buffer_protocol())
      .def(py::init<const Tensor&>())
      .def_buffer(&Memory::info);
  module.def("_has_value",
             [](const Tensor& x) { return reads::has_value(x) && !gradients::is_recorded(x); });
  module.def("_has_users", [](const Tensor& x) { return x.node().use_count() > 1; });
  module.def("_from_buffer", &from_buffer,
             Stub{"(data: NDArray[Any] | memoryview, shape: _Shape, dtype: DType, "
                  "device: _Device | None, share: bool, /) -> Tensor"});
  module.def(
      "realize", [](const py::args& args) { realize_without_gil(tensors_in(args)); },
      Stub{"(*tensors: Tensor | Sequence[Any] | dict[Any, Any]) -> None"},
      "Computes tensors, or lists, tuples and dicts of them, in one plan, so that they share "
      "work.");
}

}  // namespace quorem::python
