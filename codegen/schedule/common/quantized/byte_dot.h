#pragma once

#include <span>
#include <vector>

#include "codegen/ir/block_layout.h"
#include "codegen/math/number.h"

namespace quorem::codegen {

/// Exact sums of products of quants and int8s, in whichever dots the target has.
///
/// Without a dot of four bytes, pairs of products go through an int16, which two products of whole
/// bytes may overflow. Beside such quants an int8 is taken as two *digits*, each from -8 to 8.
class ByteDot {
 public:
  ByteDot(const Field& quant, const Target& target);

  /// By how much each quant is too large in the products, which the caller makes up for.
  int excess() const { return quant_.is_signed && is_signed_ ? 0 : quant_.zero; }
  int digit_count() const { return is_direct_ || quant_.width() < 8 ? 1 : 2; }
  /// Of a vector of int8s, the lowest first.
  std::vector<Number> digits(Number bytes) const;
  /// Of a vector of int8s, as an int32.
  static Number sum(Number bytes);

  /// What `add` takes for a word that `Unpacker::quants` gave.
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
