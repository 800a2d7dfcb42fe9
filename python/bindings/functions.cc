#include "core/message.h"
#include "python/bindings/arguments.h"
#include "quorem/quorem.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;

/// A keyword that defaults to None.
py::arg_v optional(const char* name) { return py::arg(name) = py::none(); }

void bind_creation(py::module_& module) {
  module.def(
      "full",
      [](handle shape, handle value, handle dtype, handle device) {
        const Arguments read("full");
        return full(read.shape(shape), read.scalar(value), read.optional_dtype(dtype),
                    read.device(device));
      },
      "shape"_a, "fill_value"_a, optional("dtype"), py::kw_only(), optional("device"),
      "One value everywhere.");
  module.def(
      "full_like",
      [](handle x, handle value, handle dtype) {
        const Arguments read("full_like");
        return full_like(read.tensor(x), read.scalar(value), read.optional_dtype(dtype));
      },
      "x"_a, py::pos_only(), "fill_value"_a, optional("dtype"), "One value, in the shape of x.");
  for (const auto& [name, make] : {std::pair("zeros", &zeros), std::pair("ones", &ones)}) {
    module.def(
        name,
        [name, make](handle shape, handle dtype, handle device) {
          const Arguments read(name);
          return make(read.shape(shape), read.optional_dtype(dtype).value_or(DType::Float32),
                      read.device(device));
        },
        "shape"_a, optional("dtype"), py::kw_only(), optional("device"),
        "float32 unless told otherwise.");
  }
  for (const auto& [name, make] :
       {std::pair("zeros_like", &zeros_like), std::pair("ones_like", &ones_like)}) {
    module.def(
        name,
        [name, make](handle x, handle dtype) {
          const Arguments read(name);
          return make(read.tensor(x), read.optional_dtype(dtype), {});
        },
        "x"_a, py::pos_only(), optional("dtype"), "In the shape of x, and by default its dtype.");
  }
  module.def(
      "arange",
      [](handle start, handle stop, handle step, handle dtype, handle device) {
        const Arguments read("arange");
        return arange(stop.is_none() ? 0 : read.scalar(start),
                      read.scalar(stop.is_none() ? start : stop), read.scalar(step),
                      read.optional_dtype(dtype), read.device(device));
      },
      "start"_a, py::pos_only(), optional("stop"), "step"_a = 1, py::kw_only(), optional("dtype"),
      optional("device"), "start, start + step, ... before stop. One bound is the stop.");
  module.attr("Tensor").attr("arange") = py::staticmethod(module.attr("arange"));
  module.def(
      "eye",
      [](handle rows, handle columns, handle k, handle dtype, handle device) {
        const Arguments read("eye");
        return eye(read.size(rows), read.size(columns.is_none() ? rows : columns), read.integer(k),
                   read.optional_dtype(dtype).value_or(DType::Float32), read.device(device));
      },
      "n_rows"_a, optional("n_cols"), py::pos_only(), "k"_a = 0, py::kw_only(), optional("dtype"),
      optional("device"), "Ones on the kth diagonal above the main one.");
  for (const auto& [name, keep] : {std::pair("tril", &tril), std::pair("triu", &triu)}) {
    module.def(
        name,
        [name, keep](handle x, handle k) {
          const Arguments read(name);
          return keep(read.tensor(x), read.integer(k));
        },
        "x"_a, py::pos_only(), "k"_a = 0,
        "One triangle of the last two axes, up to and including the kth diagonal.");
  }
}

