#pragma once

#include <cstdint>
#include <string>

#include "core/ir/origin.h"
#include "quorem/errors.h"

namespace quorem::graph {

/// A gather counts negative indices from the end. An op that refuses them adds this to each that
/// would be in range, which takes it far beyond any axis, and the error takes it off again.
inline constexpr int64_t kRefusedIndexShift = -(int64_t{5} << 60);

/// The error for an index of a gather or a scatter that is out of range.
inline IndexError out_of_range(int64_t index, int axis, int64_t size, const Origin* origin) {
  const bool is_shifted = index < kRefusedIndexShift && index >= kRefusedIndexShift - size;
  const std::string operation = operation_of(origin, "");
  const std::string place = place_of(origin);
  return IndexError(operation + (operation.empty() ? "" : ": ") + "index " +
                    std::to_string(is_shifted ? index - kRefusedIndexShift : index) +
                    " is out of range for axis " + std::to_string(axis) + " of size " +
                    std::to_string(size) + (place.empty() ? "" : ", at ") + place +
                    (is_shifted ? "; classes and tokens do not count from the end" : ""));
}

}  // namespace quorem::graph
