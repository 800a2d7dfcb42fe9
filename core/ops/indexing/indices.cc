#include "core/ops/indexing/indices.h"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <utility>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/reads.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"

namespace quorem::ops {

Tensor as_indices(std::string_view operation, const Tensor& x, const Tensor& indices) {
  common_device(operation, std::vector{x, indices});
  if (!is_integer(indices.dtype())) {
    throw DTypeError(message(heading(operation), "indices must be integers, not ", indices.dtype(),
                             indices.dtype() == DType::Bool ? "; select by a mask with `x[mask]`"
                                                            : "; cast them with astype"));
  }
  // The largest uint64 values would wrap to small negative indices, which are in range.
  const bool may_wrap = indices.dtype() == DType::UInt64;
  return (may_wrap ? minimum(indices, std::numeric_limits<int64_t>::max()) : indices)
      .astype(DType::Int64);
}

bool check_now(std::string_view operation, const Tensor& indices, int axis, const Size& size) {
  if (!size.is_constant() || !reads::has_value(indices)) return false;
  for (const int64_t index : indices.tolist<int64_t>()) {
    if (index < -size.offset() || index >= size.offset()) {
      throw IndexError(message(heading(operation), "index ", index, " is out of range for axis ",
                               axis, " of size ", size));
    }
  }
  return true;
}

Tensor kept_in_sight(const Tensor& indices, const Tensor& x, int axis) {
  const auto has_elements = [](const Size& size) { return graph::provably_at_most(1, size); };
  if (std::ranges::all_of(splice(x.shape(), axis, {}), has_elements)) return indices;
  const Tensor positions = Tensor::arange(x.shape(axis), x.device());
  return Tensor(take_along(positions, indices.unnamed(), 0, true).node(), indices.roles());
}

void require_value(std::string_view operation, const Tensor& x, std::string_view advice) {
  if (reads::has_value(x)) return;
  throw std::logic_error(
      message(operation,
              ": the result's shape depends on values, which are not known under jit "
              "or vmap; ",
              advice));
}

Tensor true_positions(const Tensor& mask) {
  const int64_t size = mask.size();
  if (size == 0) return Tensor::arange(0, mask.device());
  // Stream compaction by a prefix sum and a scatter. No shape here depends on the count, so one
  // plan serves every mask of a size. Each position goes to the slot numbered by the true elements
  // before it, where a true one is the last to arrive.
  const DType dtype = std::in_range<int32_t>(size) ? DType::Int32 : DType::Int64;
  const Tensor before = primitives::scan(codegen::Operation::Add,
                                         ravel(mask.unnamed()).astype(dtype).pad({{1, 0}}), 0);
  const Tensor positions =
      primitives::scatter(zeros({size}, dtype, mask.device()),
                          primitives::narrow(before, 0, 0, size).astype(DType::Int64),
                          Tensor::arange(size, mask.device()).astype(dtype), {.checked = false});
  const Tensor count = before[-1];
  realize(positions, count);
  return primitives::narrow(positions, 0, 0, count.item<int64_t>()).astype(DType::Int64);
}

Tensor as_assigned(Tensor values, const Shape& shape) {
  while (values.shape().size() > shape.size() && values.shape(0) == 1) {
    values = primitives::reshape(values, splice(values.shape(), 0, {}));
  }
  return checked_broadcast("assignment", values, shape);
}

}  // namespace quorem::ops
