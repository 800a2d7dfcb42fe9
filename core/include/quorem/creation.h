#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "quorem/tensor.h"

namespace quorem {

/// A copy of elements that lie in row-major order.
Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                  const Device& device = {});

/// A CPU tensor over aligned, row-major memory that `owner` keeps alive. Quorem never writes to it.
/// The tensor follows the memory, and an op on it takes the values that are there at the time. A
/// jitted call reads them in place.
Tensor borrow(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
              std::shared_ptr<const void> owner);

/// A copy of `values`, with their dtype. The shape defaults to one axis.
template <Element T>
Tensor asarray(std::span<const T> values, const std::optional<Shape>& shape = {},
               const Device& device = {}) {
  return from_bytes(std::as_bytes(values), shape.value_or(Shape{std::ssize(values)}), dtype_of<T>(),
                    device);
}
template <Element T>
Tensor asarray(const std::vector<T>& values, const std::optional<Shape>& shape = {},
               const Device& device = {}) {
  return asarray(std::span<const T>(values), shape, device);
}
template <Element T>
Tensor asarray(std::initializer_list<T> values, const std::optional<Shape>& shape = {},
               const Device& device = {}) {
  return asarray(std::span<const T>(values), shape, device);
}

// None of the rest takes memory until it is realised.

Tensor full(const Shape& shape, const Scalar& value, std::optional<DType> dtype = {},
            const Device& device = {});
Tensor zeros(const Shape& shape, DType dtype = DType::Float32, const Device& device = {});
Tensor ones(const Shape& shape, DType dtype = DType::Float32, const Device& device = {});
/// Zeros, since a value is never uninitialised.
Tensor empty(const Shape& shape, DType dtype = DType::Float32, const Device& device = {});

// These have the shape and roles of `x`, and by default its dtype and device.
Tensor full_like(const Tensor& x, const Scalar& value, std::optional<DType> dtype = {},
                 std::optional<Device> device = {});
Tensor zeros_like(const Tensor& x, std::optional<DType> dtype = {},
                  std::optional<Device> device = {});
Tensor ones_like(const Tensor& x, std::optional<DType> dtype = {},
                 std::optional<Device> device = {});
Tensor empty_like(const Tensor& x, std::optional<DType> dtype = {},
                  std::optional<Device> device = {});

/// `start, start + step, ...` before `stop`: float32 if any of the three is a float, else int64.
Tensor arange(const Scalar& start, const Scalar& stop, const Scalar& step = 1,
              std::optional<DType> dtype = {}, const Device& device = {});
inline Tensor arange(const Scalar& stop) { return arange(0, stop); }
/// `count` evenly spaced values. An integer dtype rounds them down.
Tensor linspace(double start, double stop, int64_t count, bool endpoint = true,
                DType dtype = DType::Float32, const Device& device = {});
/// Evenly spaced values on a line in the complex plane.
Tensor linspace(std::complex<double> start, std::complex<double> stop, int64_t count,
                bool endpoint = true, DType dtype = DType::Complex64, const Device& device = {});

/// Cartesian is the standard's "xy", which swaps the first two axes, and Matrix its "ij".
enum class GridIndexing : uint8_t { Cartesian, Matrix };
/// Each vector, repeated along an axis for each of the others.
std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors,
                             GridIndexing indexing = GridIndexing::Cartesian);

/// Ones on the `k`th diagonal above the main one.
Tensor eye(const Size& rows, const Size& columns, int64_t k = 0, DType dtype = DType::Float32,
           const Device& device = {});
/// Zeros above, or below, the `k`th diagonal of the last two axes.
Tensor tril(const Tensor& x, int64_t k = 0);
Tensor triu(const Tensor& x, int64_t k = 0);

}  // namespace quorem
