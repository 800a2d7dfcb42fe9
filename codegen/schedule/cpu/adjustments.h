#pragma once

#include <span>
#include <string_view>

#include "codegen/ir/target.h"

namespace quorem::codegen {

/// One step of the autotuner's search space: another value for a CPU's tuning constant. Any
/// combination is correct, and changes only the speed and the order of a sum.
struct Adjustment {
  /// The key under which a search records it. It has no spaces.
  std::string_view name;
  void (*apply)(Target& target);
};

/// What a search tries, in order.
std::span<const Adjustment> adjustments();

}  // namespace quorem::codegen
