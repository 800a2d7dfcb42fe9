#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>
#include <span>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/nn/gradient_rules.h"
#include "core/nn/precision.h"
#include "core/nn/spatial/windows.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/roles/propagation.h"
#include "core/tensor/tape.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/gradients.h"
#include "quorem/manipulation.h"
#include "quorem/nn.h"
#include "quorem/reductions.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::nn {
namespace {

/// The identity of a maximum, with which windows are padded.
Scalar lowest(DType dtype) {
  primitives::require_real({}, dtype);
  if (is_floating(dtype)) return -std::numeric_limits<double>::infinity();
  if (dtype == DType::Bool) return false;
  return codegen::identity(codegen::Operation::Maximum, dtype).to_integer();
}

std::vector<int> tap_axes(int rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), -rank);
  return axes;
}

/// The elements before and after each spatial axis.
template <class Options>
SizePairs padding_of(std::string_view name, const PerAxis& taps, const Options& options) {
  const int rank = static_cast<int>(taps.size());
  const PerAxis padding = for_each_axis(name, "padding", options.padding, rank, 0);
  SizePairs pairs = options.padding_pairs;
  if (pairs.empty()) {
    for (int k = 0; k < rank; ++k) {
      if (padding[k] > taps[k] / 2) {
        throw ShapeError(message(ops::heading(name), "padding is ", padding[k],
                                 ", but may be at most half of kernel_size, ", taps[k]));
      }
      pairs.emplace_back(padding[k], padding[k]);
    }
    return pairs;
  }
  const auto is_valid = [](const std::pair<Size, Size>& pair) {
    return graph::provably_at_most(0, pair.first) && graph::provably_at_most(0, pair.second);
  };
  if (std::ssize(pairs) != rank || padding != PerAxis(rank, 0) ||
      !std::ranges::all_of(pairs, is_valid)) {
    throw ShapeError(message(ops::heading(name), "padding in pairs needs one for each of ", rank,
                             " axes, none negative, and no other padding"));
  }
  return pairs;
}

/// A pool's windows along its spatial axes.
struct PoolSlides {
  /// With `ceil_mode`, they may reach beyond the padding.
  std::vector<Slide> slides;
  SizePairs padding;
};

template <class Options>
PoolSlides pool_slides(std::string_view name, int rank, const Tensor& input,
                       const PerAxis& kernel_size, const Options& options) {
  check_layout(name, input, rank);
  const PerAxis taps = for_each_axis(name, "kernel_size", kernel_size, rank, 1);
  const PerAxis stride =
      options.stride.empty() ? taps : for_each_axis(name, "stride", options.stride, rank, 1);
  const SizePairs padding = padding_of(name, taps, options);
  const PerAxis dilation = for_each_axis(name, "dilation", options.dilation, rank, 1);
  std::vector<Slide> slides;
  for (int k = 0; k < rank; ++k) {
    Slide slide{taps[k], stride[k], dilation[k], padding[k].first, padding[k].second};
    if (options.ceil_mode) {
      // The last window may overhang the padding, as long as it starts before that.
      const Size end = slide.before + input.shape(k - rank);
      const Size last = symbolic::minimum(ceil_divide(end + slide.after - slide.reach(), stride[k]),
                                          floor_divide(end - 1, stride[k]));
      slide.after = symbolic::simplify(
          symbolic::maximum(last * stride[k] + slide.reach() - end, slide.after));
    }
    slides.push_back(slide);
  }
  return {slides, padding};
}

/// The position of each element among the flattened spatial axes, in their shape.
Tensor flat_positions(const Tensor& input, int rank) {
  const Shape elements(input.shape().end() - rank, input.shape().end());
  return Tensor::arange(symbolic::element_count(elements), input.device()).reshape(elements);
}

/// A position that no element has, for the taps outside the input.
constexpr int64_t kNoPosition = std::numeric_limits<int64_t>::max();

/// The least of the positions of the taps, on the last `rank` axes, that hold the maximum.
Tensor position_of_largest(const Tensor& windows, const Tensor& positions, int rank) {
  const Tensor wins = (windows == max(windows, tap_axes(rank), true)) | isnan(windows);
  return min(where(wins, positions, kNoPosition), tap_axes(rank));
}

/// The maximum over the last `rank` axes, among the taps where `is_inside` holds. The others hold
/// the lowest value.
Tensor largest_tap(const Tensor& windows, const std::optional<Tensor>& is_inside, int rank) {
  Tensor peak = max(windows, tap_axes(rank));
  if (!is_inside || !gradients::is_recorded(peak)) return peak;
  // In a window of -inf the padding ties for the maximum too, and takes a share of the gradient.
  // The shares of the real taps are scaled up to make up for it.
  const Scalar taps = symbolic::element_count(std::span(windows.shape()).last(rank));
  const Tensor scale = where(stop_gradient(peak) == -std::numeric_limits<double>::infinity(),
                             divide(taps, maximum(sum(*is_inside, tap_axes(rank)), 1)), 1);
  return with_gradient(peak, [scale](const Tensor& g) { return g * scale; });
}

