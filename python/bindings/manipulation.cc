#include "quorem/manipulation.h"

#include <string>

#include "core/ops/checks.h"
#include "python/bindings/arguments.h"
#include "quorem/creation.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;

std::optional<Device> optional_device(const Arguments& read, handle device) {
  return device.is_none() ? std::nullopt : std::optional(read.device(device));
}

PadMode pad_mode(const std::string& name) {
  if (name == "edge") return PadMode::Edge;
  if (name == "reflect") return PadMode::Reflect;
  if (name == "symmetric") return PadMode::Symmetric;
  if (name == "wrap") return PadMode::Wrap;
  throw py::value_error(
      "pad: the mode is 'constant', 'edge', 'reflect', 'symmetric' or 'wrap', not '" + name + "'");
}

/// NumPy's: one value, one pair, or a pair for each axis. Later axes take the corners.
Tensor pad_with_constants(const Arguments& read, Tensor x, const SizePairs& widths, handle values) {
  if (!is_sequence(values)) return x.pad(widths, values.is_none() ? 0 : read.scalar(values));
  x.pad(widths);  // Checks them.
  const py::object grid = interchange("pad_values")(values, x.ndim());
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const py::object pair = grid[py::int_(axis)];
    SizePairs side(widths.size(), {0, 0});
    side[axis] = {widths[axis].first, 0};
    x = x.pad(side, read.scalar(pair[py::int_(0)]));
    side[axis] = {0, widths[axis].second};
    x = x.pad(side, read.scalar(pair[py::int_(1)]));
  }
  return x;
}

/// One that is beyond int64 lies outside every matrix, as the nearest int64 does.
int64_t diagonal_number(const Arguments& read, handle k) {
  return PyLong_Check(k.ptr()) ? PyNumber_AsSsize_t(k.ptr(), nullptr) : read.integer(k);
}

Tensor filled_with(const Tensor& value, const Shape& shape, DType dtype, const Device& device) {
  const Tensor placed = value.device() == device ? value : realized(value).to_device(device);
  return ops::checked_broadcast("full", placed.astype(dtype), shape);
}

/// A tensor is read at once, since the result's shape depends on it.
Scalar bound_of_range(const Arguments& read, handle bound) {
  return as_tensor(bound) != nullptr ? read.scalar(bound.attr("item")()) : read.scalar(bound);
}

