#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/nn/precision.h"
#include "core/nn/spatial/windows.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/roles/propagation.h"
#include "core/tensor/roles/roles.h"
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

/// The operands of a convolution, plain or transposed, once they are checked and widened.
class Convolution {
 public:
  Convolution(std::string_view name, int rank, const Tensor& input, const Tensor& weight,
              const std::optional<Tensor>& bias, int64_t groups, bool is_transposed)
      : name_(name),
        is_batched_(input.ndim() == rank + 2),
        dtype_(common_dtype(name, input, {weight, bias})),
        input_(widen(is_batched_ ? input : expand_dims(input))),
        weight_(widen(weight)),
        bias_(bias),
        groups_(groups) {
    check_layout(name, input, rank);
    ops::common_device(name, std::vector{input, weight});
    const auto refuse = [&](const auto&... reason) {
      return ShapeError(message(name, " of ", input.shape(), " by ", weight.shape(), ": ",
                                reason..., roles::note({input, weight})));
    };
    if (weight.ndim() != rank + 2) {
      throw refuse("the weight must be ",
                   is_transposed ? "(channels, filters" : "(filters, channels", " / groups, ",
                   spatial_names(rank), ")");
    }
    if (groups < 1 || groups >= (int64_t{1} << 31) ||
        !graph::provably_equal(symbolic::remainder(weight.shape(0), groups), 0)) {
      throw refuse("groups is ", groups, ", but must be positive and divide ", weight.shape(0));
    }
    Size channels = weight.shape(1) * groups;
    Size filters = weight.shape(0);
    if (is_transposed) std::swap(channels, filters);
    if (!graph::provably_equal(channels, input_.shape(1))) {
      throw refuse("the input has ", input_.shape(1), " channels, but the weight takes ", channels);
    }
    if (bias && !graph::provably_equal(bias->shape(), {filters})) {
      throw refuse("the bias has shape ", bias->shape(), ", but needs one value for each of ",
                   filters, " filters");
    }
  }

  /// The input, with a batch axis even if it came without one.
  const Tensor& input() const { return input_; }

  /// Cross-correlation as an implicit im2col: the patches are a view of `x`, which is contracted
  /// with the filters.
  Tensor correlate(const Tensor& x, const Tensor& weight, const std::vector<Slide>& slides) const {
    // With groups, the weight's channel axis spans one group, so the input's role would not match.
    const Tensor windows = windows_of(name_, groups_ > 1 ? roles::forget(x, 1) : x, slides);
    // (batch, group, filter, channel, windows..., taps...)
    const Shape& sizes = weight.shape();
    Shape filters = {groups_, symbolic::simplify(floor_divide(sizes[0], groups_)), sizes[1]};
    filters.insert(filters.end(), slides.size(), 1);
    Shape result = {x.shape(0), sizes[0]};
    std::vector<int> summed = {3};
    for (int axis = 2; axis < x.ndim(); ++axis) {
      filters.push_back(sizes[axis]);
      result.push_back(windows.shape(axis));
      summed.push_back(x.ndim() + axis);
    }
    const Tensor patches =
        primitives::reshape(windows, ops::splice(windows.shape(), 1, {groups_, 1, sizes[1]}));
    return primitives::reshape(sum(patches * weight.reshape(filters), summed, true, x.dtype()),
                               result);
  }

  Tensor forward(const std::vector<Slide>& slides) const {
    return finish(correlate(input_, weight_, slides));
  }

  /// Transposed convolution: the VJP, at `cotangent`, of the convolution of a tensor of `shape`.
  Tensor backward(const Tensor& cotangent, const Shape& shape,
                  const std::vector<Slide>& slides) const {
    const std::vector<roles::Axis> given = roles::axes_of(input_);
    const std::vector<roles::Axis> known = roles::axes_of(weight_);
    if (!roles::unify(given[1], known[0])) {
      throw RoleError(roles::conflict(ops::heading(name_) + "the channels", given[1], known[0]));
    }
    const auto convolve = [&](const std::vector<Tensor>& x) {
      return std::vector{correlate(x.front(), weight_.unnamed(), slides)};
    };
    const Tensor result = vjp(convolve, {zeros(shape, input_.dtype(), input_.device())})
                              .pullback({cotangent.unnamed()})
                              .front();
    std::vector<roles::Axis> axes = roles::axes_of(result);
    axes[0] = given[0];
    if (groups_ == 1) axes[1] = known[1];
    return finish(roles::with_roles(result, std::move(axes)));
  }

 private:
  Tensor widen(const Tensor& x) const { return x.astype(ops::accumulator(dtype_)); }

  Tensor finish(Tensor x) const {
    if (bias_) x = x + widen(*bias_).reshape(ops::splice(Shape(x.ndim() - 1, 1), 0, {x.shape(1)}));
    return (is_batched_ ? x : squeeze(x, 0)).astype(dtype_);
  }

