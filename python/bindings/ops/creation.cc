#include "quorem/creation.h"

#include <complex>
#include "core/tensor/checks.h"
#include "python/bindings/arguments.h"
#include "quorem/manipulation.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;
using ScalarOrTensor = Hint<"_Scalar | Tensor">;

/// A diagonal's offset, saturated to int64: a larger one lies outside every matrix either way.
int64_t diagonal_number(const Arguments& read, handle k) {
  return PyLong_Check(k.ptr()) ? PyNumber_AsSsize_t(k.ptr(), nullptr) : read.integer(k);
}

Tensor filled_with(const Tensor& value, const Shape& shape, DType dtype, const Device& device) {
  const Tensor placed = value.device() == device ? value : realized(value).to_device(device);
  return ops::checked_broadcast("full", placed.astype(dtype), shape);
}

bool is_complex_number(const Arguments& read, handle number) {
  if (const Tensor* tensor = as_tensor(number)) return is_complex(tensor->dtype());
  const std::optional<Scalar> scalar = read.try_scalar(number);
  return scalar && std::holds_alternative<std::complex<double>>(scalar->value());
}

/// A tensor is read at once, since the result's shape depends on it.
Scalar bound_of_range(const Arguments& read, handle bound) {
  return as_tensor(bound) != nullptr ? read.scalar(bound.attr("item")()) : read.scalar(bound);
}

}  // namespace