void bind_views(py::module_& module) {
  const auto by_shape = [&](const char* name, Tensor (*view)(const Tensor&, const Shape&),
                            const char* keyword, const char* doc) {
    module.def(
        name,
        [name, view](handle x, handle shape) {
          const Arguments read(name);
          return view(read.tensor(x), read.shape(shape));
        },
        "x"_a, py::pos_only(), py::arg(keyword), doc);
  };
  by_shape(
      "reshape", [](const Tensor& x, const Shape& shape) { return x.reshape(shape); }, "shape",
      "The same elements in row-major order.");
  by_shape("broadcast_to", broadcast_to, "shape", "Repeats axes of size 1 and adds leading ones.");
  by_shape("tile", tile, "repetitions", "Repeats the whole tensor along each axis.");
  const auto by_axes = [&](const char* name, Tensor (*view)(const Tensor&, const Axes&),
                           const char* doc) {
    module.def(
        name,
        [name, view](handle x, handle axis) {
          const Arguments read(name);
          return view(read.tensor(x), read.axes(axis));
        },
        "x"_a, py::pos_only(), optional("axis"), doc);
  };
  by_axes("flip", flip, "Reverses the given axes, or all.");
  by_axes("squeeze", squeeze, "Drops the given axes, or all those of size 1.");

  module.def(
      "permute_dims",
      [](handle x, handle axes) {
        const Arguments read("permute_dims");
        return read.tensor(x).permute(read.axis_list(axes));
      },
      "x"_a, py::pos_only(), "axes"_a, "Axis k of the result is axis axes[k].");
  module.def(
      "moveaxis",
      [](handle x, handle source, handle destination) {
        const Arguments read("moveaxis");
        return moveaxis(read.tensor(x), read.axis_list(source), read.axis_list(destination));
      },
      "x"_a, py::pos_only(), "source"_a, "destination"_a, "The other axes keep their order.");
  module.def(
      "matrix_transpose",
      [](handle x) { return matrix_transpose(Arguments("matrix_transpose").tensor(x)); }, "x"_a,
      py::pos_only(), "Swaps the last two axes.");
  module.def(
      "expand_dims",
      [](handle x, handle axis) {
        const Arguments read("expand_dims");
        return expand_dims(read.tensor(x), read.axis(axis));
      },
      "x"_a, py::pos_only(), "axis"_a = 0, "Adds an axis of size 1.");
  module.def(
      "broadcast_arrays",
      [](const py::args& tensors) {
        return py::list(
            to_python(broadcast_arrays(Arguments("broadcast_arrays", {tensors}).tensors(tensors))));
      },
      "The tensors, broadcast to one shape.");
  module.def(
      "pad",
      [](handle x, handle widths, handle value) {
        const Arguments read("pad");
        const Tensor tensor = read.tensor(x);
        return tensor.pad(read.widths(widths, tensor.ndim()), read.scalar(value));
      },
      "x"_a, py::pos_only(), "pad_width"_a, py::kw_only(), "constant_values"_a = 0,
      "Adds (before, after) cells to each axis.");
  module.def(
      "roll",
      [](handle x, handle shift, handle axis) {
        const Arguments read("roll");
        return roll(read.tensor(x), read.integers(shift), read.axes(axis));
      },
      "x"_a, py::pos_only(), "shift"_a, optional("axis"),
      "Shifts cells along axes, or through the flattened tensor, wrapping round.");
}

void bind_selection(py::module_& module) {
  module.def(
      "concat",
      [](handle arrays, handle axis) {
        const Arguments read("concat", {arrays});
        std::vector<Tensor> tensors = read.tensors(arrays);
        if (!axis.is_none()) return concat(tensors, read.axis(axis));
        for (Tensor& tensor : tensors) tensor = tensor.reshape({-1});
        return concat(tensors);
      },
      "arrays"_a, py::pos_only(), "axis"_a = 0, "Joins along an axis. None flattens them first.");
  module.def(
      "stack",
      [](handle arrays, handle axis) {
        const Arguments read("stack", {arrays});
        return stack(read.tensors(arrays), read.axis(axis));
      },
      "arrays"_a, py::pos_only(), "axis"_a = 0, "Joins along a new axis.");
  module.def(
      "unstack",
      [](handle x, handle axis) {
        const Arguments read("unstack");
        return to_python(unstack(read.tensor(x), read.axis(axis)));
      },
      "x"_a, py::pos_only(), "axis"_a = 0, "The slices along an axis.");
  module.def(
      "clip",
      [](handle x, handle min, handle max) {
        const Arguments read("clip", {x, min, max});
        const auto bound = [&read](handle object) {
          return object.is_none() ? std::nullopt : std::optional(read.operand(object));
        };
        return clip(read.tensor(x), bound(min), bound(max));
      },
      "x"_a, py::pos_only(), optional("min"), optional("max"), "Limits each element to a range.");
}