Tensor max_pool(std::string_view name, int rank, const Tensor& input, const PerAxis& kernel_size,
                const MaxPoolOptions& options) {
  const ops::OperationScope scope(name);
  const auto slides = pool_slides(name, rank, input, kernel_size, options).slides;
  const Tensor windows = windows_of(name, input, slides, lowest(input.dtype()));
  std::optional<Tensor> is_inside;
  const auto pads = [](const Slide& slide) { return slide.before != 0 || slide.after != 0; };
  if (std::ranges::any_of(slides, pads)) {
    const Shape elements(input.shape().end() - rank, input.shape().end());
    is_inside = windows_of(name, ones(elements, DType::Bool, input.device()), slides, false);
  }
  return largest_tap(windows, is_inside, rank);
}

Tensor average_pool(std::string_view name, int rank, const Tensor& input,
                    const PerAxis& kernel_size, const AveragePoolOptions& options) {
  const ops::OperationScope scope(name);
  const auto [slides, padding] = pool_slides(name, rank, input, kernel_size, options);
  const Precision precision(input.dtype());
  const Tensor totals = sum(windows_of(name, precision.widen(input), slides), tap_axes(rank));
  if (options.divisor_override) {
    if (*options.divisor_override == 0)
      throw ShapeError(message(ops::heading(name), "divisor_override is 0"));
    return precision.round(totals / *options.divisor_override);
  }
  Tensor elements = ones({}, totals.dtype(), totals.device());
  for (int k = 0; k < rank; ++k) {
    const Slide& slide = slides[k];
    const auto [before, after] = options.count_include_pad ? padding[k] : std::pair<Size, Size>();
    if (slide.before == before && graph::provably_at_most(slide.after, after)) {
      elements = elements * ops::to_tensor(name, slide.taps, elements.dtype(), elements.device());
      continue;
    }
    const Tensor starts = Tensor::arange(totals.shape(k - rank), input.device()) * slide.stride -
                          Scalar(slide.before);
    const auto taps_below = [&](const Size& position) {
      const Tensor taps = floor_divide(Scalar(position - 1) - starts, slide.dilation) + 1;
      return clip(taps, 0, Scalar(slide.taps));
    };
    const Tensor lengths = taps_below(input.shape(k - rank) + after) - taps_below(-before);
    elements = elements * along(lengths, rank - 1 - k);
  }
  return precision.round(totals / elements);
}

/// One axis cut into windows, whose taps are a new axis after it.
struct Windows {
  Tensor elements;
  /// Of shape (windows, taps), unless all the windows have one length.
  std::optional<Tensor> is_inside;
  /// Of shape (windows,), likewise.
  std::optional<Tensor> lengths;
};

Windows adaptive_windows(const Tensor& x, int axis, const Size& count) {
  const Size& size = x.shape(axis);
  const Size even = symbolic::simplify(floor_divide(size, count));
  if (graph::provably_equal(even * count, size)) {
    return {.elements = x.reshape(ops::splice(x.shape(), axis, {count, even}))};
  }
  const Tensor outputs = Tensor::arange(count, x.device());
  const Tensor starts = floor_divide(outputs * Scalar(size), Scalar(count));
  const Tensor stops = floor_divide((outputs + 1) * Scalar(size) - 1, Scalar(count)) + 1;
  const Tensor elements = expand_dims(starts, 1) + Tensor::arange(even + 2, x.device());
  return {take(x, minimum(elements, Scalar(size - 1)), axis), elements < expand_dims(stops, 1),
          stops - starts};
}

/// Windows whose taps are the last axes. `is_inside` is missing if all have one size.
struct Boxes {
  Tensor elements;
  std::optional<Tensor> is_inside;
};

/// A maximum is taken over the whole box at once, so that all its tied elements get equal shares.
Boxes adaptive_boxes(Tensor x, const Shape& counts, const Scalar& padding) {
  const int rank = static_cast<int>(counts.size());
  const int first = x.ndim() - rank;
  std::optional<Tensor> is_inside;
  for (int k = 0; k < rank; ++k) {
    const Windows windows = adaptive_windows(x, first + k, counts[k]);
    x = moveaxis(windows.elements, {first + k + 1}, {-1});
    if (!windows.is_inside) continue;
    Shape aligned(2 * counts.size(), 1);
    aligned[k] = counts[k];
    aligned[rank + k] = x.shape(-1);
    const Tensor own = windows.is_inside->reshape(aligned);
    is_inside = is_inside ? *is_inside & own : own;
  }
  if (!is_inside) return {.elements = x};
  const Shape box(x.shape().begin() + first, x.shape().end());
  return {where(*is_inside, x, padding), broadcast_to(*is_inside, box)};
}

Shape adaptive_counts(std::string_view name, int rank, const Tensor& input,
                      const Shape& output_size) {
  check_layout(name, input, rank);
  if (output_size.size() != 1 && std::ssize(output_size) != rank) {
    throw ShapeError(message(ops::heading(name), "output_size is ", output_size,
                             ", but must have one size, or one for each of ", rank, " axes"));
  }
  Shape counts = output_size.size() == 1 ? Shape(rank, output_size[0]) : output_size;
  for (int k = 0; k < rank; ++k) {
    if (!graph::provably_at_most(1, counts[k]) ||
        !graph::provably_at_most(1, input.shape(k - rank))) {
      throw ShapeError(message(ops::heading(name), "the spatial sizes of the input, ",
                               input.shape(), ", and output_size, ", output_size,
                               ", must be at least 1"));
    }
  }
  return counts;
}

