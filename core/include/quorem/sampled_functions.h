#pragma once

#include <cstdint>
#include <optional>

#include "quorem/tensor.h"

// NumPy's functions of sampled signals and curves.

namespace quorem {

/// The values at `x` of the straight lines between the points `(xp, fp)`, where `xp` rises. Beyond
/// the ends they are `left` and `right`, by default the nearest of `fp`. With a `period`, `x` and
/// `xp` are angles, and `xp` may have any order.
Tensor interp(const Tensor& x, const Tensor& xp, const Tensor& fp,
              const std::optional<Operand>& left = {}, const std::optional<Operand>& right = {},
              std::optional<double> period = {});

/// Which positions of two vectors against each other give a result: every overlap, as many as the
/// longer has elements, or only those where the shorter lies within the longer.
enum class ConvolutionMode : uint8_t { Full, Same, Valid };
/// Of two vectors, by direct sums.
Tensor convolve(const Tensor& a, const Tensor& v, ConvolutionMode mode = ConvolutionMode::Full);
/// `convolve` with `v` reversed and conjugated.
Tensor correlate(const Tensor& a, const Tensor& v, ConvolutionMode mode = ConvolutionMode::Valid);

/// The slope along one axis: central differences inside, and one-sided ones of order 1 or 2 at the
/// ends. `spacing` is the distance between samples, or a vector of their coordinates.
Tensor gradient(const Tensor& f, const Operand& spacing = 1, int axis = -1, int edge_order = 1);
/// The integral along one axis by the trapezoidal rule, over the coordinates `x` or steps of `dx`.
Tensor trapezoid(const Tensor& y, const std::optional<Tensor>& x = {}, const Operand& dx = 1,
                 int axis = -1);

}  // namespace quorem