void bind_dtypes(py::module_& module) {
  const auto by_dtype = [&](const char* name, Tensor (*convert)(const Tensor&, DType),
                            const char* doc) {
    module.def(
        name,
        [name, convert](handle x, handle dtype) {
          const Arguments read(name);
          return convert(read.tensor(x), read.dtype(dtype));
        },
        "x"_a, py::pos_only(), "dtype"_a, doc);
  };
  by_dtype("astype", astype, "A float that an integer type cannot hold saturates; NaN gives 0.");
  by_dtype("bitcast", bitcast, "The same bits as another dtype of their size.");
  module.def(
      "result_type",
      [](handle first, const py::args& rest) {
        const auto dtype_of = [](handle object) {
          const Tensor* tensor = as_tensor(object);
          return tensor != nullptr ? tensor->dtype() : Arguments("result_type").dtype(object);
        };
        DType dtype = dtype_of(first);
        for (const handle object : rest) dtype = result_type(dtype, dtype_of(object));
        return dtype;
      },
      "The dtype in which tensors or dtypes meet.");
}

void bind_reductions(py::module_& module) {
  // Each is a function and a method.
  const auto define = [&module](const char* name, auto call, const char* doc,
                                const auto&... keywords) {
    module.def(name, call, "x"_a, py::pos_only(), optional("axis"), py::kw_only(),
               "keepdims"_a = false, keywords..., doc);
    module.attr("Tensor").attr(name) =
        py::reinterpret_steal<py::object>(PyInstanceMethod_New(module.attr(name).ptr()));
  };
  const auto plain = [&](const char* name, Tensor (*reduce)(const Tensor&, const Axes&, bool),
                         const char* doc) {
    define(
        name,
        [name, reduce](handle x, handle axis, bool keepdims) {
          const Arguments read(name);
          return reduce(read.tensor(x), read.axes(axis), keepdims);
        },
        doc);
  };
  plain("max", max, "The largest element. NaN wins.");
  plain("min", min, "The smallest element. NaN wins.");
  plain("all", all, "Whether every element is nonzero.");
  plain("any", any, "Whether some element is nonzero.");
  plain("mean", mean, "The mean, in float32 for integers.");
  for (const auto& [name, reduce] : {std::pair("sum", &sum), std::pair("prod", &prod)}) {
    define(
        name,
        [name, reduce](handle x, handle axis, bool keepdims, handle dtype) {
          const Arguments read(name);
          return reduce(read.tensor(x), read.axes(axis), keepdims, read.optional_dtype(dtype));
        },
        "Bools and integers widen to 64 bits, unless a dtype is given.", optional("dtype"));
  }
  for (const auto& [name, is_max] : {std::pair("argmax", true), std::pair("argmin", false)}) {
    define(
        name,
        [name, is_max](handle x, handle axis, bool keepdims) {
          const Arguments read(name);
          const auto along = [&, tensor = read.tensor(x)](const auto& which) {
            return is_max ? argmax(tensor, which, keepdims) : argmin(tensor, which, keepdims);
          };
          return py::isinstance<py::str>(axis) ? along(axis.cast<std::string>())
                                               : along(read.optional_axis(axis));
        },
        "The first position of the extreme, or of NaN.");
  }
  for (const auto& [name, reduce] : {std::pair("var", &var), std::pair("std", &stddev)}) {
    define(
        name,
        [name, reduce](handle x, handle axis, bool keepdims, handle correction) {
          const Arguments read(name);
          return reduce(read.tensor(x), read.axes(axis), keepdims, read.real(correction));
        },
        "The squared deviations are divided by their number less `correction`.",
        "correction"_a = 0);
  }
}

