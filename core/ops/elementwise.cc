#include "quorem/elementwise.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/tensor/checks.h"
#include "core/tensor/formula.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "core/tensor/roles/roles.h"
#include "core/tensor/tape.h"
#include "quorem/dtype_functions.h"
#include "quorem/errors.h"

namespace quorem {
namespace {

using codegen::Operation;
using primitives::constant_like;
using primitives::elementwise;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The operands, cast to `dtype` and broadcast, after a condition if there is one.
std::vector<Tensor> align(std::string_view name, DType dtype, const Operand& x1, const Operand& x2,
                          const Tensor* condition = nullptr) {
  std::vector<Tensor> tensors;
  for (const Tensor* tensor : {condition, x1.tensor(), x2.tensor()}) {
    if (tensor != nullptr) tensors.push_back(*tensor);
  }
  const Device device = tensors.empty() ? Device() : Device(ops::common_device(name, tensors));
  Shape shape = tensors.empty() ? Shape() : tensors.front().shape();
  roles::noting({condition, x1.tensor(), x2.tensor()}, [&] {
    for (const Tensor& tensor : tensors) shape = ops::broadcast_shapes(name, shape, tensor.shape());
  });

  tensors.clear();
  if (condition != nullptr) tensors.push_back(condition->astype(DType::Bool));
  tensors.push_back(ops::to_tensor(name, x1, dtype, device));
  tensors.push_back(ops::to_tensor(name, x2, dtype, device));
  for (Tensor& tensor : tensors) tensor = primitives::broadcast(tensor, shape);
  return tensors;
}

/// Roles that conflict are found by the primitive, which knows only its operation's name.
Tensor combine(std::string_view name, Operation operation, const std::vector<Tensor>& aligned) {
  const ops::OperationScope scope(name);
  return elementwise(operation, aligned);
}

bool is_complex_operand(const Operand& x) {
  return is_complex(x.tensor() != nullptr ? x.tensor()->dtype() : ops::default_dtype(*x.scalar()));
}

/// A complex number times or over a real one, which scales each part. Made complex, the real one's
/// zero would meet an infinite part and give NaN.
Tensor scaled_parts(std::string_view name, Operation operation, DType dtype, const Operand& z,
                    const Operand& factor) {
  const ops::OperationScope scope(name);
  const Device device = z.tensor() != nullptr        ? z.tensor()->device()
                        : factor.tensor() != nullptr ? factor.tensor()->device()
                                                     : Device();
  const Tensor whole = ops::to_tensor(name, z, dtype, device);
  const std::vector<Tensor> first = align(name, real_dtype(dtype), real(whole), factor);
  return primitives::complex(
      elementwise(operation, first),
      elementwise(operation, align(name, real_dtype(dtype), imag(whole), first[1])));
}

/// A binary operation whose result has `dtype`, and is rounded to it once.
Tensor arithmetic(std::string_view name, Operation operation, DType dtype, const Operand& x1,
                  const Operand& x2) {
  if (is_complex(dtype) && (operation == Operation::Multiply || operation == Operation::Divide)) {
    if (!is_complex_operand(x2)) return scaled_parts(name, operation, dtype, x1, x2);
    if (!is_complex_operand(x1) && operation == Operation::Multiply) {
      return scaled_parts(name, operation, dtype, x2, x1);
    }
  }
  return combine(name, operation, align(name, ops::arithmetic_type(dtype, x1, x2), x1, x2))
      .astype(dtype);
}

/// Promotes, and applies `operation`, or `on_bools` to two bools.
Tensor binary(std::string_view name, Operation operation, Operation on_bools, const Operand& x1,
              const Operand& x2) {
  const DType dtype = ops::promote(name, x1, x2);
  return arithmetic(name, dtype == DType::Bool ? on_bools : operation, dtype, x1, x2);
}

/// As in NumPy, two bools meet in int8.
DType numeric_type(std::string_view name, const Operand& x1, const Operand& x2) {
  const DType dtype = ops::promote(name, x1, x2);
  return dtype == DType::Bool ? DType::Int8 : dtype;
}

DType refuse_floats(std::string_view name, DType dtype) {
  if (is_inexact(dtype)) {
    throw DTypeError(message(ops::heading(name), "takes integers or bools, not ", dtype,
                             "; use astype or bitcast first"));
  }
  return dtype;
}

Tensor bitwise(std::string_view name, Operation operation, const Operand& x1, const Operand& x2) {
  return combine(name, operation,
                 align(name, refuse_floats(name, ops::promote(name, x1, x2)), x1, x2));
}

Tensor logical(std::string_view name, Operation operation, const Operand& x1, const Operand& x2) {
  return combine(name, operation, align(name, DType::Bool, x1, x2));
}

Tensor shift(std::string_view name, Operation operation, const Operand& x1, const Operand& x2) {
  return combine(name, operation,
                 align(name, refuse_floats(name, numeric_type(name, x1, x2)), x1, x2));
}

/// Whether `x1 < x2`, if one is an integer beyond all that `dtype` holds.
std::optional<bool> order_by_range(const Operand& x1, const Operand& x2, DType dtype) {
  for (const Operand* operand : {&x1, &x2}) {
    const Scalar* scalar = operand->scalar();
    if (scalar != nullptr && !ops::depends_on_dim(*scalar) && !ops::fits(*scalar, dtype)) {
      return (ops::to_double(*scalar) < 0) == (operand == &x1);
    }
  }
  return std::nullopt;
}

/// `reversed` compares `x2` with `x1`.
Tensor compare(std::string_view name, Operation operation, const Operand& x1, const Operand& x2,
               bool reversed = false) {
  const DType dtype = ops::comparison_type(name, x1, x2);
  const Tensor* tensor = x1.tensor() != nullptr ? x1.tensor() : x2.tensor();
  if (const auto is_less = order_by_range(x1, x2, dtype); is_less && tensor != nullptr) {
    const bool holds =
        operation == Operation::NotEqual || (operation != Operation::Equal && *is_less != reversed);
    return constant_like(tensor->astype(DType::Bool), holds ? 1 : 0);
  }
  std::vector<Tensor> operands = align(name, dtype, x1, x2);
  if (is_complex(dtype) && (operation == Operation::Equal || operation == Operation::NotEqual)) {
    const auto by = [&](Tensor (*part)(const Tensor&)) {
      return combine(name, operation, {part(operands[0]), part(operands[1])});
    };
    return operation == Operation::Equal ? by(real) & by(imag) : by(real) | by(imag);
  }
  if (reversed) std::swap(operands[0], operands[1]);
  return combine(name, operation, operands);
}

Tensor as_float(const Tensor& x) { return x.astype(ops::floating(x.dtype())); }

Tensor to_whole(Operation operation, const Tensor& x) {
  return is_inexact(x.dtype()) ? elementwise(operation, {x}) : x;
}

Tensor of_floats(std::string_view name, Operation operation, const Operand& x1, const Operand& x2) {
  return arithmetic(name, operation, ops::floating(ops::promote(name, x1, x2)), x1, x2);
}

/// The powers that NumPy or PyTorch compute without `pow`.
std::optional<Tensor> simple_power(const Tensor& base, double exponent) {
  if (exponent == 1) return base;
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (exponent == 0.5) return sqrt(base);
  if (exponent == -1 && is_floating(base.dtype())) return reciprocal(base);
  constexpr double kLargestByProducts = 100;
  if (is_complex(base.dtype()) && exponent != 0 && exponent == std::trunc(exponent) &&
      std::abs(exponent) <= kLargestByProducts) {
    if (exponent < 0) return reciprocal(simple_power(base, -exponent).value());
    const Tensor even = square(simple_power(base, std::floor(exponent / 2)).value());
    return std::fmod(exponent, 2) == 0 ? even : even * base;
  }
  return std::nullopt;
}

}  // namespace

Tensor bitcast(const Tensor& x, DType dtype) {
  if (itemsize(dtype) != itemsize(x.dtype()) || !codegen::is_integer_or_float(dtype) ||
      !codegen::is_integer_or_float(x.dtype())) {
    throw DTypeError(message(ops::heading("bitcast"), "cannot take ", x.dtype(), " as ", dtype,
                             "; the two must have one size, and neither may be bool or complex"));
  }
  return primitives::convert(Operation::Bitcast, x, dtype);
}

Tensor negative(const Tensor& x) {
  if (x.dtype() == DType::Bool)
    throw DTypeError(ops::heading("negative") + "does not take bool; use logical_not");
  return elementwise(Operation::Negate, {x});
}

Tensor positive(const Tensor& x) { return x; }

Tensor abs(const Tensor& x) {
  if (is_complex(x.dtype())) return hypot(real(x), imag(x));
  const bool has_sign = is_floating(x.dtype()) || is_signed_integer(x.dtype());
  return has_sign ? elementwise(Operation::Absolute, {x}) : x;
}

Tensor sign(const Tensor& x) {
  if (x.dtype() == DType::Bool) return x;
  if (is_unsigned_integer(x.dtype())) return minimum(x, 1);
  if (is_complex(x.dtype())) {
    // Scaled, a length neither overflows nor loses digits as a subnormal number.
    const Tensor larger = gradients::detached(maximum(abs(real(x)), abs(imag(x))));
    const Tensor scaled = x / where(larger == 0, 1, larger);
    return where(larger == 0, 0, scaled / where(larger == 0, 1, abs(scaled)));
  }
  return where(x > 0, 1, where(x < 0, constant_like(x, -1), abs(x)));
}

Tensor square(const Tensor& x) { return x * x; }
Tensor floor(const Tensor& x) { return to_whole(Operation::Floor, x); }
Tensor ceil(const Tensor& x) { return to_whole(Operation::Ceil, x); }
Tensor trunc(const Tensor& x) { return to_whole(Operation::Truncate, x); }

Tensor round(const Tensor& x, int decimals) {
  if (is_complex(x.dtype())) return complex(round(real(x), decimals), round(imag(x), decimals));
  if (decimals == 0 || (decimals > 0 && !is_floating(x.dtype()))) {
    return to_whole(Operation::Round, x);
  }
  const Tensor wide =
      x.astype(is_floating(x.dtype()) ? ops::accumulator(x.dtype()) : DType::Float64);
  const double scale =
      std::min(std::pow(10.0, std::abs(static_cast<double>(decimals))), finfo(wide.dtype()).max);
  if (decimals < 0) return (round(wide / scale) * scale).astype(x.dtype());
  // A number that overflows when it is scaled has no digits that far after the point.
  const Tensor scaled = wide * scale;
  return where(isinf(scaled), x, (round(scaled) / scale).astype(x.dtype()));
}

Tensor isnan(const Tensor& x) {
  if (is_complex(x.dtype())) return isnan(real(x)) | isnan(imag(x));
  return elementwise(Operation::NotEqual, {x, x});
}

Tensor isinf(const Tensor& x) {
  return is_complex(x.dtype()) ? isinf(real(x)) | isinf(imag(x)) : abs(as_float(x)) == kInfinity;
}

Tensor isfinite(const Tensor& x) {
  if (is_complex(x.dtype())) return isfinite(real(x)) & isfinite(imag(x));
  return abs(as_float(x)) < kInfinity;
}

Tensor signbit(const Tensor& x) {
  primitives::require_real("signbit", x);
  return (is_floating(x.dtype()) ? copysign(1, x) : x) < 0;
}

Tensor nan_to_num(const Tensor& x, double nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  if (is_complex(x.dtype())) {
    return complex(nan_to_num(real(x), nan, posinf, neginf),
                   nan_to_num(imag(x), nan, posinf, neginf));
  }
  if (!is_floating(x.dtype())) return x;
  const FloatInfo limits = finfo(x.dtype());
  return where(isnan(x), nan,
               where(x == kInfinity, posinf.value_or(limits.max),
                     where(x == -kInfinity, neginf.value_or(limits.min), x)));
}

Tensor real(const Tensor& x) { return is_complex(x.dtype()) ? primitives::part(x, false) : x; }

Tensor imag(const Tensor& x) {
  return is_complex(x.dtype()) ? primitives::part(x, true) : constant_like(x, 0);
}

Tensor conj(const Tensor& x) {
  return is_complex(x.dtype()) ? primitives::complex(real(x), -imag(x)) : x;
}

Tensor complex(const Operand& real, const Operand& imag) {
  const ops::OperationScope scope("complex");
  const DType dtype = ops::promote("complex", real, imag);
  if (is_complex(dtype)) {
    throw DTypeError(message(ops::heading("complex"), "takes two real parts, not ", dtype));
  }
  const std::vector<Tensor> parts = align("complex", real_dtype(complex_dtype(dtype)), real, imag);
  return primitives::complex(parts[0], parts[1]);
}

Tensor angle(const Tensor& x) { return atan2(imag(x), real(x)); }

Tensor logical_not(const Tensor& x) { return elementwise(Operation::Not, {x.astype(DType::Bool)}); }

Tensor bitwise_invert(const Tensor& x) {
  refuse_floats("bitwise_invert", x.dtype());
  return elementwise(Operation::Not, {x});
}

Tensor reciprocal(const Tensor& x) { return 1 / x; }
Tensor sqrt(const Tensor& x) { return elementwise(Operation::SquareRoot, {as_float(x)}); }

Tensor rsqrt(const Tensor& x) {
  const DType dtype = ops::floating(x.dtype());
  return reciprocal(sqrt(x.astype(ops::accumulator(dtype)))).astype(dtype);
}

#define UNARY_FUNCTION(Name, name, ...) \
  Tensor name(const Tensor& x) { return elementwise(Operation::Name, {as_float(x)}); }
#define BINARY_FUNCTION(Name, name, ...)              \
  Tensor name(const Operand& x1, const Operand& x2) { \
    return of_floats(#name, Operation::Name, x1, x2); \
  }
#include "codegen/ir/operations.def"

Tensor logaddexp(const Operand& x1, const Operand& x2) {
  return of_floats("logaddexp", Operation::LogAddExp, x1, x2);
}
Tensor copysign(const Operand& x1, const Operand& x2) {
  return of_floats("copysign", Operation::CopySign, x1, x2);
}
Tensor nextafter(const Operand& x1, const Operand& x2) {
  const DType dtype = ops::floating(ops::promote("nextafter", x1, x2));
  std::vector<Tensor> operands = align("nextafter", dtype, x1, x2);
  if (codegen::is_half(dtype) && x2.scalar() != nullptr) {
    // The step is one of `dtype`, but rounding the number to that could hide its direction.
    const Tensor& x = operands[0];
    operands[1] = where(less(x, x2), kInfinity, where(greater(x, x2), -kInfinity, operands[1]));
  }
  return combine("nextafter", Operation::NextAfter, operands);
}

Tensor add(const Operand& x1, const Operand& x2) {
  return binary("add", Operation::Add, Operation::Or, x1, x2);
}

Tensor subtract(const Operand& x1, const Operand& x2) {
  const DType dtype = ops::promote("subtract", x1, x2);
  if (dtype == DType::Bool)
    throw DTypeError(ops::heading("subtract") + "does not take two bools; use logical_xor");
  return arithmetic("subtract", Operation::Subtract, dtype, x1, x2);
}

Tensor multiply(const Operand& x1, const Operand& x2) {
  return binary("multiply", Operation::Multiply, Operation::And, x1, x2);
}

Tensor divide(const Operand& x1, const Operand& x2) {
  return of_floats("divide", Operation::Divide, x1, x2);
}

Tensor floor_divide(const Operand& x1, const Operand& x2) {
  const DType dtype = numeric_type("floor_divide", x1, x2);
  return arithmetic("floor_divide", Operation::FloorDivide, dtype, x1, x2);
}

Tensor remainder(const Operand& x1, const Operand& x2) {
  const DType dtype = numeric_type("remainder", x1, x2);
  return arithmetic("remainder", Operation::Remainder, dtype, x1, x2);
}

Tensor pow(const Operand& x1, const Operand& x2) {
  const DType dtype = numeric_type("pow", x1, x2);
  const std::vector<Tensor> operands = align("pow", ops::arithmetic_type(dtype, x1, x2), x1, x2);
  if (x2.scalar() != nullptr && !ops::depends_on_dim(*x2.scalar()) && !is_complex_operand(x2)) {
    if (auto result = simple_power(operands[0], ops::to_double(*x2.scalar()))) {
      return result->astype(dtype);
    }
  }
  return combine("pow", Operation::Power, operands).astype(dtype);
}

Tensor maximum(const Operand& x1, const Operand& x2) {
  return binary("maximum", Operation::Maximum, Operation::Or, x1, x2);
}
Tensor minimum(const Operand& x1, const Operand& x2) {
  return binary("minimum", Operation::Minimum, Operation::And, x1, x2);
}

Tensor bitwise_and(const Operand& x1, const Operand& x2) {
  return bitwise("bitwise_and", Operation::And, x1, x2);
}
Tensor bitwise_or(const Operand& x1, const Operand& x2) {
  return bitwise("bitwise_or", Operation::Or, x1, x2);
}
Tensor bitwise_xor(const Operand& x1, const Operand& x2) {
  return bitwise("bitwise_xor", Operation::Xor, x1, x2);
}
Tensor bitwise_left_shift(const Operand& x1, const Operand& x2) {
  return shift("bitwise_left_shift", Operation::ShiftLeft, x1, x2);
}
Tensor bitwise_right_shift(const Operand& x1, const Operand& x2) {
  return shift("bitwise_right_shift", Operation::ShiftRight, x1, x2);
}

Tensor logical_and(const Operand& x1, const Operand& x2) {
  return logical("logical_and", Operation::And, x1, x2);
}
Tensor logical_or(const Operand& x1, const Operand& x2) {
  return logical("logical_or", Operation::Or, x1, x2);
}
Tensor logical_xor(const Operand& x1, const Operand& x2) {
  return logical("logical_xor", Operation::Xor, x1, x2);
}

Tensor equal(const Operand& x1, const Operand& x2) {
  return compare("equal", Operation::Equal, x1, x2);
}
Tensor not_equal(const Operand& x1, const Operand& x2) {
  return compare("not_equal", Operation::NotEqual, x1, x2);
}
Tensor less(const Operand& x1, const Operand& x2) {
  return compare("less", Operation::Less, x1, x2);
}
Tensor less_equal(const Operand& x1, const Operand& x2) {
  return compare("less_equal", Operation::LessEqual, x1, x2);
}
Tensor greater(const Operand& x1, const Operand& x2) {
  return compare("greater", Operation::Less, x1, x2, /*reversed=*/true);
}
Tensor greater_equal(const Operand& x1, const Operand& x2) {
  return compare("greater_equal", Operation::LessEqual, x1, x2, /*reversed=*/true);
}

Tensor isclose(const Operand& x1, const Operand& x2, double rtol, double atol, bool equal_nan) {
  const ops::OperationScope scope("isclose");
  const DType dtype = ops::comparison_type("isclose", x1, x2);
  const std::vector<Tensor> operands =
      align("isclose", dtype == DType::Bool ? DType::Int8 : dtype, x1, x2);
  const Tensor& a = operands[0];
  const Tensor& b = operands[1];
  const DType wide = ops::accumulator(ops::floating(a.dtype()));
  // Integers are subtracted exactly, since a float may not tell them apart.
  const Tensor distance =
      is_inexact(a.dtype())
          ? abs(a.astype(wide) - b.astype(wide))
          : (maximum(a, b) - minimum(a, b)).astype(codegen::unsigned_integer(itemsize(a.dtype())));
  const Tensor close = (a == b) | (isfinite(b) & (distance <= atol + rtol * abs(b.astype(wide))));
  return equal_nan ? close | (isnan(a) & isnan(b)) : close;
}

Tensor where(const Tensor& condition, const Operand& x1, const Operand& x2) {
  return elementwise(Operation::Where,
                     align("where", ops::promote("where", x1, x2), x1, x2, &condition));
}

Tensor clip(const Tensor& x, const std::optional<Operand>& min, const std::optional<Operand>& max) {
  // A bound beyond the dtype's range, on its own side, binds nothing.
  Tensor result = x;
  if (min && order_by_range(*min, x, x.dtype()) != true) {
    result = binary("clip", Operation::Maximum, Operation::Or, result, *min);
  }
  if (max && order_by_range(result, *max, result.dtype()) != true) {
    result = binary("clip", Operation::Minimum, Operation::And, result, *max);
  }
  return result;
}

Tensor& assign_in_place(Tensor& x, const Tensor& result) {
  if (!graph::provably_equal(result.shape(), x.shape())) {
    throw ShapeError(message("in-place operator: the result has shape ", result.shape(),
                             ", but the tensor has ", x.shape(), "; write `x = x + y` instead"));
  }
  if (ops::kind_rank(result.dtype()) > ops::kind_rank(x.dtype())) {
    throw DTypeError(message("in-place operator: the result is ", result.dtype(),
                             ", which a tensor of ", x.dtype(),
                             " cannot hold; write `x = x + y` instead"));
  }
  return x = result.astype(x.dtype());
}

}  // namespace quorem
