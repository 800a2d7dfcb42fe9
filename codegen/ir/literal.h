#pragma once

#include <cstdint>
#include <string>

#include "codegen/ir/dtypes.h"
#include "quorem/dtype.h"

namespace quorem::codegen {

/// One element of any dtype. Equality compares bits, so NaN equals itself and the two zeros differ.
struct Literal {
  DType dtype = DType::Bool;
  /// The element as it lies in memory, extended with zeros.
  uint64_t bits = 0;

  /// Both convert as Operation::Cast does.
  static Literal from_double(DType dtype, double value);
  static Literal from_integer(DType dtype, int64_t value);
  double to_double() const;
  /// The value of a bool or an integer. A uint64 wraps.
  int64_t to_integer() const;

  bool operator==(const Literal&) const = default;
};

std::string to_string(const Literal& literal);

}  // namespace quorem::codegen
