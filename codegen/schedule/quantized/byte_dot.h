#pragma once

#include <span>
#include <vector>

#include "codegen/arithmetic/number.h"
#include "codegen/quantized/layout.h"

namespace quorem::codegen {

/// Exact sums of products of quants and int8s, in whichever dots the target has.
class ByteDot {
 public:
  /// `words` are as `Unpacker::quants` gives them. Work that `add` would repeat is done here.
  ByteDot(const Field& quant, std::span<const Number> words);

  /// By how much each quant is too large in the products, which the caller makes up for.
  static int excess(const Field& quant, const Target& target);

  /// The int32 `sum`, plus the products of the bytes of the words and those of `others`.
  Number add(std::span<const Number> others, Number sum) const;

 private:
  /// Some bits of each quant, and what their lowest is worth.
  struct Digit {
    std::vector<Number> bytes;
    int bits = 0;
    int worth = 1;
  };

  std::vector<Digit> digits_;
};

}  // namespace quorem::codegen
