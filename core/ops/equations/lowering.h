#pragma once

#include <span>

#include "core/ops/equations/indices.h"

/// Lowers index expressions to tensors. Each result has an axis for each of `coordinates`, of size
/// 1 where nothing depends on it.
namespace quorem::equations {

/// `x` at `element`, or the 0-d `padding` where that is not valid. Where it is valid, it is inside
/// `x`.
Tensor read_elements(const Tensor& x, std::span<const Index> coordinates,
                     const symbolic::Position& element, const Tensor& padding);

/// The values of `index`, as an int64 tensor.
Tensor values_of(const Index& index, std::span<const Index> coordinates, const Device& device);
Tensor truth_of(const Predicate& predicate, std::span<const Index> coordinates,
                const Device& device);

}  // namespace quorem::equations
