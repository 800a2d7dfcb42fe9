#include "quorem/reductions.h"

#include <algorithm>
#include <limits>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/reductions/complex_products.h"
#include "core/ops/reductions/deviation.h"
#include "core/ops/roles/pattern.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"

namespace quorem {
namespace {

using codegen::Operation;

Tensor reduce(Operation operation, const Tensor& x, const std::vector<int>& axes, bool keepdims) {
  const Tensor result = operation == Operation::Multiply && is_complex(x.dtype())
                            ? ops::complex_product(x, axes)
                            : primitives::reduce(operation, x, axes);
  return keepdims ? result : squeeze(result, axes);
}

/// By Add or Multiply, in any dtype.
Tensor accumulate(Operation operation, const Tensor& x, const std::vector<int>& axes,
                  bool keepdims) {
  if (x.dtype() == DType::Bool) {
    operation = operation == Operation::Add ? Operation::Maximum : Operation::Minimum;
  }
  return reduce(operation, x.astype(ops::accumulator(x.dtype())), axes, keepdims).astype(x.dtype());
}

template <class... Options>
Tensor over_roles(std::string_view name,
                  Tensor (*reduction)(const Tensor&, const Axes&, bool, Options...),
                  const Tensor& x, const Axes& axes, bool keepdims, Options... options) {
  const roles::Reduction split(name, x, axes);
  return split.finish(reduction(split.operand(), split.axes(), true, options...), keepdims);
}

DType widened(DType dtype) {
  if (is_inexact(dtype)) return dtype;
  return is_unsigned_integer(dtype) ? DType::UInt64 : DType::Int64;
}

Tensor extreme(std::string_view name, Operation operation, const Tensor& x, const Axes& axes,
               bool keepdims) {
  primitives::require_real(name, x);
  const std::vector<int> resolved = ops::resolve_axes(name, axes, x.shape());
  for (const int axis : resolved) {
    if (!graph::provably_at_most(1, x.shape(axis))) {
      throw ShapeError(message(ops::heading(name), "axis ", axis, " of shape ", x.shape(),
                               x.shape(axis) == 0 ? " is" : " may be",
                               " empty, and then there is no answer"));
    }
  }
  return reduce(operation, x, resolved, keepdims);
}

Tensor position_of_extreme(std::string_view name, Operation operation, const Tensor& x,
                           std::optional<int> axis, bool keepdims) {
  if (!axis) {
    const Tensor position = position_of_extreme(name, operation, ravel(x), 0, false);
    return primitives::reshape(position, Shape(keepdims ? x.ndim() : 0, 1));
  }
  const int along = ops::resolve_axis(name, *axis, x.shape());
  Tensor is_extreme = x == extreme(name, operation, x, along, true);
  if (is_floating(x.dtype())) is_extreme |= isnan(x);
  // A vector holds twice as many 32-bit positions, and more processors can take their minimum.
  const bool is_short =
      graph::provably_at_most(x.shape(along), std::numeric_limits<int32_t>::max());
  const Tensor positions = primitives::coordinate(x.shape(), along, x.device())
                               .astype(is_short ? DType::Int32 : DType::Int64);
  return reduce(Operation::Minimum, where(is_extreme, positions, Scalar(x.shape(along))), {along},
                keepdims)
      .astype(DType::Int64);
}

/// The sum over `axes`, divided by their elements less `correction`.
Tensor average(const Tensor& x, const std::vector<int>& axes, bool keepdims,
               double correction = 0) {
  Size count = 1;
  for (const int axis : axes) count = count * x.shape(axis);
  const Tensor total = reduce(Operation::Add, x, axes, keepdims);
  if (count.is_constant()) {
    const double divisor = std::max(static_cast<double>(count.offset()) - correction, 0.0);
    return total / primitives::constant_like(real(total), divisor);
  }
  const Tensor elements = ops::to_tensor("mean", count, real_dtype(x.dtype()), x.device());
  return total / (correction == 0 ? elements : maximum(elements - correction, 0));
}

Tensor to_accumulator(const Tensor& x) {
  return x.astype(ops::accumulator(ops::floating(x.dtype())));
}

/// In the accumulator's dtype.
Tensor variance(std::string_view name, const Tensor& x, const Axes& axes, bool keepdims,
                double correction) {
  const std::vector<int> resolved = ops::resolve_axes(name, axes, x.shape());
  const Tensor wide = to_accumulator(x);
  const Tensor deviations = wide - ops::center(wide, resolved);
  return average(real(deviations * conj(deviations)), resolved, keepdims, correction);
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  if (axes.roles()) return over_roles("sum", sum, x, axes, keepdims, dtype);
  return accumulate(Operation::Add, x.astype(dtype.value_or(widened(x.dtype()))),
                    ops::resolve_axes("sum", axes, x.shape()), keepdims);
}

Tensor prod(const Tensor& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  if (axes.roles()) return over_roles("prod", prod, x, axes, keepdims, dtype);
  return accumulate(Operation::Multiply, x.astype(dtype.value_or(widened(x.dtype()))),
                    ops::resolve_axes("prod", axes, x.shape()), keepdims);
}

Tensor max(const Tensor& x, const Axes& axes, bool keepdims) {
  if (axes.roles()) return over_roles("max", max, x, axes, keepdims);
  return extreme("max", Operation::Maximum, x, axes, keepdims);
}
Tensor min(const Tensor& x, const Axes& axes, bool keepdims) {
  if (axes.roles()) return over_roles("min", min, x, axes, keepdims);
  return extreme("min", Operation::Minimum, x, axes, keepdims);
}
Tensor argmax(const Tensor& x, std::optional<int> axis, bool keepdims) {
  return position_of_extreme("argmax", Operation::Maximum, x, axis, keepdims);
}
Tensor argmin(const Tensor& x, std::optional<int> axis, bool keepdims) {
  return position_of_extreme("argmin", Operation::Minimum, x, axis, keepdims);
}

Tensor detail::position_in_role(bool of_largest, const Tensor& x, const std::string& role,
                                bool keepdims) {
  const std::string_view name = of_largest ? "argmax" : "argmin";
  const roles::Reduction split(name, x, role);
  if (split.axes().size() != 1) {
    throw RoleError(message(ops::heading(name), "'", role, "' must be one role, in one piece",
                            roles::note({x})));
  }
  return split.finish(
      position_of_extreme(name, of_largest ? Operation::Maximum : Operation::Minimum,
                          split.operand(), split.axes().front(), true),
      keepdims);
}

Tensor all(const Tensor& x, const Axes& axes, bool keepdims) {
  if (axes.roles()) return over_roles("all", all, x, axes, keepdims);
  return reduce(Operation::Minimum, x.astype(DType::Bool),
                ops::resolve_axes("all", axes, x.shape()), keepdims);
}
Tensor any(const Tensor& x, const Axes& axes, bool keepdims) {
  if (axes.roles()) return over_roles("any", any, x, axes, keepdims);
  return reduce(Operation::Maximum, x.astype(DType::Bool),
                ops::resolve_axes("any", axes, x.shape()), keepdims);
}

Tensor count_nonzero(const Tensor& x, const Axes& axes, bool keepdims) {
  if (axes.roles()) return over_roles("count_nonzero", count_nonzero, x, axes, keepdims);
  return sum(x.astype(DType::Bool), ops::resolve_axes("count_nonzero", axes, x.shape()), keepdims);
}

Tensor allclose(const Operand& x1, const Operand& x2, double rtol, double atol, bool equal_nan) {
  const ops::OperationScope scope("allclose");
  return all(isclose(x1, x2, rtol, atol, equal_nan));
}

Tensor array_equal(const Tensor& x1, const Tensor& x2, bool equal_nan) {
  const ops::OperationScope scope("array_equal");
  if (!graph::provably_equal(x1.shape(), x2.shape())) {
    if (x1.ndim() == x2.ndim() &&
        !(graph::constant_count(x1.shape()) && graph::constant_count(x2.shape()))) {
      throw ShapeError(message(ops::heading("array_equal"), "the shapes ", x1.shape(), " and ",
                               x2.shape(), " may or may not be equal; give both the same Dims"));
    }
    return full({}, false, DType::Bool, x1.device());
  }
  return all(equal_nan ? (x1 == x2) | (isnan(x1) & isnan(x2)) : x1 == x2);
}

Tensor diff(const Tensor& x, int64_t n, int axis, const std::optional<Operand>& prepend,
            const std::optional<Operand>& append) {
  const ops::OperationScope scope("diff");
  axis = ops::resolve_axis("diff", axis, x.shape());
  if (n < 0)
    throw ShapeError(message(ops::heading("diff"), "n is ", n, ", and must not be negative"));
  if (n == 0) return x;
  DType dtype = x.dtype();
  const auto border = [&](const Operand& given) {
    const DType common = ops::promote("diff", x, given);
    dtype = ops::promote("diff", dtype, common);
    const Tensor elements =
        ops::to_tensor("diff", given, ops::arithmetic_type(common, x, given), x.device());
    return elements.ndim() > 0 ? elements
                               : primitives::broadcast(elements, ops::splice(x.shape(), axis, {1}));
  };
  std::vector<Tensor> parts{x};
  if (prepend) parts.insert(parts.begin(), border(*prepend));
  if (append) parts.push_back(border(*append));
  Tensor result = concat(parts, axis);
  const auto part = [&](const Slice& slice) {
    std::vector<Subscript> subscripts(axis + 1, Slice{});
    subscripts.back() = slice;
    return result[subscripts];
  };
  for (int64_t k = 0; k < n && result.shape(axis) != 0; ++k) {
    const Tensor later = part({.start = 1});
    const Tensor earlier = part({.stop = -1});
    result = result.dtype() == DType::Bool ? later != earlier : later - earlier;
  }
  return result.astype(dtype);
}

Tensor mean(const Tensor& x, const Axes& axes, bool keepdims) {
  if (axes.roles()) return over_roles("mean", mean, x, axes, keepdims);
  return average(to_accumulator(x), ops::resolve_axes("mean", axes, x.shape()), keepdims)
      .astype(ops::floating(x.dtype()));
}
Tensor var(const Tensor& x, const Axes& axes, bool keepdims, double correction) {
  if (axes.roles()) return over_roles("var", var, x, axes, keepdims, correction);
  return variance("var", x, axes, keepdims, correction)
      .astype(real_dtype(ops::floating(x.dtype())));
}
Tensor stddev(const Tensor& x, const Axes& axes, bool keepdims, double correction) {
  if (axes.roles()) return over_roles("std", stddev, x, axes, keepdims, correction);
  return ops::deviation(variance("std", x, axes, keepdims, correction))
      .astype(real_dtype(ops::floating(x.dtype())));
}

}  // namespace quorem
