#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/ir/sizes.h"
#include "quorem/tensor.h"

// What the host needs to take a traced program step by step, as the debugging aids do.

namespace quorem::evaluation {

/// New realised tensors with the values of `tensors`, which are on one device and stay as lazy as
/// they were. Shapes stay symbolic, and `sizes` gives their Dims values. No run check applies.
std::vector<Tensor> evaluate(std::span<const Tensor> tensors, const graph::Bindings& sizes);

/// The value of a 0-d tensor.
codegen::Literal scalar_of(const Tensor& x, const graph::Bindings& sizes);

/// The elements at one position along `axis`, which stays with size 1. Unlike slices, all positions
/// share a plan.
Tensor pick(const Tensor& x, int axis, int64_t position);
/// `x[position]`, likewise.
Tensor row_of(const Tensor& x, int64_t position);

std::vector<int64_t> shape_of(const Tensor& x, const graph::Bindings& sizes);
int64_t count_of(const Shape& shape, const graph::Bindings& sizes);

}  // namespace quorem::evaluation
