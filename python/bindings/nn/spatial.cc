#include "python/bindings/arguments.h"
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
}

nn::PerAxis pool_stride(const Arguments& read, handle stride) {
  return stride.is_none() ? nn::PerAxis() : read.integers(stride);
}

void bind_pools(py::module_& module) {
  for (const auto& [name, pool] :
       {std::pair("max_pool1d", &nn::max_pool1d), std::pair("max_pool2d", &nn::max_pool2d)}) {
    module.def(
        name,
        [name, pool](TensorLike input, IntsLike kernel_size, IntsLike stride, IntsLike padding,
                     IntsLike dilation, bool ceil_mode) {
          const Arguments read(name);
          return pool(read.tensor(input), read.integers(kernel_size),
                      {pool_stride(read, stride), read.integers(padding), read.integers(dilation),
                       ceil_mode});
        },
        "input"_a, "kernel_size"_a, or_none("stride"), "padding"_a = 0, "dilation"_a = 1,
        "ceil_mode"_a = false, "The largest of each window. The stride defaults to its size.");
  }
  for (const auto& [name, pool] :
       {std::pair("avg_pool1d", &nn::avg_pool1d), std::pair("avg_pool2d", &nn::avg_pool2d)}) {
    module.def(
        name,
        [name, pool](TensorLike input, IntsLike kernel_size, IntsLike stride, IntsLike padding,
                     bool ceil_mode, bool count_include_pad, IntLike divisor) {
          const Arguments read(name);
          return pool(read.tensor(input), read.integers(kernel_size),
                      {pool_stride(read, stride), read.integers(padding), ceil_mode,
                       count_include_pad, read.optional_integer(divisor)});
        },
        "input"_a, "kernel_size"_a, or_none("stride"), "padding"_a = 0, "ceil_mode"_a = false,
        "count_include_pad"_a = true, or_none("divisor_override"),
        "The mean of each window. The stride defaults to its size.");
  }
  for (const auto& [name, pool] : {std::pair("adaptive_max_pool1d", &nn::adaptive_max_pool1d),
                                   std::pair("adaptive_max_pool2d", &nn::adaptive_max_pool2d),
                                   std::pair("adaptive_avg_pool1d", &nn::adaptive_avg_pool1d),
                                   std::pair("adaptive_avg_pool2d", &nn::adaptive_avg_pool2d)}) {
    module.def(
        name,
        [name, pool](TensorLike input, Hint<"_Size | Sequence[_Size | None]"> output_size) {
          const Arguments read(name);
          const Tensor x = read.tensor(input);
          if (!is_sequence(output_size)) return pool(x, read.shape(output_size));
          Shape sizes;
          int axis = x.ndim() - static_cast<int>(py::len(output_size));
          for (const handle size : output_size) {
            sizes.push_back(size.is_none() && axis >= 0 ? x.shape(axis) : read.size(size));
            ++axis;
          }
          return pool(x, sizes);
        },
        "input"_a, "output_size"_a,
        "Pools over whatever windows give output_size, in which None keeps the input's size.");
  }
}

}  // namespace

void bind_spatial(py::module_& module) {
  bind_convolutions(module);
  bind_pools(module);
}

}  // namespace quorem::python
