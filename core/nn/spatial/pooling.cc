#include <limits>
#include <numeric>

#include "core/graph/sizes.h"
#include "core/message.h"
#include "core/nn/precision.h"
#include "core/nn/spatial/windows.h"
#include "core/ops/blame.h"
#include "core/ops/checks.h"
#include "core/ops/primitives.h"
#include "core/roles/propagation.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/nn.h"
#include "quorem/reductions.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::nn {
namespace {

/// What no maximum takes.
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

/// `values`, which has one axis, made to broadcast along the axis that has `trailing` after it.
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
      throw ShapeError(message(name, ": padding is ", padding[k],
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

Tensor max_pool(std::string_view name, int rank, const Tensor& input, const PerAxis& kernel_size,
                const MaxPoolOptions& options) try {
  const auto slides = slides_of(name, rank, input, kernel_size, options, options.dilation);
  return max(windows_of(name, input, slides, lowest(input.dtype())), tap_axes(rank));
} catch (...) {
  ops::blame(name);
}

Tensor average_pool(std::string_view name, int rank, const Tensor& input,
                    const PerAxis& kernel_size, const AveragePoolOptions& options) try {
  const std::vector<Slide> slides = slides_of(name, rank, input, kernel_size, options);
  const Precision precision(input.dtype());
  const Tensor totals = sum(windows_of(name, precision.widen(input), slides), tap_axes(rank));
  if (options.divisor_override) {
    if (*options.divisor_override == 0) throw ShapeError(message(name, ": divisor_override is 0"));
    return precision.round(totals / *options.divisor_override);
  }
  Tensor cells = ones({}, totals.dtype(), totals.device());
  for (int k = 0; k < rank; ++k) {
    const Slide& slide = slides[k];
    const Size counted = options.count_include_pad ? slide.before : 0;
    if (slide.after == counted && slide.before == counted) {
      cells = cells * ops::to_tensor(name, slide.taps, cells.dtype(), cells.device());
      continue;
    }
    const Tensor starts = Tensor::arange(totals.shape(k - rank), input.device()) * slide.stride -
                          Scalar(slide.before);
    const Tensor lengths =
        minimum(starts + Scalar(slide.taps), Scalar(input.shape(k - rank) + counted)) -
        maximum(starts, Scalar(-counted));
    cells = cells * along(lengths, rank - 1 - k);
  }
  return precision.round(totals / cells);
} catch (...) {
  ops::blame(name);
}

enum class Pool : uint8_t { Largest, Average };

/// Both kinds of pool over a box are the same pool over each of its axes in turn.
Tensor adapt_axis(Pool pool, const Tensor& x, int axis, const Size& count) {
  const Size& size = x.shape(axis);
  const Size even = symbolic::simplify(floor_divide(size, count));
  if (graph::provably_equal(even * count, size)) {
    const Tensor windows = x.reshape(ops::splice(x.shape(), axis, {count, even}));
    return pool == Pool::Largest ? max(windows, axis + 1) : mean(windows, axis + 1);
  }
  const Tensor outputs = Tensor::arange(count, x.device());
  const Tensor starts = floor_divide(outputs * Scalar(size), Scalar(count));
  const Tensor stops = floor_divide((outputs + 1) * Scalar(size) - 1, Scalar(count)) + 1;
  const Tensor cells = expand_dims(starts, 1) + Tensor::arange(even + 2, x.device());
  const Tensor windows = take(x, minimum(cells, Scalar(size - 1)), axis);
  const int trailing = x.ndim() - 1 - axis;
  Shape aligned = cells.shape();
  aligned.insert(aligned.end(), trailing, 1);
  const Tensor is_inside = (cells < expand_dims(stops, 1)).reshape(aligned);
  if (pool == Pool::Largest) return max(where(is_inside, windows, lowest(x.dtype())), axis + 1);
  return sum(where(is_inside, windows, 0), axis + 1) / along(stops - starts, trailing);
}

Tensor adaptive_pool(std::string_view name, Pool pool, int rank, const Tensor& input,
                     const Shape& output_size) try {
  check_layout(name, input, rank);
  if (output_size.size() != 1 && std::ssize(output_size) != rank) {
    throw ShapeError(message(name, ": output_size is ", output_size,
                             ", but must have one size, or one for each of ", rank, " axes"));
  }
  const Precision precision(input.dtype());
  Tensor x = pool == Pool::Average ? precision.widen(input) : input;
  for (int back = 1; back <= rank; ++back) {
    const Size& count = output_size[output_size.size() == 1 ? 0 : rank - back];
    if (!graph::provably_at_most(1, count) || !graph::provably_at_most(1, x.shape(-back))) {
      throw ShapeError(message(name, ": the spatial sizes of the input, ", input.shape(),
                               ", and output_size, ", output_size, ", must be at least 1"));
    }
    x = adapt_axis(pool, x, x.ndim() - back, count);
  }
  return roles::follow_resampling(pool == Pool::Average ? precision.round(x) : x, input, rank);
} catch (...) {
  ops::blame(name);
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
