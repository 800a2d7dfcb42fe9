#include <array>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "core/ir/message.h"
#include "python/bindings/arguments.h"
#include "quorem/errors.h"
#include "quorem/nn.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;

void bind_convolutions(py::module_& module) {
  const auto plain = [&](const char* name, decltype(&nn::conv1d) convolve, const char* doc) {
    module.def(
        name,
        [name, convolve](TensorLike input, TensorLike weight, TensorLike bias, IntsLike stride,
                         Hint<"int | Sequence[int] | Literal['valid', 'same']"> padding,
                         IntsLike dilation, IntLike groups) {
          const Arguments read(name, {input, weight, bias});
          const bool is_word = py::isinstance<py::str>(padding);
          return convolve(read.tensor(input), read.tensor(weight), read.optional_tensor(bias),
                          {read.integers(stride), is_word ? nn::PerAxis{0} : read.integers(padding),
                           read.integers(dilation), read.integer(groups),
                           is_word && read.choice("padding", padding, {"valid", "same"}) == 1});
        },
        "input"_a, "weight"_a, or_none("bias"), "stride"_a = 1, "padding"_a = 0, "dilation"_a = 1,
        "groups"_a = 1, doc);
  };
  plain("conv1d", nn::conv1d,
        "([batch,] channels, length) by (filters, channels / groups, length).");
  plain("conv2d", nn::conv2d,
        "([batch,] channels, height, width) by (filters, channels / groups, height, width).");
  plain("conv3d", nn::conv3d, "As conv2d, with a depth before the height and the width.");

  const auto transposed = [&](const char* name, decltype(&nn::conv_transpose1d) convolve,
                              const char* doc) {
    module.def(
        name,
        [name, convolve](TensorLike input, TensorLike weight, TensorLike bias, IntsLike stride,
                         IntsLike padding, IntsLike output_padding, IntLike groups,
                         IntsLike dilation) {
          const Arguments read(name, {input, weight, bias});
          return convolve(
              read.tensor(input), read.tensor(weight), read.optional_tensor(bias),
              {read.integers(stride), read.integers(padding), read.integers(output_padding),
               read.integer(groups), read.integers(dilation)});
        },
        "input"_a, "weight"_a, or_none("bias"), "stride"_a = 1, "padding"_a = 0,
        "output_padding"_a = 0, "groups"_a = 1, "dilation"_a = 1, doc);
  };
  transposed("conv_transpose1d", nn::conv_transpose1d,
             "conv1d's gradient by its input. The weight is (channels, filters / groups, length).");
  transposed("conv_transpose2d", nn::conv_transpose2d,
             "conv2d's gradient by its input. The weight is (channels, filters / groups, height, "
             "width).");
  transposed("conv_transpose3d", nn::conv_transpose3d,
             "As conv_transpose2d, with a depth before the height and the width.");
}

using PoolPadding = Hint<"int | Sequence[int] | _Pairs">;

/// Options with what all pools have.
template <class Options>
Options pool_options(const Arguments& read, handle stride, handle padding, handle dilation,
                     bool ceil_mode) {
  Options options;
  if (!stride.is_none()) options.stride = read.integers(stride);
  if (is_sequence(padding) && py::len(padding) > 0 && is_sequence(padding[py::int_(0)])) {
    options.padding_pairs = read.pairs(padding);
  } else {
    options.padding = read.integers(padding);
  }
  options.dilation = read.integers(dilation);
  options.ceil_mode = ceil_mode;
  return options;
}

using OutputSize = Hint<"_Size | Sequence[_Size | None]">;

Shape pooled_size(const Arguments& read, const Tensor& x, handle output_size) {
  if (!is_sequence(output_size)) return read.shape(output_size);
  Shape sizes;
  int axis = x.ndim() - static_cast<int>(py::len(output_size));
  for (const handle size : output_size) {
    sizes.push_back(size.is_none() && axis >= 0 ? x.shape(axis) : read.size(size));
    ++axis;
  }
  return sizes;
}

/// The overloads of a function of these parameters and then `return_indices`.
std::pair<Stub, Stub> with_and_without_indices(const std::string& parameters) {
  return {{"(" + parameters + ", return_indices: Literal[False] = False) -> Tensor"},
          {"(" + parameters + ", *, return_indices: Literal[True]) -> tuple[Tensor, Tensor]"}};
}

