#pragma once

#include <string_view>

#include "quorem/tensor.h"

namespace quorem::random {

/// 64 bits for each element, as two uint32 tensors.
struct Words {
  Tensor high;
  Tensor low;
};

/// Threefry-2x32 under `key` of each element's row-major position. Checks the key and the shape.
Words draw(std::string_view operation, const Tensor& key, const Shape& shape);

/// The same bits as one uint64 tensor.
Tensor joined(const Words& words);

}  // namespace quorem::random
