#pragma once

#include <span>

#include "core/ir/program.h"
#include "quorem/tensor.h"

/// The batching rule of each primitive. The batch is always the first axis, and nothing has roles.
namespace quorem::batching {

/// The value of one node for every example.
struct Value {
  Tensor tensor;
  /// If not, the tensor has no batch axis, since all examples share it.
  bool is_batched = false;
};

/// The tensor with a batch axis of `size`, which it is repeated along if it has none.
Tensor with_batch(const Value& value, const Size& size);

/// A `mask` with one element for each example, given unit axes to match `rank`.
Tensor along_batch(const Tensor& mask, int rank);

/// Applies a primitive, whose result has `shape` for one example. Some operand is batched.
Tensor apply(const graph::Primitive& primitive, DType dtype, const Shape& shape,
             std::span<const Value> operands, const Size& size);

}  // namespace quorem::batching