void bind_max_pools(py::module_& module) {
  const auto fixed = with_and_without_indices(
      "input: _Tensor, kernel_size: int | Sequence[int], "
      "stride: int | Sequence[int] | None = None, padding: int | Sequence[int] | _Pairs = 0, "
      "dilation: int | Sequence[int] = 1, ceil_mode: bool = False");
  for (const auto& [name, rank, pool] :
       {std::tuple("max_pool1d", 1, &nn::max_pool1d), std::tuple("max_pool2d", 2, &nn::max_pool2d),
        std::tuple("max_pool3d", 3, &nn::max_pool3d)}) {
    module.def(
        name,
        [name, rank, pool](TensorLike input, IntsLike kernel_size, IntsLike stride,
                           PoolPadding padding, IntsLike dilation, bool ceil_mode,
                           bool return_indices) -> py::object {
          const Arguments read(name);
          const Tensor x = read.tensor(input);
          const nn::PerAxis taps = read.integers(kernel_size);
          const auto options =
              pool_options<nn::MaxPoolOptions>(read, stride, padding, dilation, ceil_mode);
          const Tensor values = pool(x, taps, options);
          if (!return_indices) return py::cast(values);
          return to_python(std::vector{values, nn::max_pool_indices(x, rank, taps, options)});
        },
        "input"_a, "kernel_size"_a, or_none("stride"), "padding"_a = 0, "dilation"_a = 1,
        "ceil_mode"_a = false, "return_indices"_a = false, fixed.first, fixed.second,
        "The largest of each window, and with return_indices its position among the flattened "
        "spatial axes. The stride defaults to the window's size. The padding may be a pair for "
        "each axis.");
  }
  const auto adaptive =
      with_and_without_indices("input: _Tensor, output_size: _Size | Sequence[_Size | None]");
  for (const auto& [name, rank, pool] :
       {std::tuple("adaptive_max_pool1d", 1, &nn::adaptive_max_pool1d),
        std::tuple("adaptive_max_pool2d", 2, &nn::adaptive_max_pool2d),
        std::tuple("adaptive_max_pool3d", 3, &nn::adaptive_max_pool3d)}) {
    module.def(
        name,
        [name, rank, pool](TensorLike input, OutputSize output_size,
                           bool return_indices) -> py::object {
          const Arguments read(name);
          const Tensor x = read.tensor(input);
          const Shape sizes = pooled_size(read, x, output_size);
          const Tensor values = pool(x, sizes);
          if (!return_indices) return py::cast(values);
          return to_python(std::vector{values, nn::adaptive_max_pool_indices(x, rank, sizes)});
        },
        "input"_a, "output_size"_a, "return_indices"_a = false, adaptive.first, adaptive.second,
        "Pools over whatever windows give output_size, in which None keeps the input's size.");
  }
}

void bind_average_pools(py::module_& module) {
  for (const auto& [name, pool] :
       {std::pair("avg_pool1d", &nn::avg_pool1d), std::pair("avg_pool2d", &nn::avg_pool2d),
        std::pair("avg_pool3d", &nn::avg_pool3d)}) {
    module.def(
        name,
        [name, pool](TensorLike input, IntsLike kernel_size, IntsLike stride, PoolPadding padding,
                     bool ceil_mode, bool count_include_pad, IntLike divisor, IntsLike dilation) {
          const Arguments read(name);
          auto options =
              pool_options<nn::AveragePoolOptions>(read, stride, padding, dilation, ceil_mode);
          options.count_include_pad = count_include_pad;
          options.divisor_override = read.optional_integer(divisor);
          return pool(read.tensor(input), read.integers(kernel_size), options);
        },
        "input"_a, "kernel_size"_a, or_none("stride"), "padding"_a = 0, "ceil_mode"_a = false,
        "count_include_pad"_a = true, or_none("divisor_override"), py::kw_only(), "dilation"_a = 1,
        "The mean of each window. The stride defaults to its size. The padding may be a pair for "
        "each axis.");
  }
  for (const auto& [name, pool] : {std::pair("adaptive_avg_pool1d", &nn::adaptive_avg_pool1d),
                                   std::pair("adaptive_avg_pool2d", &nn::adaptive_avg_pool2d),
                                   std::pair("adaptive_avg_pool3d", &nn::adaptive_avg_pool3d)}) {
    module.def(
        name,
        [name, pool](TensorLike input, OutputSize output_size) {
          const Arguments read(name);
          const Tensor x = read.tensor(input);
          return pool(x, pooled_size(read, x, output_size));
        },
        "input"_a, "output_size"_a,
        "Pools over whatever windows give output_size, in which None keeps the input's size.");
  }
}

using OptionalFlag = Hint<"bool">;

std::optional<bool> optional_flag(handle flag) {
  if (flag.is_none()) return {};
  return static_cast<bool>(py::bool_(py::reinterpret_borrow<py::object>(flag)));
}

/// One number or a sequence of them.
std::vector<double> reals(const Arguments& read, handle object) {
  if (!is_sequence(object)) return {read.real(object)};
  std::vector<double> values;
  for (const handle item : object) values.push_back(read.real(item));
  return values;
}

/// `axes` is how many are resized, which 'bilinear' and its kin must agree with.
nn::Interpolation interpolation(const Arguments& read, handle mode, int axes) {
  using enum nn::Interpolation;
  constexpr std::array<std::pair<nn::Interpolation, int>, 8> kModes = {{{Nearest, 0},
                                                                        {NearestExact, 0},
                                                                        {Linear, 0},
                                                                        {Linear, 2},
                                                                        {Linear, 3},
                                                                        {Cubic, 0},
                                                                        {Cubic, 2},
                                                                        {Area, 0}}};
  const auto [chosen, needed] = kModes[read.choice(
      "mode", mode,
      {"nearest", "nearest-exact", "linear", "bilinear", "trilinear", "cubic", "bicubic", "area"})];
  if (needed != 0 && axes > 0 && needed != axes) {
    throw ShapeError(message("interpolate: mode '", read.text(mode), "' resizes ", needed,
                             " axes, not ", axes, "; 'linear' and 'cubic' take any number"));
  }
  return chosen;
}

