#pragma once

#include <span>
#include <vector>

#include "codegen/passes/block_product.h"
#include "codegen/schedule/common/quantized/byte_dot.h"
#include "codegen/schedule/common/quantized/unpacker.h"

// The inner product of a quantised GEMM or GEMV, on any device.

namespace quorem::codegen {

using Numbers = std::vector<Number>;

/// The sum is cut into *spans*. For each span the weights are unpacked, a row to each SIMD lane,
/// and each token's activations are packed as a *record* of 32-bit words.
///
/// A record of floats is those floats. A record of a Q8_0 block holds the digits of its bytes (see
/// ByteDot), its scale as a float32, and the sum of the bytes for each scale group of the weights.
/// That sum is a float32 if the weights have an offset, and is otherwise multiplied by `-excess()`.
class Spans {
 public:
  Spans(const BlockProduct& product, const Target& target);

  bool are_bytes() const { return are_bytes_; }
  /// The terms in a span.
  int size() const { return are_bytes_ ? block_size(BlockFormat::Q8_0) : 8; }
  int in_block() const { return layout_.size / size(); }
  int record_words() const { return are_bytes_ ? sum_word(groups()) : size(); }

  /// The record of the Q8_0 block at `block`, in pieces of int32s.
  Numbers make_record(Builder& builder, const Location& block) const;
  /// One span of a block of weights, unpacked for `add`, as uint32s.
  Numbers unpack(Unpacker& unpacker, int span) const;
  /// The float32 `sums`, plus the products of `weights` and the scalar words of `record`.
  Number add(const Numbers& weights, const Numbers& record, Number sums) const;

 private:
  int groups() const { return size() / layout_.group; }
  int digit_word(int digit, int term) const { return ((digit * size()) + term) / 4; }
  int scale_word() const { return digit_word(dot_.digit_count(), 0); }
  int sum_word(int group) const { return scale_word() + 1 + group; }

  Numbers unpack_groups(Unpacker& unpacker, int first) const;
  Numbers unpack_floats(Unpacker& unpacker, int first) const;
  Number add_groups(std::span<const Number> weights, std::span<const Number> record,
                    Number sums) const;

  const Layout& layout_;
  ByteDot dot_;
  bool are_bytes_;
};

}  // namespace quorem::codegen
