#pragma once

#include <span>
#include <vector>

#include "codegen/ir/block_layout.h"
#include "codegen/math/number.h"

namespace quorem::codegen {

/// Exact int8 dot products of quantised values (*quants*) and activations, with the target's
/// instruction: VNNI, SDOT or SPIR-V's integer dot.
///
/// Without one, pairs of products are summed in an int16 (as by `pmaddubsw`), which two products of
/// whole bytes may overflow. So for 8-bit quants each int8 becomes two *digits*, from -8 to 8.
class ByteDot {
 public:
  ByteDot(const Field& quant, const Target& target);

  /// The bias that each quant still has in the products, which the caller must subtract.
  int excess() const { return quant_.is_signed && is_signed_ ? 0 : quant_.zero; }
  int digit_count() const { return is_direct_ || quant_.width() < 8 ? 1 : 2; }
  /// The digits of a vector of int8s, the least significant first.
  std::vector<Number> digits(Number bytes) const;
  /// The horizontal sum of a vector of int8s, as an int32.
  static Number sum(Number bytes);

  /// Converts four packed bytes from `Unpacker::quants` to an operand of `add`.
  Number operand(Number word) const;
  /// The int32 `sum`, plus the products of the bytes of `operands` and those of the scalar `words`,
  /// which hold one of the digits.
  Number add(std::span<const Number> operands, std::span<const Number> words, int digit,
             Number sum) const;

 private:
  const Field& quant_;
  bool is_direct_;
  /// x86 multiplies unsigned bytes by signed ones, and the others signed bytes by signed ones.
  bool is_signed_;
};

/// `count` lanes of `vector`, from `first` on.
Number lanes_of(Number vector, int first, int count);

}  // namespace quorem::codegen