Tensor adaptive_max_pool(std::string_view name, int rank, const Tensor& input,
                         const Shape& output_size) {
  const ops::OperationScope scope(name);
  const auto [elements, is_inside] =
      adaptive_boxes(input, adaptive_counts(name, rank, input, output_size), lowest(input.dtype()));
  return roles::follow_resampling(largest_tap(elements, is_inside, rank), input, rank);
}

/// An average over a box is the average over each of its axes in turn.
Tensor adaptive_average_pool(std::string_view name, int rank, const Tensor& input,
                             const Shape& output_size) {
  const ops::OperationScope scope(name);
  const Shape counts = adaptive_counts(name, rank, input, output_size);
  const Precision precision(input.dtype());
  Tensor x = precision.widen(input);
  for (int back = 1; back <= rank; ++back) {
    x = adaptive_average(x, x.ndim() - back, counts[rank - back]);
  }
  return roles::follow_resampling(precision.round(x), input, rank);
}

}  // namespace

Tensor adaptive_average(const Tensor& x, int axis, const Size& count) {
  const int trailing = x.ndim() - 1 - axis;
  const auto [elements, is_inside, lengths] = adaptive_windows(x, axis, count);
  if (!is_inside) return mean(elements, axis + 1);
  return sum(where(along(*is_inside, trailing), elements, 0), axis + 1) / along(*lengths, trailing);
}

Tensor max_pool1d(const Tensor& input, const PerAxis& kernel_size, const MaxPoolOptions& options) {
  return max_pool("max_pool1d", 1, input, kernel_size, options);
}
Tensor max_pool2d(const Tensor& input, const PerAxis& kernel_size, const MaxPoolOptions& options) {
  return max_pool("max_pool2d", 2, input, kernel_size, options);
}
Tensor max_pool3d(const Tensor& input, const PerAxis& kernel_size, const MaxPoolOptions& options) {
  return max_pool("max_pool3d", 3, input, kernel_size, options);
}

Tensor max_pool_indices(const Tensor& input, int rank, const PerAxis& kernel_size,
                        const MaxPoolOptions& options) {
  constexpr std::string_view kName = "max_pool_indices";
  const ops::OperationScope scope(kName);
  const auto slides = pool_slides(kName, rank, input, kernel_size, options).slides;
  return position_of_largest(windows_of(kName, input, slides, lowest(input.dtype())),
                             windows_of(kName, flat_positions(input, rank), slides, kNoPosition),
                             rank);
}

Tensor avg_pool1d(const Tensor& input, const PerAxis& kernel_size,
                  const AveragePoolOptions& options) {
  return average_pool("avg_pool1d", 1, input, kernel_size, options);
}
Tensor avg_pool2d(const Tensor& input, const PerAxis& kernel_size,
                  const AveragePoolOptions& options) {
  return average_pool("avg_pool2d", 2, input, kernel_size, options);
}
Tensor avg_pool3d(const Tensor& input, const PerAxis& kernel_size,
                  const AveragePoolOptions& options) {
  return average_pool("avg_pool3d", 3, input, kernel_size, options);
}

Tensor adaptive_max_pool1d(const Tensor& input, const Shape& output_size) {
  return adaptive_max_pool("adaptive_max_pool1d", 1, input, output_size);
}
Tensor adaptive_max_pool2d(const Tensor& input, const Shape& output_size) {
  return adaptive_max_pool("adaptive_max_pool2d", 2, input, output_size);
}
Tensor adaptive_max_pool3d(const Tensor& input, const Shape& output_size) {
  return adaptive_max_pool("adaptive_max_pool3d", 3, input, output_size);
}

Tensor adaptive_max_pool_indices(const Tensor& input, int rank, const Shape& output_size) {
  constexpr std::string_view kName = "adaptive_max_pool_indices";
  const ops::OperationScope scope(kName);
  const Shape counts = adaptive_counts(kName, rank, input, output_size);
  const Tensor positions = position_of_largest(
      adaptive_boxes(input, counts, lowest(input.dtype())).elements,
      adaptive_boxes(flat_positions(input, rank), counts, kNoPosition).elements, rank);
  return roles::follow_resampling(positions, input, rank);
}

Tensor adaptive_avg_pool1d(const Tensor& input, const Shape& output_size) {
  return adaptive_average_pool("adaptive_avg_pool1d", 1, input, output_size);
}
Tensor adaptive_avg_pool2d(const Tensor& input, const Shape& output_size) {
  return adaptive_average_pool("adaptive_avg_pool2d", 2, input, output_size);
}
Tensor adaptive_avg_pool3d(const Tensor& input, const Shape& output_size) {
  return adaptive_average_pool("adaptive_avg_pool3d", 3, input, output_size);
}

}  // namespace quorem::nn