void bind_creation(py::module_& module) {
  module.def(
      "full",
      [](handle shape, handle value, handle dtype, handle device) {
        const Arguments read("full");
        if (const Tensor* cells = as_tensor(value)) {
          return filled_with(*cells, read.shape(shape),
                             read.optional_dtype(dtype).value_or(cells->dtype()),
                             optional_device(read, device).value_or(cells->device()));
        }
        return full(read.shape(shape), read.scalar(value), read.optional_dtype(dtype),
                    read.device(device));
      },
      "shape"_a, "fill_value"_a, or_none("dtype"), py::kw_only(), or_none("device"),
      "One value everywhere. It may be a tensor, which broadcasts.");
  module.def(
      "full_like",
      [](handle x, handle value, handle dtype, handle device) {
        const Arguments read("full_like", {value});
        if (const Tensor* cells = as_tensor(value)) {
          const Tensor like = read.tensor(x);
          return filled_with(*cells, like.shape(),
                             read.optional_dtype(dtype).value_or(like.dtype()),
                             optional_device(read, device).value_or(like.device()));
        }
        return full_like(read.tensor(x), read.scalar(value), read.optional_dtype(dtype),
                         optional_device(read, device));
      },
      "x"_a, py::pos_only(), "fill_value"_a, or_none("dtype"), py::kw_only(), or_none("device"),
      "One value, in the shape of x, and by default its dtype and device.");
  const auto filled = [&](const char* name, decltype(&zeros) make, const char* doc) {
    module.def(
        name,
        [name, make](handle shape, handle dtype, handle device) {
          const Arguments read(name);
          return make(read.shape(shape), read.optional_dtype(dtype).value_or(DType::Float32),
                      read.device(device));
        },
        "shape"_a, or_none("dtype"), py::kw_only(), or_none("device"), doc);
  };
  filled("zeros", zeros, "Zeros, by default in float32.");
  filled("ones", ones, "Ones, by default in float32.");
  filled("empty", empty, "The same as `zeros`, since a value is never uninitialised.");
  const auto filled_like = [&](const char* name, decltype(&zeros_like) make, const char* doc) {
    module.def(
        name,
        [name, make](handle x, handle dtype, handle device) {
          const Arguments read(name);
          return make(read.tensor(x), read.optional_dtype(dtype), optional_device(read, device));
        },
        "x"_a, py::pos_only(), or_none("dtype"), py::kw_only(), or_none("device"), doc);
  };
  filled_like("zeros_like", zeros_like,
              "Zeros in the shape of x, and by default its dtype and device.");
  filled_like("ones_like", ones_like,
              "Ones in the shape of x, and by default its dtype and device.");
  filled_like("empty_like", empty_like, "The same as `zeros_like`.");
  module.def(
      "arange",
      [](handle start, handle stop, handle step, handle dtype, handle device) {
        const Arguments read("arange");
        return arange(stop.is_none() ? 0 : bound_of_range(read, start),
                      bound_of_range(read, stop.is_none() ? start : stop),
                      bound_of_range(read, step), read.optional_dtype(dtype), read.device(device));
      },
      "start"_a, py::pos_only(), or_none("stop"), "step"_a = 1, py::kw_only(), or_none("dtype"),
      or_none("device"), "start, start + step, ... before stop. One bound is the stop.");
  module.attr("Tensor").attr("arange") = py::staticmethod(module.attr("arange"));
  module.def(
      "linspace",
      [](handle start, handle stop, handle count, handle dtype, handle device, bool endpoint) {
        const Arguments read("linspace");
        return linspace(read.real(start), read.real(stop), read.integer(count), endpoint,
                        read.optional_dtype(dtype).value_or(DType::Float32), read.device(device));
      },
      "start"_a, "stop"_a, py::pos_only(), "num"_a = 50, py::kw_only(), or_none("dtype"),
      or_none("device"), "endpoint"_a = true,
      "num evenly spaced values, by default in float32. An integer dtype rounds them down.");
  module.def(
      "meshgrid",
      [](const py::args& vectors, const std::string& indexing) {
        if (indexing != "xy" && indexing != "ij") {
          throw py::value_error("meshgrid: indexing is 'xy' or 'ij', not '" + indexing + "'");
        }
        return to_python(
            meshgrid(Arguments("meshgrid", {vectors}).tensors(vectors),
                     indexing == "xy" ? GridIndexing::Cartesian : GridIndexing::Matrix));
      },
      "indexing"_a = "xy",
      "Each vector, repeated along an axis for each of the others. 'xy' swaps the first two axes.");
  module.def(
      "eye",
      [](handle rows, handle columns, handle k, handle dtype, handle device) {
        const Arguments read("eye");
        return eye(read.size(rows), read.size(columns.is_none() ? rows : columns),
                   diagonal_number(read, k), read.optional_dtype(dtype).value_or(DType::Float32),
                   read.device(device));
      },
      "n_rows"_a, or_none("n_cols"), py::pos_only(), "k"_a = 0, py::kw_only(), or_none("dtype"),
      or_none("device"), "Ones on the kth diagonal above the main one.");
  for (const auto& [name, keep] : {std::pair("tril", &tril), std::pair("triu", &triu)}) {
    module.def(
        name,
        [name, keep](handle x, handle k) {
          const Arguments read(name);
          return keep(read.tensor(x), diagonal_number(read, k));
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
  module.def(
      "reshape",
      [](handle x, handle shape, handle /*copy*/) {
        const Arguments read("reshape");
        return read.tensor(x).reshape(read.shape(shape));
      },
      "x"_a, py::pos_only(), "shape"_a, py::kw_only(), or_none("copy"),
      "The same elements in row-major order. Tensors are values, so `copy` changes nothing.");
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
        "x"_a, py::pos_only(), or_none("axis"), doc);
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
        return expand_dims(read.tensor(x), read.axis_list(axis));
      },
      "x"_a, py::pos_only(), "axis"_a = 0,
      "Adds axes of size 1, at these positions in the result.");
  module.def(
      "broadcast_arrays",
      [](const py::args& tensors) {
        return to_python(
            broadcast_arrays(Arguments("broadcast_arrays", {tensors}).tensors(tensors)));
      },
      "The tensors, broadcast to one shape.");
  module.def(
      "broadcast_shapes",
      [](const py::args& given) {
        std::vector<Shape> shapes;
        for (const handle shape : given)
          shapes.push_back(Arguments("broadcast_shapes").shape(shape));
        return to_python(broadcast_shapes(shapes));
      },
      "The shape to which tensors of these shapes would broadcast.");
  module.def(
      "pad",
      [](handle x, handle pad_width, const std::string& mode, handle value) {
        const Arguments read("pad");
        const Tensor tensor = read.tensor(x);
        SizePairs widths = read.widths(pad_width, tensor.ndim());
        if (widths.size() == 1) widths.assign(tensor.ndim(), std::pair(widths.front()));
        if (mode == "constant") return pad_with_constants(read, tensor, widths, value);
        if (!value.is_none()) {
          throw py::value_error("pad: constant_values goes with the mode 'constant', not '" + mode +
                                "'");
        }
        return pad(tensor, widths, pad_mode(mode));
      },
      "x"_a, py::pos_only(), "pad_width"_a, "mode"_a = "constant", py::kw_only(),
      or_none("constant_values"),
      "Adds (before, after) cells to each axis. They hold constant_values, which are given as the "
      "widths are and default to 0, or repeat the "
      "axis by NumPy's modes: 'edge', 'reflect', 'symmetric' or 'wrap'.");
  module.def(
      "roll",
      [](handle x, handle shift, handle axis) {
        const Arguments read("roll");
        return roll(read.tensor(x), read.integers(shift), read.axes(axis));
      },
      "x"_a, py::pos_only(), "shift"_a, or_none("axis"),
      "Shifts cells along axes, or through the flattened tensor, wrapping round.");
  module.def(
      "flatten",
      [](handle x, handle first, handle last) {
        const Arguments read("flatten");
        return flatten(read.tensor(x), read.axis(first), read.axis(last));
      },
      "x"_a, py::pos_only(), "start_dim"_a = 0, "end_dim"_a = -1,
      "Merges the axes from start_dim to end_dim, both included, into one.");
  module.def(
      "ravel", [](handle x) { return ravel(Arguments("ravel").tensor(x)); }, "x"_a, py::pos_only(),
      "The elements as a vector, in row-major order.");
  const auto widen = [&](const char* name, Tensor (*view)(const Tensor&), const char* doc) {
    module.def(
        name, [name, view](handle x) { return view(Arguments(name).tensor(x)); }, "x"_a,
        py::pos_only(), doc);
  };
  widen("atleast_1d", atleast_1d, "Makes a number a vector.");
  widen("atleast_2d", atleast_2d, "Makes a number or a vector a matrix of one row.");
  widen("atleast_3d", atleast_3d, "As `atleast_2d`, and then a matrix gains a last axis.");
  module.def(
      "swapaxes",
      [](handle x, handle first, handle second) {
        const Arguments read("swapaxes");
        return swapaxes(read.tensor(x), read.axis(first), read.axis(second));
      },
      "x"_a, py::pos_only(), "axis1"_a, "axis2"_a, "Exchanges two axes.");
  module.def(
      "sliding_window_view",
      [](handle x, handle window, handle axis) {
        const Arguments read("sliding_window_view");
        return sliding_window_view(read.tensor(x), read.shape(window), read.axes(axis));
      },
      "x"_a, py::pos_only(), "window_shape"_a, or_none("axis"),
      "Every window that fits along the given axes, or all. The axes within a window come last.");
  for (const char* name : {"flatten", "ravel", "squeeze", "swapaxes"}) add_method(module, name);
}

