#pragma once

#include <cstdint>
#include <optional>

#include "quorem/tensor.h"

/// Random numbers as pure functions of a key, which is a uint32 tensor of shape (2,). Use each key
/// once. Results lie on the key's device, and have the same bits on every device and in every
/// release; see docs/training.md.
namespace quorem::random {

/// `seed` is any integer of 64 bits.
Tensor key(const Scalar& seed, const Device& device = {});
/// `num` independent keys, as the rows of a (num, 2) tensor.
Tensor split(const Tensor& key, int64_t num = 2);
/// A key for `data`, such as a step's number: an integer, or a 0-d tensor of one.
Tensor fold_in(const Tensor& key, const Operand& data);

/// `dtype` is an unsigned integer type.
Tensor bits(const Tensor& key, const Shape& shape = {}, DType dtype = DType::UInt32);
/// From `low` up to but not including `high`, which broadcast to `shape`.
Tensor uniform(const Tensor& key, const Shape& shape = {}, DType dtype = DType::Float32,
               const Operand& low = 0, const Operand& high = 1);
/// With mean 0 and variance 1.
Tensor normal(const Tensor& key, const Shape& shape = {}, DType dtype = DType::Float32);
/// From `low` up to but not including `high`.
Tensor integers(const Tensor& key, const Shape& shape, const Scalar& low, const Scalar& high,
                DType dtype = DType::Int64);
/// Bools that are true with probability `p`. The shape defaults to that of `p`.
Tensor bernoulli(const Tensor& key, const Operand& p = 0.5, const std::optional<Shape>& shape = {});
/// Positions along `axis`, drawn with the probabilities `softmax(logits)`. The other axes broadcast
/// to `shape`, and are its default.
Tensor categorical(const Tensor& key, const Tensor& logits, int axis = -1,
                   const std::optional<Shape>& shape = {});
/// `0, 1, ..., count - 1` in a random order.
Tensor permutation(const Tensor& key, const Size& count);
/// `x`, with its slices along `axis` in a random order.
Tensor permutation(const Tensor& key, const Tensor& x, int axis = 0);

}  // namespace quorem::random
