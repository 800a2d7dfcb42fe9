#include "quorem/random.h"

#include "python/bindings/arguments.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;

/// A seed where a key belongs is the likeliest mistake, and would otherwise pass for a tensor.
Tensor key_of(const Arguments& read, handle key) {
  if (key.is_none() || PyLong_Check(key.ptr())) read.refuse(key, "a key from random.key(seed)");
  return read.tensor(key);
}

void bind_keys(py::module_& module) {
  module.def(
      "key",
      [](IntLike seed, DeviceLike device) {
        const Arguments read("key");
        if (as_tensor(seed) != nullptr) read.refuse(seed, "an integer (fold_in takes tensors)");
        return random::key(read.scalar(seed), read.device(device));
      },
      "seed"_a, py::kw_only(), or_none("device"),
      "The key for an integer seed: a uint32 tensor of shape (2,).");
  module.def(
      "split",
      [](TensorLike key, IntLike num) {
        const Arguments read("split");
        return random::split(key_of(read, key), read.integer(num));
      },
      "key"_a, "num"_a = 2, "Independent keys, as the rows of a (num, 2) tensor.");
  module.def(
      "fold_in",
      [](TensorLike key, OperandLike data) {
        const Arguments read("fold_in", {key, data});
        return random::fold_in(key_of(read, key), read.operand(data));
      },
      "key"_a, "data"_a, "A key for an integer or a 0-d tensor of one, such as a step's number.");
}

void bind_distributions(py::module_& module) {
  const auto by_dtype = [&](const char* name, decltype(&random::bits) draw, DType usual,
                            const char* doc) {
    module.def(
        name,
        [name, draw, usual](TensorLike key, ShapeLike shape, DTypeLike dtype) {
          const Arguments read(name);
          return draw(key_of(read, key), read.shape(shape),
                      read.optional_dtype(dtype).value_or(usual));
        },
        "key"_a, "shape"_a = py::tuple(), or_none("dtype"), doc);
  };
  by_dtype("bits", random::bits, DType::UInt32, "Unsigned integers, uint32 by default.");
  by_dtype("normal", random::normal, DType::Float32, "Floats with mean 0 and variance 1.");
  module.def(
      "uniform",
      [](TensorLike key, ShapeLike shape, DTypeLike dtype, OperandLike low, OperandLike high) {
        const Arguments read("uniform", {key, low, high});
        return random::uniform(key_of(read, key), read.shape(shape),
                               read.optional_dtype(dtype).value_or(DType::Float32),
                               read.operand(low), read.operand(high));
      },
      "key"_a, "shape"_a = py::tuple(), or_none("dtype"), "low"_a = 0.0, "high"_a = 1.0,
      "Floats from low up to but not including high.");
  module.def(
      "integers",
      [](TensorLike key, ShapeLike shape, SizeLike low, SizeLike high, DTypeLike dtype) {
        const Arguments read("integers");
        return random::integers(key_of(read, key), read.shape(shape), read.scalar(low),
                                read.scalar(high),
                                read.optional_dtype(dtype).value_or(DType::Int64));
      },
      "key"_a, "shape"_a, "low"_a, "high"_a, or_none("dtype"),
      "Integers from low up to but not including high, int64 by default.");
  module.def(
      "bernoulli",
      [](TensorLike key, OperandLike p, ShapeLike shape) {
        const Arguments read("bernoulli", {key, p});
        return random::bernoulli(key_of(read, key), read.operand(p), read.optional_shape(shape));
      },
      "key"_a, "p"_a = 0.5, or_none("shape"),
      "Bools that are true with probability p, whose shape is the default.");
  module.def(
      "categorical",
      [](TensorLike key, TensorLike logits, IntLike axis, ShapeLike shape) {
        const Arguments read("categorical", {key, logits});
        return random::categorical(key_of(read, key), read.tensor(logits), read.axis(axis),
                                   read.optional_shape(shape));
      },
      "key"_a, "logits"_a, "axis"_a = -1, or_none("shape"),
      "Positions along an axis, with the probabilities softmax(logits). The other axes broadcast "
      "to shape.");
  module.def(
      "permutation",
      [](TensorLike key, Hint<"_Tensor | _Size"> x, IntLike axis) {
        const Arguments read("permutation", {key, x});
        const Operand given = read.operand(x);
        if (given.tensor() == nullptr) return random::permutation(key_of(read, key), read.size(x));
        return random::permutation(key_of(read, key), *given.tensor(), read.axis(axis));
      },
      "key"_a, "x"_a, "axis"_a = 0,
      "A tensor's slices along an axis, or arange(x) for an integer, in a random order.");
}

}  // namespace

void bind_random(py::module_& module) {
  bind_keys(module);
  bind_distributions(module);
}

}  // namespace quorem::python
