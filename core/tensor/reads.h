#pragma once

#include <span>
#include <vector>

#include "core/runtime/graph/node.h"
#include "quorem/tensor.h"

namespace quorem::reads {

/// As `realize`, for an implicit read: a view keeps its source. Skips a strided array that shares
/// another library's memory, since it must go on following that memory.
void compute(std::span<const Tensor> tensors);

/// `x` once it is computed, or for such an array a copy of its present values.
Tensor computed(const Tensor& x);

/// Whether it depends on no placeholder and no Dim, and so can be read.
bool has_value(const Tensor& tensor);

/// A realised tensor with the values that the interpreter gives `tensor`, which stays as lazy as it
/// was. Validates the program too.
Tensor interpret(const Tensor& tensor);

std::vector<graph::NodePointer> nodes_of(std::span<const Tensor> tensors);

}  // namespace quorem::reads