void bind_interpolate(py::module_& module) {
  module.def(
      "interpolate",
      [](TensorLike input, ShapeLike size, Hint<"float | Sequence[float]"> scale_factor,
         StrLike mode, OptionalFlag align_corners, OptionalFlag recompute, bool antialias,
         IntsLike axes, StrLike coordinates, StrLike rounding, FloatLike cubic_coefficient,
         OptionalFlag exclude_outside, Hint<"Sequence[Sequence[float]]"> roi,
         FloatLike extrapolation_value) {
        const Arguments read("interpolate");
        const Tensor x = read.tensor(input);
        nn::InterpolateOptions options{
            .size = read.optional_shape(size).value_or(Shape()),
            .align_corners = optional_flag(align_corners).value_or(false),
            .recompute_scale_factor = optional_flag(recompute).value_or(false),
            .antialias = antialias,
            .cubic_coefficient = read.optional_real(cubic_coefficient),
            .exclude_outside = optional_flag(exclude_outside),
            .extrapolation_value = read.real(extrapolation_value)};
        if (!scale_factor.is_none()) options.scale_factor = reals(read, scale_factor);
        if (!axes.is_none()) options.axes = read.axis_list(axes);
        options.mode = interpolation(
            read, mode, options.axes ? static_cast<int>(options.axes->size()) : x.ndim() - 2);
        if (!coordinates.is_none()) {
          options.coordinates = static_cast<nn::Coordinates>(read.choice(
              "coordinates", coordinates,
              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
               "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
        }
        if (!rounding.is_none()) {
          options.rounding = static_cast<nn::NearestRounding>(read.choice(
              "rounding", rounding, {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"}));
        }
        if (!roi.is_none()) {
          if (!is_sequence(roi)) read.refuse(roi, "a start and an end for each axis");
          for (const handle range : roi) {
            const std::vector<double> ends = reals(read, range);
            if (ends.size() != 2) read.refuse(range, "a start and an end");
            options.roi.emplace_back(ends[0], ends[1]);
          }
        }
        return nn::interpolate(x, options);
      },
      "input"_a, or_none("size"), or_none("scale_factor"), "mode"_a = "nearest",
      or_none("align_corners"), or_none("recompute_scale_factor"), "antialias"_a = false,
      py::kw_only(), or_none("axes"), or_none("coordinates"), or_none("rounding"),
      or_none("cubic_coefficient"), or_none("exclude_outside"), or_none("roi"),
      "extrapolation_value"_a = 0.0,
      "Resizes the axes after batch and channels. The mode is 'nearest', 'nearest-exact', "
      "'linear', 'bilinear', 'trilinear', 'cubic', 'bicubic' or 'area'. The keyword-only arguments "
      "are those of ONNX's Resize.");
}

void bind_grids(py::module_& module) {
  module.def(
      "grid_sample",
      [](TensorLike input, TensorLike grid, Hint<"Literal['bilinear', 'nearest', 'bicubic']"> mode,
         Hint<"Literal['zeros', 'border', 'reflection']"> padding_mode,
         OptionalFlag align_corners) {
        using enum nn::Interpolation;
        const Arguments read("grid_sample", {input, grid});
        constexpr std::array kModes = {Linear, Nearest, Cubic};
        return nn::grid_sample(
            read.tensor(input), read.tensor(grid),
            {kModes[read.choice("mode", mode, {"bilinear", "nearest", "bicubic"})],
             static_cast<nn::GridPadding>(
                 read.choice("padding_mode", padding_mode, {"zeros", "border", "reflection"})),
             optional_flag(align_corners).value_or(false)});
      },
      "input"_a, "grid"_a, "mode"_a = "bilinear", "padding_mode"_a = "zeros",
      or_none("align_corners"),
      "Samples (batch, channels, spatial...) at a grid of (batch, points..., coordinates). The "
      "coordinates run from -1 to 1, and the last axis has the first of them.");
  module.def(
      "affine_grid",
      [](TensorLike theta, ShapeLike size, OptionalFlag align_corners) {
        const Arguments read("affine_grid");
        return nn::affine_grid(read.tensor(theta), read.shape(size),
                               optional_flag(align_corners).value_or(false));
      },
      "theta"_a, "size"_a, or_none("align_corners"),
      "The grid by which grid_sample gives a result of this size, under affine maps of shape "
      "(batch, 2, 3) or (batch, 3, 4).");
}

}  // namespace

void bind_spatial(py::module_& module) {
  bind_convolutions(module);
  bind_max_pools(module);
  bind_average_pools(module);
  bind_interpolate(module);
  bind_grids(module);
}

}  // namespace quorem::python
