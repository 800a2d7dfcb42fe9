#include "core/tensor/promotion.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <stdexcept>

#include "codegen/ir/dtypes.h"
#include "codegen/ir/overloaded.h"
#include "core/ir/message.h"
#include "core/tensor/formula.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "quorem/dtype_functions.h"
#include "quorem/errors.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::ops {
namespace {

using codegen::Literal;

bool holds(DType dtype, int64_t value) {
  return Literal::from_integer(dtype, value).to_integer() == value &&
         (value >= 0 || is_signed_integer(dtype));
}

Literal to_literal(const Scalar& scalar, DType dtype) {
  const Scalar::Value& value = scalar.value();
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    return Literal::from_integer(dtype, *integer);
  }
  const auto* large = std::get_if<uint64_t>(&value);
  if (large != nullptr && dtype == DType::UInt64) return {dtype, *large};
  return Literal::from_double(dtype, to_double(scalar));
}

// Whether a number is compiled in as a constant. Masks and paddings are made of these values, and
// fusion can exploit them only if it sees them.
bool is_landmark(double value) { return value == 0 || value == 1 || !std::isfinite(value); }

/// Whether `dtype` holds the number exactly, or it is a fraction that only loses its last digits.
bool stands_for_element(const Scalar& scalar, DType dtype) {
  if (depends_on_dim(scalar)) return false;
  const double value = to_double(scalar);
  const double rounded = Literal::from_double(dtype, value).to_double();
  return rounded == value || (value != std::trunc(value) && std::isfinite(rounded) &&
                              std::abs(value) >= finfo(dtype).smallest_normal);
}

}  // namespace

int kind_rank(DType dtype) {
  using enum detail::DTypeKind;
  switch (detail::traits(dtype).kind) {
    case Bool:
      return 0;
    case SignedInteger:
    case UnsignedInteger:
      return 1;
    case RealFloat:
      return 2;
    case ComplexFloat:
      return 3;
  }
  throw std::logic_error(message(dtype, " has no place in the order of promotion"));
}

DType default_dtype(const Scalar& scalar) {
  if (std::holds_alternative<bool>(scalar.value())) return DType::Bool;
  if (std::holds_alternative<std::complex<double>>(scalar.value())) return DType::Complex64;
  return is_float(scalar) ? DType::Float32 : DType::Int64;
}

DType floating(DType dtype) { return is_inexact(dtype) ? dtype : DType::Float32; }

DType accumulator(DType dtype) { return codegen::is_half(dtype) ? DType::Float32 : dtype; }

DType promote(std::string_view operation, DType first, DType second) {
  if (first == second) return first;
  if (is_complex(first) || is_complex(second)) {
    return complex_dtype(promote(operation, real_dtype(first), real_dtype(second)));
  }
  if (kind_rank(first) != kind_rank(second))
    return kind_rank(first) > kind_rank(second) ? first : second;
  const DType wider = itemsize(first) > itemsize(second) ? first : second;
  // float16 and bfloat16 meet in float32.
  if (is_floating(first)) return accumulator(wider);
  if (is_signed_integer(first) == is_signed_integer(second)) return wider;
  const DType without_sign = is_unsigned_integer(first) ? first : second;
  if (without_sign != DType::UInt64) {
    return codegen::signed_integer(std::max(itemsize(wider), 2 * itemsize(without_sign)));
  }
  throw DTypeError(message(heading(operation), "no dtype holds both ", first, " and ", second,
                           "; cast one with astype"));
}

DType promote(std::string_view operation, const Operand& first, const Operand& second) {
  const auto dtype = [](const Operand& operand) {
    return operand.tensor() != nullptr ? operand.tensor()->dtype()
                                       : default_dtype(*operand.scalar());
  };
  const bool first_is_tensor = first.tensor() != nullptr;
  if (first_is_tensor != (second.tensor() != nullptr) &&
      kind_rank(dtype(first)) == kind_rank(dtype(second))) {
    return dtype(first_is_tensor ? first : second);
  }
  return promote(operation, dtype(first), dtype(second));
}

DType arithmetic_type(DType dtype, const Operand& first, const Operand& second) {
  const auto needs_range = [](const Operand& operand) {
    return operand.tensor() == nullptr || is_integer(operand.tensor()->dtype());
  };
  return needs_range(first) || needs_range(second) ? accumulator(dtype) : dtype;
}

DType comparison_type(std::string_view operation, const Operand& first, const Operand& second) {
  const DType dtype = promote(operation, first, second);
  const Scalar* number = first.scalar() != nullptr ? first.scalar() : second.scalar();
  if (codegen::is_half(dtype) && number != nullptr && stands_for_element(*number, dtype)) {
    return dtype;
  }
  return arithmetic_type(dtype, first, second);
}

bool fits(const Scalar& scalar, DType dtype) {
  if (!is_integer(dtype)) return true;
  return std::visit(Overloaded{
                        [&](int64_t value) { return holds(dtype, value); },
                        [&](uint64_t) { return dtype == DType::UInt64; },
                        [&](const Size& size) {
                          const auto [lower, upper] = symbolic::bounds(size);
                          return holds(dtype, lower) && holds(dtype, upper);
                        },
                        [](const auto&) { return true; },
                    },
                    scalar.value());
}

double to_double(const Scalar& scalar) {
  return std::visit(
      Overloaded{
          [](const Size& size) { return static_cast<double>(size.offset()); },
          [](const std::shared_ptr<const Formula>&) { return std::nan(""); },
          [](std::complex<double> value) -> double {
            throw DTypeError(message(heading({}), "takes a real number, not ", to_string(value)));
          },
          [](auto value) { return static_cast<double>(value); },
      },
      scalar.value());
}

Tensor to_tensor(std::string_view operation, const Operand& operand, DType dtype,
                 const Device& device) {
  if (operand.tensor() != nullptr) return operand.tensor()->astype(dtype);
  const Scalar& scalar = *operand.scalar();
  if (!fits(scalar, dtype)) {
    throw DTypeError(message(heading(operation), to_string(scalar), " is out of range for ", dtype,
                             "; cast the tensor to a dtype that holds it"));
  }
  if (const auto* number = std::get_if<std::complex<double>>(&scalar.value())) {
    if (dtype == DType::Bool) return to_tensor(operation, *number != 0.0, dtype, device);
    if (!is_complex(dtype)) {
      throw DTypeError(message(heading(operation), to_string(scalar), " is complex, which ", dtype,
                               " cannot hold; take its real part, or use a complex dtype"));
    }
    return primitives::complex(to_tensor(operation, number->real(), real_dtype(dtype), device),
                               to_tensor(operation, number->imag(), real_dtype(dtype), device));
  }
  if (is_complex(dtype))
    return to_tensor(operation, scalar, real_dtype(dtype), device).astype(dtype);
  if (const auto* size = std::get_if<Size>(&scalar.value())) {
    return primitives::reshape(primitives::iota(*size, 1, device), {}).astype(dtype);
  }
  if (const auto* formula = std::get_if<std::shared_ptr<const Formula>>(&scalar.value())) {
    return compute(**formula, dtype, device);
  }
  const Literal literal = to_literal(scalar, dtype);
  return is_floating(dtype) && !is_landmark(literal.to_double())
             ? primitives::parameter(literal, device)
             : primitives::constant(literal, device);
}

}  // namespace quorem::ops