  std::string_view name_;
  bool is_batched_;
  DType dtype_;
  Tensor input_;
  Tensor weight_;
  std::optional<Tensor> bias_;
  int64_t groups_;
};

template <class Options>
std::vector<Slide> slides_of(std::string_view name, const Tensor& weight, const Options& options) {
  const int rank = weight.ndim() - 2;
  const PerAxis stride = for_each_axis(name, "stride", options.stride, rank, 1);
  const PerAxis padding = for_each_axis(name, "padding", options.padding, rank, 0);
  const PerAxis dilation = for_each_axis(name, "dilation", options.dilation, rank, 1);
  std::vector<Slide> slides;
  slides.reserve(rank);
  for (int k = 0; k < rank; ++k) {
    slides.push_back({weight.shape(2 + k), stride[k], dilation[k], padding[k], padding[k]});
  }
  return slides;
}

Tensor convolve(std::string_view name, int rank, const Tensor& input, const Tensor& weight,
                const std::optional<Tensor>& bias, const ConvolutionOptions& options) {
  const ops::OperationScope scope(name);
  const Convolution convolution(name, rank, input, weight, bias, options.groups, false);
  std::vector<Slide> slides = slides_of(name, weight, options);
  if (!options.same_padding) return convolution.forward(slides);
  for (Slide& slide : slides) {
    if (slide.stride != 1 || slide.before != 0) {
      throw ShapeError(
          message(ops::heading(name), "'same' padding takes a stride of 1 and no other padding"));
    }
    slide.before = floor_divide(slide.reach() - 1, 2);
    slide.after = slide.reach() - 1 - slide.before;
  }
  return convolution.forward(slides);
}

Tensor convolve_transposed(std::string_view name, int rank, const Tensor& input,
                           const Tensor& weight, const std::optional<Tensor>& bias,
                           const TransposedConvolutionOptions& options) {
  const ops::OperationScope scope(name);
  const Convolution convolution(name, rank, input, weight, bias, options.groups, true);
  if (!is_floating(convolution.input().dtype())) {
    throw DTypeError(
        message(ops::heading(name), "takes floats, not ", input.dtype(), "; cast with astype"));
  }
  const std::vector<Slide> slides = slides_of(name, weight, options);
  const PerAxis extra = for_each_axis(name, "output_padding", options.output_padding, rank, 0);
  const Tensor& x = convolution.input();
  Shape shape = {x.shape(0), weight.shape(1) * options.groups};
  SizePairs unreached(2, {0, 0});
  for (int k = 0; k < rank; ++k) {
    const Slide& slide = slides[k];
    if (extra[k] >= std::max(slide.stride, slide.dilation)) {
      throw ShapeError(message(ops::heading(name), "output_padding is ", extra[k],
                               ", but must be less than the stride or the dilation"));
    }
    shape.push_back((x.shape(2 + k) - 1) * slide.stride + slide.reach() - slide.before * 2 +
                    extra[k]);
    if (!graph::provably_at_most(1, x.shape(2 + k)) || !graph::provably_at_most(1, shape.back())) {
      throw ShapeError(message(name, " of ", input.shape(), " by ", weight.shape(),
                               ": a spatial axis of the input or the result is empty; pad less"));
    }
    unreached.emplace_back(0, extra[k] / slide.stride);
  }
  return roles::follow_resampling(convolution.backward(x.pad(unreached), shape, slides), x, rank);
}

}  // namespace

Tensor conv1d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
              const ConvolutionOptions& options) {
  return convolve("conv1d", 1, input, weight, bias, options);
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
              const ConvolutionOptions& options) {
  return convolve("conv2d", 2, input, weight, bias, options);
}

Tensor conv3d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
              const ConvolutionOptions& options) {
  return convolve("conv3d", 3, input, weight, bias, options);
}

Tensor conv_transpose1d(const Tensor& input, const Tensor& weight,
                        const std::optional<Tensor>& bias,
                        const TransposedConvolutionOptions& options) {
  return convolve_transposed("conv_transpose1d", 1, input, weight, bias, options);
}

Tensor conv_transpose2d(const Tensor& input, const Tensor& weight,
                        const std::optional<Tensor>& bias,
                        const TransposedConvolutionOptions& options) {
  return convolve_transposed("conv_transpose2d", 2, input, weight, bias, options);
}

Tensor conv_transpose3d(const Tensor& input, const Tensor& weight,
                        const std::optional<Tensor>& bias,
                        const TransposedConvolutionOptions& options) {
  return convolve_transposed("conv_transpose3d", 3, input, weight, bias, options);
}

}  // namespace quorem::nn
