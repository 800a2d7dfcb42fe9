#pragma once

#include "core/ops/promotion.h"

namespace quorem::nn {

/// Half types compute in float32 and round once. Integers give float32.
class Precision {
 public:
  explicit Precision(DType dtype) : result_(ops::floating(dtype)) {}

  Tensor widen(const Tensor& x) const { return x.astype(ops::accumulator(result_)); }
  Tensor round(const Tensor& x) const { return x.astype(result_); }

 private:
  DType result_;
};

}  // namespace quorem::nn
