#pragma once

#include <functional>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "backends/device.h"
#include "quorem/tensor.h"

/// Checks of arguments that many ops share. Each throws ShapeError, naming `operation`.
namespace quorem::ops {

/// Refuses sizes that may be negative, too many axes, and too many elements to address. The error
/// shows the shapes that this one came from too.
void check_shape(std::string_view operation, const Shape& shape,
                 std::initializer_list<std::reference_wrapper<const Shape>> sources = {});

/// Returns `axis` as a non-negative position. `added` counts axes beyond those of `shape`.
int resolve_axis(std::string_view operation, int axis, const Shape& shape, int added = 0);
/// Returns `axes` as non-negative positions, in the order given. Refuses repeats.
std::vector<int> resolve_axes(std::string_view operation, const Axes& axes, const Shape& shape);

/// Only the axes before the last `skipped` take part, and only they are returned.
Shape broadcast_shapes(std::string_view operation, const Shape& first, const Shape& second,
                       int skipped = 0);
bool broadcasts_to(const Shape& shape, const Shape& target);
Tensor checked_broadcast(std::string_view operation, const Tensor& x, const Shape& target);

/// `shape`, with the axis at `position` replaced by any number of others.
Shape splice(const Shape& shape, int position, const Shape& sizes);

/// Throws DeviceError unless all are on one device, which it returns. There is at least one.
backends::Device& common_device(std::string_view operation, std::span<const Tensor> tensors);

}  // namespace quorem::ops
