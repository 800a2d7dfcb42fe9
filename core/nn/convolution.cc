#include "core/graph/sizes.h"
#include "core/message.h"
#include "core/ops/checks.h"
#include "core/ops/primitives.h"
#include "core/ops/promotion.h"
#include "core/roles/roles.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/nn.h"
#include "quorem/reductions.h"

namespace quorem::nn {
namespace {

void check(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
           const Conv2dOptions& options) {
  const auto refuse = [&](const auto&... reason) {
    return ShapeError(message("conv2d of ", input.shape(), " by ", weight.shape(), ": ", reason...,
                              roles::note({input, weight})));
  };
  if (input.ndim() < 3 || input.ndim() > 4 || weight.ndim() != 4) {
    throw refuse("the input must be ([batch,] channels, height, width), and the weight (filters, ",
                 "channels / groups, height, width)");
  }
  constexpr int64_t kMost = int64_t{1} << 31;
  const auto within = [](int64_t value, int64_t least) { return value >= least && value < kMost; };
  if (!within(options.groups, 1) ||
      !graph::provably_equal(symbolic::remainder(weight.shape(0), options.groups), 0)) {
    throw refuse("groups is ", options.groups, ", but must be positive and divide the filters");
  }
  if (!graph::provably_equal(weight.shape(1) * options.groups, input.shape(-3))) {
    throw refuse("the input has ", input.shape(-3), " channels, but the weight takes ",
                 weight.shape(1) * options.groups);
  }
  if (bias && !graph::provably_equal(bias->shape(), {weight.shape(0)})) {
    throw refuse("the bias has shape ", bias->shape(), ", but needs one value for each filter");
  }
  for (int k = 0; k < 2; ++k) {
    if (!within(options.stride[k], 1) || !within(options.dilation[k], 1) ||
        !within(options.padding[k], 0)) {
      throw refuse(
          "stride and dilation must be positive, padding not negative, and all below 2**31");
    }
    const Size reach = (weight.shape(k - 2) - 1) * options.dilation[k] + 1;
    const Size padded = input.shape(k - 2) + 2 * options.padding[k];
    if (!graph::provably_at_most(1, reach) || !graph::provably_at_most(reach, padded)) {
      throw refuse("a filter that spans ", reach, " cells does not fit an axis of ", padded,
                   " with its padding");
    }
  }
}

}  // namespace

Tensor conv2d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
              const Conv2dOptions& options) {
  check(input, weight, bias, options);
  if (input.ndim() == 3) return squeeze(conv2d(expand_dims(input), weight, bias, options), 0);
  DType dtype = ops::promote("conv2d", input.dtype(), weight.dtype());
  if (bias) dtype = ops::promote("conv2d", dtype, bias->dtype());
  const DType wide = ops::accumulator(dtype);

  const auto [rows, columns] = options.padding;
  Tensor windows = input.astype(wide).pad({{0, 0}, {0, 0}, {rows, rows}, {columns, columns}});
  // A group of channels is not the role that the weight knows them by.
  if (options.groups > 1) windows = roles::forget(windows, 1);
  for (int k = 0; k < 2; ++k) {
    windows = primitives::move(windows, symbolic::Window{.axis = 2 + k,
                                                         .size = weight.shape(2 + k),
                                                         .step = options.stride[k],
                                                         .dilation = options.dilation[k]});
  }

  // (batch, group, filter, channel, row, column, filter's row, filter's column)
  const Size groups = options.groups;
  const Shape& taps = weight.shape();
  const Tensor patches =
      primitives::reshape(windows, ops::splice(windows.shape(), 1, {groups, 1, taps[1]}));
  const Tensor filters = weight.astype(wide).reshape(
      {groups, floor_divide(taps[0], groups), taps[1], 1, 1, taps[2], taps[3]});
  Tensor result =
      primitives::reshape(sum(patches * filters, {3, 6, 7}, true, wide),
                          {input.shape(0), taps[0], windows.shape(2), windows.shape(3)});
  if (bias) result = result + bias->astype(wide).reshape({taps[0], 1, 1});
  return result.astype(dtype);
}

}  // namespace quorem::nn