std::array<int64_t, 2> height_and_width(handle object) {
  const std::vector<int64_t> values = Arguments("conv2d").integers(object);
  if (values.empty() || values.size() > 2) {
    throw ShapeError(message("conv2d: expected one integer or two, not ", values.size()));
  }
  return {values.front(), values.back()};
}

}  // namespace

void bind_functions(py::module_& module) {
  bind_creation(module);
  bind_views(module);
  bind_selection(module);
  bind_dtypes(module);
  bind_reductions(module);
}

void bind_nn(py::module_& module) {
  module.def(
      "relu", [](handle input) { return nn::relu(Arguments("relu").tensor(input)); }, "input"_a,
      "maximum(input, 0).");
  module.def(
      "gelu",
      [](handle input, const std::string& approximate) {
        if (approximate != "none" && approximate != "tanh") {
          throw py::value_error("gelu: approximate is 'none' or 'tanh', not '" + approximate + "'");
        }
        return nn::gelu(Arguments("gelu").tensor(input), approximate == "tanh"
                                                             ? nn::GeluApproximation::Tanh
                                                             : nn::GeluApproximation::None);
      },
      "input"_a, "approximate"_a = "none", "The input times its standard normal distribution.");
  for (const auto& [name, normalize] :
       {std::pair("softmax", &nn::softmax), std::pair("log_softmax", &nn::log_softmax)}) {
    module.def(
        name,
        [name, normalize](handle input, handle dim) {
          const Arguments read(name);
          const Tensor x = read.tensor(input);
          return normalize(
              x, py::isinstance<py::str>(dim) ? x.axis(dim.cast<std::string>()) : read.axis(dim));
        },
        "input"_a, "dim"_a = -1, "Along one axis, and safe from overflow.");
  }
  module.def(
      "layer_norm",
      [](handle input, handle shape, handle weight, handle bias, handle eps) {
        const Arguments read("layer_norm", {input, weight, bias});
        return nn::layer_norm(read.tensor(input), read.shape(shape), read.optional_tensor(weight),
                              read.optional_tensor(bias), read.real(eps));
      },
      "input"_a, "normalized_shape"_a, optional("weight"), optional("bias"), "eps"_a = 1e-5,
      "Normalises over the last axes, whose sizes are normalized_shape.");
  module.def(
      "conv2d",
      [](handle input, handle weight, handle bias, handle stride, handle padding, handle dilation,
         handle groups) {
        const Arguments read("conv2d", {input, weight, bias});
        return nn::conv2d(read.tensor(input), read.tensor(weight), read.optional_tensor(bias),
                          {height_and_width(stride), height_and_width(padding),
                           height_and_width(dilation), read.integer(groups)});
      },
      "input"_a, "weight"_a, optional("bias"), "stride"_a = 1, "padding"_a = 0, "dilation"_a = 1,
      "groups"_a = 1,
      "([batch,] channels, height, width) by (filters, channels / groups, height, width).");
  module.def(
      "scaled_dot_product_attention",
      [](handle query, handle key, handle value, handle mask, bool is_causal, handle scale,
         bool enable_gqa) {
        const Arguments read("scaled_dot_product_attention", {query, key, value, mask});
        return nn::scaled_dot_product_attention(
            read.tensor(query), read.tensor(key), read.tensor(value),
            {read.optional_tensor(mask), is_causal,
             scale.is_none() ? std::nullopt : std::optional(read.real(scale)), enable_gqa});
      },
      "query"_a, "key"_a, "value"_a, optional("attn_mask"), py::kw_only(), "is_causal"_a = false,
      optional("scale"), "enable_gqa"_a = false,
      "softmax(query @ key.mT * scale + mask) @ value. A query that sees no key gives zeros.");
}

}  // namespace quorem::python
