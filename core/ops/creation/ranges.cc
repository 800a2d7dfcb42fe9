#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "core/ir/message.h"
#include "core/tensor/checks.h"
#include "core/tensor/formula.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/symbolic/simplify.h"

namespace quorem {
namespace {

Size to_size(const Scalar& scalar) {
  if (const auto* size = std::get_if<Size>(&scalar.value())) return *size;
  if (const auto* integer = std::get_if<int64_t>(&scalar.value())) return *integer;
  if (const auto* flag = std::get_if<bool>(&scalar.value())) return *flag ? 1 : 0;
  throw DTypeError(ops::heading("arange") + "the bounds must fit int64");
}

Tensor integer_range(const Size& start, const Size& stop, const Size& step, DType dtype,
                     const Device& device) {
  if (!step.is_constant())
    throw ShapeError(ops::heading("arange") + "the step cannot depend on a Dim");
  const Size steps =
      step.offset() > 0 ? ceil_divide(stop - start, step) : ceil_divide(start - stop, -step);
  const Size count = symbolic::simplify(symbolic::maximum(steps, 0));
  ops::check_shape("arange", {count});
  const Size last = start + (count - 1) * step;
  // Where a Dim leaves the range empty, `last` is one step before the start, and is no value.
  const Size furthest =
      step.offset() > 0 ? symbolic::maximum(last, start) : symbolic::minimum(last, start);
  if (count != 0 && !(ops::fits(start, dtype) && ops::fits(symbolic::simplify(furthest), dtype))) {
    throw DTypeError(message(ops::heading("arange"), "the values from ", start, " to ", last,
                             " are out of range for ", dtype, "; ask for a wider dtype"));
  }
  if (step == 1) return primitives::iota(start, count, device).astype(dtype);
  return (primitives::iota(0, count, device) * Scalar(step) + Scalar(start)).astype(dtype);
}

/// `start + step * positions`, where none is larger than `bound`, in a dtype to be rounded to
/// `dtype`. Float32 would lose a step beside a large start, and not every GPU has float64, so
/// narrow floats count in 62-bit fixed point.
Tensor line(const Tensor& positions, double start, double step, double bound, DType dtype) {
  const bool is_narrow = is_inexact(dtype) && real_dtype(dtype) != DType::Float64;
  if (!is_narrow || !(bound > 0x1p-60 && bound < 0x1p127)) {
    return positions.astype(DType::Float64) * step + start;
  }
  const int exponent = 60 - std::ilogb(bound);
  const auto fixed = [&](double value) {
    const int64_t units = std::llround(std::ldexp(value, exponent));
    return primitives::parameter(codegen::Literal::from_integer(DType::Int64, units),
                                 positions.device());
  };
  const Tensor values =
      (positions * fixed(step) + fixed(start)).astype(DType::Float32) * std::ldexp(1, -exponent);
  return start == 0 ? values : where(positions == 0, start, values);
}

/// The same, but exactly zero where only the step's rounding keeps a value from being so.
Tensor progression(const Tensor& positions, double start, double stop, double step, DType dtype) {
  if (positions.size() <= 1) step = 0;
  Tensor values = line(positions, start, step, std::max(std::abs(start), std::abs(stop)), dtype);
  const double crossing = std::round(-start / step);
  const bool meets_zero = crossing > 0 && crossing < static_cast<double>(positions.size()) &&
                          std::abs(start + (crossing * step)) <= 0x1p-51 * std::abs(start);
  return meets_zero ? where(positions == static_cast<int64_t>(crossing), 0, values) : values;
}

Tensor float_range(double start, double stop, double step, DType dtype, const Device& device) {
  const double count = std::ceil((stop - start) / step);
  if (std::isnan(count) || count >= 0x1p63) {
    throw ShapeError(ops::heading("arange") +
                     "the number of values overflows; the bounds must be finite");
  }
  const auto size = static_cast<int64_t>(std::max(count, 0.0));
  ops::check_shape("arange", {size});
  return progression(primitives::iota(0, size, device), start, stop, step, dtype).astype(dtype);
}

}  // namespace

Tensor arange(const Scalar& start, const Scalar& stop, const Scalar& step,
              std::optional<DType> dtype, const Device& device) {
  bool has_float = false;
  bool has_dim = false;
  for (const Scalar* scalar : {&start, &stop, &step}) {
    if (is_complex(ops::default_dtype(*scalar))) {
      throw DTypeError(ops::heading("arange") + "takes real numbers; linspace takes complex ones");
    }
    has_float |= ops::is_float(*scalar);
    has_dim |= ops::depends_on_dim(*scalar);
  }
  if (!ops::depends_on_dim(step) && ops::to_double(step) == 0) {
    throw ShapeError(ops::heading("arange") + "the step is 0");
  }
  if (has_float && has_dim) {
    throw DTypeError(ops::heading("arange") +
                     "a Dim needs integer bounds and step; scale the result instead");
  }
  if (has_float) {
    return float_range(ops::to_double(start), ops::to_double(stop), ops::to_double(step),
                       dtype.value_or(DType::Float32), device);
  }
  try {
    return integer_range(to_size(start), to_size(stop), to_size(step), dtype.value_or(DType::Int64),
                         device);
  } catch (const std::overflow_error&) {
    throw ShapeError(ops::heading("arange") + "the distance from start to stop overflows int64");
  }
}

Tensor Tensor::arange(const Size& stop, const Device& device) {
  return quorem::arange(0, stop, 1, std::nullopt, device);
}

Tensor linspace(double start, double stop, int64_t count, bool endpoint, DType dtype,
                const Device& device) {
  ops::check_shape("linspace", {count});
  const Tensor positions = primitives::iota(0, count, device);
  const int64_t steps = std::max<int64_t>(endpoint ? count - 1 : count, 1);
  Tensor values =
      progression(positions, start, stop, (stop - start) / static_cast<double>(steps), dtype);
  if (endpoint && count > 1) values = where(positions == count - 1, stop, values);
  return (is_integer(dtype) ? floor(values) : values).astype(dtype);
}

Tensor linspace(std::complex<double> start, std::complex<double> stop, int64_t count, bool endpoint,
                DType dtype, const Device& device) {
  const ops::OperationScope scope("linspace");
  const DType parts = real_dtype(complex_dtype(dtype));
  return complex(linspace(start.real(), stop.real(), count, endpoint, parts, device),
                 linspace(start.imag(), stop.imag(), count, endpoint, parts, device))
      .astype(dtype);
}

}  // namespace quorem
