#pragma once

#include <span>
#include <vector>

#include "core/ops/equations/recurrences/order.h"

namespace quorem::equations {

/// The tensors of a recurrence, as one scan over the steps of `order`. `bases` have their shapes
/// and dtypes, and the elements of the pieces that are not recursive.
std::vector<Tensor> scan_in_order(const Pieces& all, std::span<const Read> reads,
                                  const Order& order, std::span<const Tensor> bases);

}  // namespace quorem::equations
