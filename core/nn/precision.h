#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"

namespace quorem::nn {

/// The promoted dtype of `first` and those of `others` that are present.
inline DType common_dtype(std::string_view operation, const Tensor& first,
                          std::initializer_list<std::optional<Tensor>> others) {
  DType dtype = first.dtype();
  for (const std::optional<Tensor>& other : others) {
    if (other) dtype = ops::promote(operation, dtype, other->dtype());
  }
  return dtype;
}

/// Half types compute in float32 and round once. Integers give float32. Complex numbers are
/// refused, since these formulas square and order their operands.
class Precision {
 public:
  explicit Precision(DType dtype) : result_(ops::floating(dtype)) {
    primitives::require_real({}, dtype);
  }

  DType wide() const { return ops::accumulator(result_); }
  Tensor widen(const Tensor& x) const { return x.astype(wide()); }
  Tensor round(const Tensor& x) const { return x.astype(result_); }

 private:
  DType result_;
};

}  // namespace quorem::nn
