#include "quorem/scans.h"

#include "core/ir/message.h"
#include "core/ops/reductions/complex_products.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"

namespace quorem {
namespace {

using codegen::Operation;

/// The axis to go along, which only a tensor of at most one may leave out.
int scanned_axis(std::string_view name, const Tensor& x, std::optional<int> axis) {
  if (axis) return ops::resolve_axis(name, *axis, x.shape());
  if (x.ndim() <= 1) return 0;
  throw ShapeError(
      message(ops::heading(name), "shape ", x.shape(), " has several axes; say which with axis"));
}

Tensor running_extremes(std::string_view name, Operation operation, const Tensor& x,
                        std::optional<int> axis) {
  primitives::require_real(name, x);
  const int along = scanned_axis(name, x, axis);
  const DType wide = x.dtype() == DType::Bool ? DType::UInt8 : ops::accumulator(x.dtype());
  return primitives::scan(operation, atleast_1d(x).astype(wide), along).astype(x.dtype());
}

Tensor running_totals(std::string_view name, Operation operation, const Tensor& x,
                      std::optional<int> axis, std::optional<DType> dtype, bool include_initial) {
  const int along = scanned_axis(name, x, axis);
  if (x.ndim() == 0) return running_totals(name, operation, ravel(x), 0, dtype, include_initial);
  const DType result = sum(x, along, true, dtype).dtype();
  const DType wide = result == DType::Bool ? DType::Int64 : ops::accumulator(result);
  const Tensor terms = x.astype(result).astype(wide);
  Tensor totals = operation == Operation::Multiply && is_complex(wide)
                      ? ops::complex_running_product(terms, along)
                      : primitives::scan(operation, terms, along).astype(result);
  if (!include_initial) return totals;
  SizePairs widths(x.ndim(), {0, 0});
  widths[along].first = 1;
  return totals.pad(widths, operation == Operation::Add ? 0 : 1);
}

}  // namespace

Tensor cumulative_sum(const Tensor& x, std::optional<int> axis, std::optional<DType> dtype,
                      bool include_initial) {
  return running_totals("cumulative_sum", Operation::Add, x, axis, dtype, include_initial);
}

Tensor cumulative_prod(const Tensor& x, std::optional<int> axis, std::optional<DType> dtype,
                       bool include_initial) {
  return running_totals("cumulative_prod", Operation::Multiply, x, axis, dtype, include_initial);
}

Tensor cumulative_max(const Tensor& x, std::optional<int> axis) {
  return running_extremes("cumulative_max", Operation::Maximum, x, axis);
}

Tensor cumulative_min(const Tensor& x, std::optional<int> axis) {
  return running_extremes("cumulative_min", Operation::Minimum, x, axis);
}

Tensor cumsum(const Tensor& x, std::optional<int> axis, std::optional<DType> dtype) {
  return running_totals("cumsum", Operation::Add, axis ? x : ravel(x), axis, dtype, false);
}

Tensor cumprod(const Tensor& x, std::optional<int> axis, std::optional<DType> dtype) {
  return running_totals("cumprod", Operation::Multiply, axis ? x : ravel(x), axis, dtype, false);
}

}  // namespace quorem