void bind_creation(py::module_& module) {
  module.def(
      "full",
      [](ShapeLike shape, ScalarOrTensor value, DTypeLike dtype, DeviceLike device) {
        const Arguments read("full");
        if (const Tensor* elements = as_tensor(value)) {
          return filled_with(*elements, read.shape(shape),
                             read.optional_dtype(dtype).value_or(elements->dtype()),
                             read.optional_device(device).value_or(elements->device()));
        }
        return full(read.shape(shape), read.scalar(value), read.optional_dtype(dtype),
                    read.device(device));
      },
      "shape"_a, "fill_value"_a, or_none("dtype"), py::kw_only(), or_none("device"),
      "One value everywhere. It may be a tensor, which broadcasts.");
  module.def(
      "full_like",
      [](TensorLike x, ScalarOrTensor value, DTypeLike dtype, DeviceLike device) {
        const Arguments read("full_like", {value});
        if (const Tensor* elements = as_tensor(value)) {
          const Tensor like = read.tensor(x);
          return filled_with(*elements, like.shape(),
                             read.optional_dtype(dtype).value_or(like.dtype()),
                             read.optional_device(device).value_or(like.device()));
        }
        return full_like(read.tensor(x), read.scalar(value), read.optional_dtype(dtype),
                         read.optional_device(device));
      },
      "x"_a, py::pos_only(), "fill_value"_a, or_none("dtype"), py::kw_only(), or_none("device"),
      "One value, in the shape of x, and by default its dtype and device.");
  const auto filled = [&](const char* name, decltype(&zeros) make, const char* doc) {
    module.def(
        name,
        [name, make](ShapeLike shape, DTypeLike dtype, DeviceLike device) {
          const Arguments read(name);
          return make(read.shape(shape), read.optional_dtype(dtype).value_or(DType::Float32),
                      read.device(device));
        },
        "shape"_a, or_none("dtype"), py::kw_only(), or_none("device"), doc);
  };
  filled("zeros", zeros, "Zeros, by default in float32.");
  filled("ones", ones, "Ones, by default in float32.");
  filled("empty", empty, "The same as `zeros`, since a value is never uninitialised.");
  const auto filled_like = [&](const char* name, decltype(&zeros_like) make, const char* doc) {
    module.def(
        name,
        [name, make](TensorLike x, DTypeLike dtype, DeviceLike device) {
          const Arguments read(name);
          return make(read.tensor(x), read.optional_dtype(dtype), read.optional_device(device));
        },
        "x"_a, py::pos_only(), or_none("dtype"), py::kw_only(), or_none("device"), doc);
  };
  filled_like("zeros_like", zeros_like,
              "Zeros in the shape of x, and by default its dtype and device.");
  filled_like("ones_like", ones_like,
              "Ones in the shape of x, and by default its dtype and device.");
  filled_like("empty_like", empty_like, "The same as `zeros_like`.");
  module.def(
      "arange",
      [](ScalarOrTensor start, ScalarOrTensor stop, ScalarOrTensor step, DTypeLike dtype,
         DeviceLike device) {
        const Arguments read("arange");
        return arange(stop.is_none() ? 0 : bound_of_range(read, start),
                      bound_of_range(read, stop.is_none() ? start : stop),
                      bound_of_range(read, step), read.optional_dtype(dtype), read.device(device));
      },
      "start"_a, py::pos_only(), or_none("stop"), "step"_a = 1, py::kw_only(), or_none("dtype"),
      or_none("device"), "start, start + step, ... before stop. One bound is the stop.");
  module.attr("Tensor").attr("arange") = py::staticmethod(module.attr("arange"));
  module.def(
      "linspace",
      [](Hint<"SupportsFloat | complex"> start, Hint<"SupportsFloat | complex"> stop, IntLike count,
         DTypeLike dtype, DeviceLike device, bool endpoint) {
        const Arguments read("linspace");
        if (is_complex_number(read, start) || is_complex_number(read, stop)) {
          const auto end = [&](handle number) {
            const py::object z = py::module_::import("builtins").attr("complex")(number);
            return std::complex(read.real(z.attr("real")), read.real(z.attr("imag")));
          };
          return linspace(end(start), end(stop), read.integer(count), endpoint,
                          read.optional_dtype(dtype).value_or(DType::Complex64),
                          read.device(device));
        }
        return linspace(read.real(start), read.real(stop), read.integer(count), endpoint,
                        read.optional_dtype(dtype).value_or(DType::Float32), read.device(device));
      },
      "start"_a, "stop"_a, py::pos_only(), "num"_a = 50, py::kw_only(), or_none("dtype"),
      or_none("device"), "endpoint"_a = true,
      "num evenly spaced values, by default in float32. An integer dtype rounds them down.");
  module.def(
      "meshgrid",
      [](const py::args& vectors, handle indexing) {
        const Arguments read("meshgrid", {vectors});
        const bool is_xy = read.choice("indexing", indexing, {"xy", "ij"}) == 0;
        return to_python(meshgrid(read.tensors(vectors),
                                  is_xy ? GridIndexing::Cartesian : GridIndexing::Matrix));
      },
      "indexing"_a = "xy",
      Stub{"(*arrays: _Tensor, indexing: Literal['xy', 'ij'] = 'xy') -> tuple[Tensor, ...]"},
      "Each vector, repeated along an axis for each of the others. 'xy' swaps the first two axes.");
  module.def(
      "eye",
      [](SizeLike rows, SizeLike columns, IntLike k, DTypeLike dtype, DeviceLike device) {
        const Arguments read("eye");
        return eye(read.size(rows), read.size(columns.is_none() ? rows : columns),
                   diagonal_number(read, k), read.optional_dtype(dtype).value_or(DType::Float32),
                   read.device(device));
      },
      "n_rows"_a, or_none("n_cols"), py::pos_only(), "k"_a = 0, py::kw_only(), or_none("dtype"),
      or_none("device"), "Ones on the kth diagonal above the main one.");
  for (const auto& [name, keep] : {std::pair("tril", &tril), std::pair("triu", &triu)}) {
    module.def(
        name,
        [name, keep](TensorLike x, IntLike k) {
          const Arguments read(name);
          return keep(read.tensor(x), diagonal_number(read, k));
        },
        "x"_a, py::pos_only(), "k"_a = 0,
        "One triangle of the last two axes, up to and including the kth diagonal.");
  }
}

}  // namespace quorem::python
