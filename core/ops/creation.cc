#include "quorem/creation.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "backends/device.h"
#include "core/graph/sizes.h"
#include "core/message.h"
#include "core/ops/checks.h"
#include "core/ops/primitives.h"
#include "core/ops/promotion.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/symbolic/simplify.h"

namespace quorem {
namespace {

void check_bytes(std::string_view name, std::span<const std::byte> bytes, const Shape& shape,
                 DType dtype) {
  ops::check_shape(name, shape);
  const std::optional<int64_t> count = graph::constant_count(shape);
  if (!count || !std::ranges::all_of(shape, &Size::is_constant) ||
      *count * itemsize(dtype) != std::ssize(bytes)) {
    throw ShapeError(message(name, ": ", bytes.size(), " bytes, or ",
                             bytes.size() / itemsize(dtype), " elements of ", dtype,
                             ", do not fill the shape ", shape, " exactly"));
  }
  if (dtype == DType::Bool &&
      std::ranges::any_of(bytes, [](std::byte byte) { return byte > std::byte{1}; })) {
    throw DTypeError(message(name, ": a bool's byte must be 0 or 1; load them as uint8 and cast"));
  }
}

Size to_size(const Scalar& scalar) {
  if (const auto* size = std::get_if<Size>(&scalar.value())) return *size;
  if (const auto* integer = std::get_if<int64_t>(&scalar.value())) return *integer;
  if (const auto* flag = std::get_if<bool>(&scalar.value())) return *flag ? 1 : 0;
  throw DTypeError("arange: the bounds must fit int64");
}

Tensor integer_range(const Size& start, const Size& stop, const Size& step, DType dtype,
                     const Device& device) {
  if (!step.is_constant()) throw ShapeError("arange: the step cannot depend on a Dim");
  const Size steps =
      step.offset() > 0 ? ceil_divide(stop - start, step) : ceil_divide(start - stop, -step);
  const Size count = symbolic::simplify(symbolic::maximum(steps, 0));
  ops::check_shape("arange", {count});
  const Size last = start + (count - 1) * step;
  if (count != 0 && (!ops::fits(start, dtype) || (last.is_constant() && !ops::fits(last, dtype)))) {
    throw DTypeError(message("arange: the values from ", start, " to ", last,
                             " are out of range for ", dtype, "; ask for a wider dtype"));
  }
  if (step == 1) return primitives::iota(start, count, device).astype(dtype);
  return (primitives::iota(0, count, device) * Scalar(step) + Scalar(start)).astype(dtype);
}

Tensor float_range(double start, double stop, double step, DType dtype, const Device& device) {
  const double count = std::ceil((stop - start) / step);
  if (std::isnan(count) || count >= 0x1p63) {
    throw ShapeError("arange: the number of values overflows; the bounds must be finite");
  }
  const auto size = static_cast<int64_t>(std::max(count, 0.0));
  ops::check_shape("arange", {size});
  return (primitives::iota(0, size, device).astype(DType::Float64) * step + start).astype(dtype);
}

/// How far above the main diagonal each cell of the last two axes lies.
Tensor diagonal_of_cells(std::string_view name, const Shape& shape, const Device& device) {
  if (shape.size() < 2) {
    throw ShapeError(message(name, ": needs two axes or more, but the shape is ", shape));
  }
  const Shape matrix(shape.end() - 2, shape.end());
  ops::check_shape(name, matrix);
  return primitives::coordinate(matrix, 1, device) - primitives::coordinate(matrix, 0, device);
}

}  // namespace

Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                  const Device& device) {
  check_bytes("asarray", bytes, shape, dtype);
  backends::BufferPointer buffer = device.backend().allocate(bytes.size());
  if (!bytes.empty()) buffer->write(bytes);
  return primitives::input(std::move(buffer), dtype, shape);
}

Tensor borrow(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
              std::shared_ptr<const void> owner) {
  check_bytes("borrow", bytes, shape, dtype);
  if (reinterpret_cast<uintptr_t>(bytes.data()) % itemsize(dtype) != 0) {
    throw std::invalid_argument(
        message("borrow: the memory is not aligned for ", dtype, "; copy it with from_bytes"));
  }
  return primitives::input(
      backends::borrow_host_memory(bytes.data(), bytes.size(), std::move(owner)), dtype, shape);
}

Tensor full(const Shape& shape, const Scalar& value, std::optional<DType> dtype,
            const Device& device) {
  ops::check_shape("full", shape);
  return primitives::broadcast(
      ops::to_tensor("full", value, dtype.value_or(ops::default_dtype(value)), device), shape);
}

Tensor zeros(const Shape& shape, DType dtype, const Device& device) {
  ops::check_shape("zeros", shape);
  return full(shape, 0, dtype, device);
}

Tensor ones(const Shape& shape, DType dtype, const Device& device) {
  ops::check_shape("ones", shape);
  return full(shape, 1, dtype, device);
}

Tensor empty(const Shape& shape, DType dtype, const Device& device) {
  ops::check_shape("empty", shape);
  return zeros(shape, dtype, device);
}

Tensor full_like(const Tensor& x, const Scalar& value, std::optional<DType> dtype,
                 std::optional<Device> device) {
  const Tensor result =
      full(x.shape(), value, dtype.value_or(x.dtype()), device.value_or(x.device()));
  return Tensor(result.node(), x.roles());
}
Tensor zeros_like(const Tensor& x, std::optional<DType> dtype, std::optional<Device> device) {
  return full_like(x, 0, dtype, device);
}
Tensor ones_like(const Tensor& x, std::optional<DType> dtype, std::optional<Device> device) {
  return full_like(x, 1, dtype, device);
}
Tensor empty_like(const Tensor& x, std::optional<DType> dtype, std::optional<Device> device) {
  return full_like(x, 0, dtype, device);
}

Tensor arange(const Scalar& start, const Scalar& stop, const Scalar& step,
              std::optional<DType> dtype, const Device& device) {
  bool has_float = false;
  bool has_dim = false;
  for (const Scalar* scalar : {&start, &stop, &step}) {
    has_float |= std::holds_alternative<double>(scalar->value());
    has_dim |= std::holds_alternative<Size>(scalar->value());
  }
  if (!std::holds_alternative<Size>(step.value()) && ops::to_double(step) == 0) {
    throw ShapeError("arange: the step is 0");
  }
  if (has_float && has_dim) {
    throw DTypeError("arange: a Dim needs integer bounds and step; scale the result instead");
  }
  if (has_float) {
    return float_range(ops::to_double(start), ops::to_double(stop), ops::to_double(step),
                       dtype.value_or(DType::Float32), device);
  }
  try {
    return integer_range(to_size(start), to_size(stop), to_size(step), dtype.value_or(DType::Int64),
                         device);
  } catch (const std::overflow_error&) {
    throw ShapeError("arange: the distance from start to stop overflows int64");
  }
}

Tensor Tensor::arange(const Size& stop, const Device& device) {
  return quorem::arange(0, stop, 1, std::nullopt, device);
}

Tensor eye(const Size& rows, const Size& columns, int64_t k, DType dtype, const Device& device) {
  return (diagonal_of_cells("eye", {rows, columns}, device) == k).astype(dtype);
}

Tensor tril(const Tensor& x, int64_t k) {
  return where(diagonal_of_cells("tril", x.shape(), x.device()) <= k, x, zeros_like(x));
}

Tensor triu(const Tensor& x, int64_t k) {
  return where(diagonal_of_cells("triu", x.shape(), x.device()) >= k, x, zeros_like(x));
}

}  // namespace quorem