void bind_joins(py::module_& module) {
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
  const auto join = [&](const char* name, Tensor (*function)(const std::vector<Tensor>&),
                        const char* doc) {
    module.def(
        name,
        [name, function](handle arrays) {
          return function(Arguments(name, {arrays}).tensors(arrays));
        },
        "arrays"_a, py::pos_only(), doc);
  };
  join("hstack", hstack, "Joins along axis 1, or along the only axis of vectors.");
  join("vstack", vstack, "Joins along axis 0, taking a vector as a row.");
  const auto divide = [&](const char* name,
                          std::vector<Tensor> (*by_count)(const Tensor&, int64_t, int),
                          const char* doc) {
    module.def(
        name,
        [name, by_count](handle x, handle where, handle along) {
          const Arguments read(name);
          const Tensor whole = read.tensor(x);
          const int axis = read.axis(along);
          // An array of positions, such as a cumulative sum, is read as a list.
          const py::object given = py::hasattr(where, "tolist")
                                       ? where.attr("tolist")()
                                       : py::reinterpret_borrow<py::object>(where);
          return py::list(to_python(is_sequence(given)
                                        ? split(whole, read.shape(given), axis)
                                        : by_count(whole, read.integer(given), axis)));
        },
        "x"_a, py::pos_only(), "indices_or_sections"_a, "axis"_a = 0, doc);
  };
  divide("split", split, "Cuts an axis at the given positions, or into so many equal parts.");
  divide("array_split", array_split,
         "As `split`, but the first few parts may be one cell longer than the rest.");
}

}  // namespace

void bind_manipulation(py::module_& module) {
  bind_creation(module);
  bind_views(module);
  bind_joins(module);
}

}  // namespace quorem::python
