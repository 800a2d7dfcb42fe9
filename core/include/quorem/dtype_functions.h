#pragma once

#include <cstdint>
#include <string_view>

#include "quorem/dtype.h"

namespace quorem {

/// The dtype in which two tensors meet: the array API's, and PyTorch's between kinds. Throws
/// DTypeError for uint64 with a signed integer.
DType result_type(DType first, DType second);

/// Whether `to` is of the same kind as `from`, and holds all of its values.
bool can_cast(DType from, DType to);

/// `kind` is one of the standard's: "bool", "signed integer", "unsigned integer", "integral",
/// "real floating", "complex floating" or "numeric". Throws std::invalid_argument for any other.
bool isdtype(DType dtype, std::string_view kind);

struct FloatInfo {
  DType dtype;
  int bits;
  /// From 1 to the next float.
  double eps;
  double max;
  double min;
  double smallest_normal;
};

struct IntegerInfo {
  DType dtype;
  int bits;
  uint64_t max;
  int64_t min;
};

/// These two throw DTypeError for a dtype of another kind.
FloatInfo finfo(DType dtype);
IntegerInfo iinfo(DType dtype);

}  // namespace quorem
