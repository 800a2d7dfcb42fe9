#pragma once

#include "quorem/block_format.h"
#include "quorem/tensor.h"

// A quantised tensor is a float32 tensor that is stored in a block format. Kernels decode what they
// read of it, and it stays packed. See docs/models.md.

namespace quorem {

/// The tensor that uint8 `blocks` encode. Their last axis holds whole blocks. Nothing is copied.
Tensor from_blocks(const Tensor& blocks, BlockFormat format);

/// The bytes of a quantised tensor, as `from_blocks` takes them.
Tensor to_blocks(const Tensor& x);

/// `x` rounded to a format whose blocks hold 32 elements of the last axis. A product of a Q8_0
/// tensor and another quantised one, along both their last axes, is computed in integers.
Tensor quantize(const Tensor& x, BlockFormat format);

}  // namespace quorem
