// Threefry-2x32 with 20 rounds (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3"),
// and the keys that are made with it. It only adds, rotates and xors 32-bit words, which every
// device does exactly and in vectors.

#include "core/ops/random/threefry.h"

#include <array>
#include <stdexcept>
#include <utility>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/runtime/realize.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "core/tensor/reads.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/random.h"

namespace quorem::random {
namespace {

/// `Word` is uint32_t, or a tensor of them.
template <class Word>
std::pair<Word, Word> threefry(const Word& key0, const Word& key1, Word x0, Word x1) {
  constexpr std::array<uint32_t, 8> kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  constexpr uint32_t kParity = 0x1BD11BDA;
  const std::array<Word, 3> keys = {key0, key1, key0 ^ key1 ^ kParity};
  x0 = x0 + keys[0];
  x1 = x1 + keys[1];
  for (uint32_t group = 1; group <= 5; ++group) {
    for (uint32_t round = 4 * (group - 1); round < 4 * group; ++round) {
      const uint32_t rotation = kRotations[round % 8];
      x0 = x0 + x1;
      x1 = ((x1 << rotation) | (x1 >> (32 - rotation))) ^ x0;
    }
    x0 = x0 + keys[group % 3];
    x1 = x1 + (keys[(group + 1) % 3] + group);
  }
  return {x0, x1};
}

void check_key(std::string_view operation, const Tensor& key) {
  if (key.dtype() != DType::UInt32) {
    throw DTypeError(message(ops::heading(operation), "a key is uint32, not ", key.dtype(),
                             "; make one with key(seed)"));
  }
  if (key.shape() != Shape{2}) {
    throw ShapeError(message(ops::heading(operation), "a key has shape (2,), not ", key.shape(),
                             "; make one with key(seed), or take one row of split(key)"));
  }
}

Words encrypt(const Tensor& key, const Words& counter) {
  const Tensor words = key.unnamed();
  auto [high, low] = threefry(words[0], words[1], counter.high, counter.low);
  return {std::move(high), std::move(low)};
}

Tensor as_keys(const Words& words) { return stack({words.high, words.low}, -1); }

/// The keys for the counters from `first` on, computed at once. Were they pending, a loop that
/// splits its key would grow one graph for ever, and compile it again at each step.
Tensor derive_now(const Tensor& key, uint64_t first, const Shape& shape) {
  const std::vector<uint32_t> words = key.tolist<uint32_t>();
  std::vector<uint32_t> keys(symbolic::element_count(shape).offset());
  for (size_t k = 0; k < keys.size(); k += 2) {
    const uint64_t counter = first + k / 2;
    std::tie(keys[k], keys[k + 1]) = threefry<uint32_t>(words[0], words[1], counter >> 32, counter);
  }
  return asarray(keys, shape, key.device());
}

uint64_t bits_of(std::string_view operation, const Scalar& integer) {
  if (const auto* value = std::get_if<int64_t>(&integer.value())) return *value;
  if (const auto* value = std::get_if<uint64_t>(&integer.value())) return *value;
  throw DTypeError(message(ops::heading(operation), "expected a plain integer of at most 64 bits"));
}

Tensor key_of_bits(uint64_t bits, const Device& device) {
  return asarray({static_cast<uint32_t>(bits >> 32), static_cast<uint32_t>(bits)}, {}, device);
}

/// Of integers, with their signs extended.
Words words_of(const Tensor& x) {
  const Tensor low = x.astype(DType::UInt32);
  if (itemsize(x.dtype()) == 8) return {(x >> 32).astype(DType::UInt32), low};
  if (is_unsigned_integer(x.dtype())) return {zeros_like(low), low};
  return {(x.astype(DType::Int32) >> 31).astype(DType::UInt32), low};
}

/// False while `jit` traces, since reading the key would tie the trace to its value.
bool is_derived_at_once(const Tensor& key) {
  return runtime::ReadLog::current() == nullptr && reads::has_value(key);
}

}  // namespace

Words draw(std::string_view operation, const Tensor& key, const Shape& shape) {
  check_key(operation, key);
  ops::check_shape(operation, shape);
  const Size count = symbolic::element_count(shape);
  const Tensor positions = primitives::reshape(primitives::iota(0, count, key.device()), shape);
  const bool is_short = graph::provably_at_most(count, int64_t{1} << 32);
  return encrypt(key, words_of(is_short ? positions.astype(DType::UInt32) : positions));
}

Tensor joined(const Words& words) {
  return (words.high.astype(DType::UInt64) << 32) | words.low.astype(DType::UInt64);
}

Tensor key(const Scalar& seed, const Device& device) {
  return key_of_bits(bits_of("key", seed), device);
}

Tensor split(const Tensor& key, int64_t num) {
  check_key("split", key);
  ops::check_shape("split", {num, 2});
  if (is_derived_at_once(key)) return derive_now(key, 0, {num, 2});
  return as_keys(draw("split", key, {num}));
}

Tensor fold_in(const Tensor& key, const Operand& data) {
  const ops::OperationScope scope("fold_in");
  check_key("fold_in", key);
  const Scalar* number = data.scalar();
  if (number != nullptr && !std::holds_alternative<Size>(number->value())) {
    const uint64_t counter = bits_of("fold_in", *number);
    if (is_derived_at_once(key)) return derive_now(key, counter, {2});
    const auto word = [&key](uint32_t bits) {
      return primitives::parameter({DType::UInt32, bits}, key.device());
    };
    return as_keys(encrypt(key, {word(counter >> 32), word(counter)}));
  }
  const Tensor counter = number == nullptr
                             ? *data.tensor()
                             : ops::to_tensor("fold_in", data, DType::Int64, key.device());
  if (!is_integer(counter.dtype())) {
    throw DTypeError(
        message(ops::heading("fold_in"), "the data must be an integer, not ", counter.dtype()));
  }
  if (counter.ndim() != 0) {
    throw ShapeError(message(ops::heading("fold_in"),
                             "the data must be one integer, but has shape ", counter.shape(),
                             "; use split for several keys"));
  }
  const Tensor folded = as_keys(encrypt(key, words_of(counter)));
  return is_derived_at_once(folded) ? folded.realize() : folded;
}

}  // namespace quorem::random
