#include "quorem/creation.h"

#include <algorithm>
#include <stdexcept>

#include "backends/device.h"
#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"

namespace quorem {
namespace {

void check_bytes(std::string_view name, std::span<const std::byte> bytes, const Shape& shape,
                 DType dtype) {
  ops::check_shape(name, shape);
  const std::optional<int64_t> count = graph::constant_count(shape);
  if (!count || !std::ranges::all_of(shape, &Size::is_constant) ||
      *count * itemsize(dtype) != std::ssize(bytes)) {
    throw ShapeError(message(ops::heading(name), bytes.size(), " bytes, or ",
                             bytes.size() / itemsize(dtype), " elements of ", dtype,
                             ", do not fill the shape ", shape, " exactly"));
  }
  if (dtype == DType::Bool &&
      std::ranges::any_of(bytes, [](std::byte byte) { return byte > std::byte{1}; })) {
    throw DTypeError(
        message(ops::heading(name), "a bool's byte must be 0 or 1; load them as uint8 and cast"));
  }
}

/// How far above the main diagonal each element of the last two axes lies.
Tensor diagonal_of_elements(std::string_view name, const Shape& shape, const Device& device) {
  if (shape.size() < 2) {
    throw ShapeError(
        message(ops::heading(name), "needs two axes or more, but the shape is ", shape));
  }
  const Shape matrix(shape.end() - 2, shape.end());
  ops::check_shape(name, matrix);
  return primitives::coordinate(matrix, 1, device) - primitives::coordinate(matrix, 0, device);
}

/// Clamps a diagonal's offset to a bound that no axis reaches, so index arithmetic cannot overflow.
int64_t within_reach(int64_t k) {
  constexpr int64_t kFar = int64_t{1} << 60;
  return std::clamp(k, -kFar, kFar);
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
  if (reinterpret_cast<uintptr_t>(bytes.data()) % itemsize(real_dtype(dtype)) != 0) {
    throw std::invalid_argument(
        message("borrow: the memory is not aligned for ", dtype, "; copy it with from_bytes"));
  }
  backends::BufferPointer buffer =
      backends::borrow_host_memory(bytes.data(), bytes.size(), std::move(owner));
  ++buffer->outside_writers;
  return primitives::input(std::move(buffer), dtype, shape);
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
  const ops::OperationScope scope("full_like");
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

std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors, GridIndexing indexing) {
  const ops::OperationScope scope("meshgrid");
  const auto count = static_cast<int>(vectors.size());
  const bool swaps = indexing == GridIndexing::Cartesian && count > 1;
  std::vector<Tensor> lines;
  for (int k = 0; k < count; ++k) {
    if (vectors[k].ndim() > 1) {
      throw ShapeError(message(ops::heading("meshgrid"), "takes vectors, but tensor ", k,
                               " has shape ", vectors[k].shape(), "; ravel it"));
    }
    Shape shape(count, 1);
    shape[swaps && k < 2 ? 1 - k : k] = symbolic::element_count(vectors[k].shape());
    ops::check_shape("meshgrid", shape);
    lines.push_back(primitives::reshape(vectors[k], shape));
  }
  return broadcast_arrays(lines);
}

Tensor eye(const Size& rows, const Size& columns, int64_t k, DType dtype, const Device& device) {
  return (diagonal_of_elements("eye", {rows, columns}, device) == within_reach(k)).astype(dtype);
}

Tensor tril(const Tensor& x, int64_t k) {
  return where(diagonal_of_elements("tril", x.shape(), x.device()) <= within_reach(k), x,
               zeros_like(x));
}

Tensor triu(const Tensor& x, int64_t k) {
  return where(diagonal_of_elements("triu", x.shape(), x.device()) >= within_reach(k), x,
               zeros_like(x));
}

}  // namespace quorem
