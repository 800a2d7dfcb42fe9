#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "quorem/nn.h"

/// What convolutions and pools share. Their `rank` is the number of spatial axes, which come last.
namespace quorem::nn {

/// What errors call the spatial axes: "height, width".
std::string_view spatial_names(int rank);

/// Throws ShapeError unless `input` is ([batch,] channels, spatial axes...).
void check_layout(std::string_view operation, const Tensor& input, int rank);

/// One value for each spatial axis. Throws ShapeError unless each is from `least` to 2**31.
PerAxis for_each_axis(std::string_view operation, std::string_view option, const PerAxis& values,
                      int rank, int64_t least);

/// How a window slides along one axis.
struct Slide {
  Size taps;
  int64_t stride = 1;
  int64_t dilation = 1;
  Size before = 0;
  Size after = 0;

  /// The elements from its first tap to its last.
  Size reach() const { return (taps - 1) * dilation + 1; }
};

/// A view in which the spatial axes number the windows, and as many new axes their taps.
Tensor windows_of(std::string_view operation, const Tensor& x, const std::vector<Slide>& slides,
                  const Scalar& padding = 0);

/// `values`, made to broadcast along the axes that have `trailing` more after them.
Tensor along(const Tensor& values, int trailing);

/// The means of `count` adaptive windows along one axis of floats.
Tensor adaptive_average(const Tensor& x, int axis, const Size& count);

}  // namespace quorem::nn
