#pragma once

#include "backends/device.h"
#include "quorem/tensor.h"

namespace quorem::ops {

/// The dtype for fractional positions among the elements of `x`. Only the CPU is sure to have
/// float64.
inline DType position_dtype(const Tensor& x) {
  return x.dtype() == DType::Float64 || &x.device().backend() == &backends::cpu_device()
             ? DType::Float64
             : DType::Float32;
}

}  // namespace quorem::ops
