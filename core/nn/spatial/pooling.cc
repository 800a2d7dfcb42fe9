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
  if (is_floating(dtype)) return -std::numeric_limits<double>::infinity();
  if (dtype == DType::Bool) return false;
  return codegen::identity(codegen::Operation::Maximum, dtype).to_integer();
}

std::vector<int> tap_axes(int rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), -rank);
  return axes;
}

/// `values`, made to broadcast along the axes that have `trailing` more after them.
Tensor along(const Tensor& values, int trailing) {
  return values.reshape(ops::splice(Shape(trailing + 1, 1), 0, values.shape()));
}

template <class Options>
std::vector<Slide> slides_of(std::string_view name, int rank, const Tensor& input,
                             const PerAxis& kernel_size, const Options& options,
                             const PerAxis& dilations = {1}) {
  check_layout(name, input, rank);
  const PerAxis taps = for_each_axis(name, "kernel_size", kernel_size, rank, 1);
  const PerAxis stride =
      options.stride.empty() ? taps : for_each_axis(name, "stride", options.stride, rank, 1);
  const PerAxis padding = for_each_axis(name, "padding", options.padding, rank, 0);
  const PerAxis dilation = for_each_axis(name, "dilation", dilations, rank, 1);
  std::vector<Slide> slides;
  for (int k = 0; k < rank; ++k) {
    if (padding[k] > taps[k] / 2) {
      throw ShapeError(message(ops::heading(name), "padding is ", padding[k],
                               ", but may be at most half of kernel_size, ", taps[k]));
    }
    Slide slide{taps[k], stride[k], dilation[k], padding[k], padding[k]};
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
  return slides;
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
  const auto slides = slides_of(name, rank, input, kernel_size, options, options.dilation);
  const Tensor windows = windows_of(name, input, slides, lowest(input.dtype()));
  std::optional<Tensor> is_inside;
  if (std::ranges::any_of(slides, [](const Slide& slide) { return slide.after != 0; })) {
    const Shape elements(input.shape().end() - rank, input.shape().end());
    is_inside = windows_of(name, ones(elements, DType::Bool, input.device()), slides, false);
  }
  return largest_tap(windows, is_inside, rank);
}

Tensor average_pool(std::string_view name, int rank, const Tensor& input,
                    const PerAxis& kernel_size, const AveragePoolOptions& options) {
  const ops::OperationScope scope(name);
  const std::vector<Slide> slides = slides_of(name, rank, input, kernel_size, options);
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
    const Size counted = options.count_include_pad ? slide.before : 0;
    if (slide.after == counted && slide.before == counted) {
      elements = elements * ops::to_tensor(name, slide.taps, elements.dtype(), elements.device());
      continue;
    }
    const Tensor starts = Tensor::arange(totals.shape(k - rank), input.device()) * slide.stride -
                          Scalar(slide.before);
    const Tensor lengths =
        minimum(starts + Scalar(slide.taps), Scalar(input.shape(k - rank) + counted)) -
        maximum(starts, Scalar(-counted));
    elements = elements * along(lengths, rank - 1 - k);
  }
  return precision.round(totals / elements);
}

enum class Pool : uint8_t { Largest, Average };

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

/// An average over a box is the average over each of its axes in turn.
Tensor adaptive_average(Tensor x, const Shape& counts) {
  for (int trailing = 0; trailing < std::ssize(counts); ++trailing) {
    const int axis = x.ndim() - 1 - trailing;
    const auto [elements, is_inside, lengths] =
        adaptive_windows(x, axis, counts.rbegin()[trailing]);
    x = is_inside ? sum(where(along(*is_inside, trailing), elements, 0), axis + 1) /
                        along(*lengths, trailing)
                  : mean(elements, axis + 1);
  }
  return x;
}

/// A maximum is taken over the whole box at once, so that all its tied elements get equal shares.
Tensor adaptive_maximum(Tensor x, const Shape& counts) {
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
  if (!is_inside) return largest_tap(x, {}, rank);
  const Shape box(x.shape().begin() + first, x.shape().end());
  return largest_tap(where(*is_inside, x, lowest(x.dtype())), broadcast_to(*is_inside, box), rank);
}

Tensor adaptive_pool(std::string_view name, Pool pool, int rank, const Tensor& input,
                     const Shape& output_size) {
  const ops::OperationScope scope(name);
  check_layout(name, input, rank);
  if (output_size.size() != 1 && std::ssize(output_size) != rank) {
    throw ShapeError(message(ops::heading(name), "output_size is ", output_size,
                             ", but must have one size, or one for each of ", rank, " axes"));
  }
  const Shape counts = output_size.size() == 1 ? Shape(rank, output_size[0]) : output_size;
  for (int k = 0; k < rank; ++k) {
    if (!graph::provably_at_most(1, counts[k]) ||
        !graph::provably_at_most(1, input.shape(k - rank))) {
      throw ShapeError(message(ops::heading(name), "the spatial sizes of the input, ",
                               input.shape(), ", and output_size, ", output_size,
                               ", must be at least 1"));
    }
  }
  const Precision precision(input.dtype());
  const Tensor pooled = pool == Pool::Largest
                            ? adaptive_maximum(input, counts)
                            : precision.round(adaptive_average(precision.widen(input), counts));
  return roles::follow_resampling(pooled, input, rank);
}

}  // namespace

Tensor max_pool1d(const Tensor& input, const PerAxis& kernel_size, const MaxPoolOptions& options) {
  return max_pool("max_pool1d", 1, input, kernel_size, options);
}
Tensor max_pool2d(const Tensor& input, const PerAxis& kernel_size, const MaxPoolOptions& options) {
  return max_pool("max_pool2d", 2, input, kernel_size, options);
}

Tensor avg_pool1d(const Tensor& input, const PerAxis& kernel_size,
                  const AveragePoolOptions& options) {
  return average_pool("avg_pool1d", 1, input, kernel_size, options);
}
Tensor avg_pool2d(const Tensor& input, const PerAxis& kernel_size,
                  const AveragePoolOptions& options) {
  return average_pool("avg_pool2d", 2, input, kernel_size, options);
}

Tensor adaptive_max_pool1d(const Tensor& input, const Shape& output_size) {
  return adaptive_pool("adaptive_max_pool1d", Pool::Largest, 1, input, output_size);
}
Tensor adaptive_max_pool2d(const Tensor& input, const Shape& output_size) {
  return adaptive_pool("adaptive_max_pool2d", Pool::Largest, 2, input, output_size);
}
Tensor adaptive_avg_pool1d(const Tensor& input, const Shape& output_size) {
  return adaptive_pool("adaptive_avg_pool1d", Pool::Average, 1, input, output_size);
}
Tensor adaptive_avg_pool2d(const Tensor& input, const Shape& output_size) {
  return adaptive_pool("adaptive_avg_pool2d", Pool::Average, 2, input, output_size);
}

}  // namespace quorem::nn
