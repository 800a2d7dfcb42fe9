#pragma once

#include <span>
#include <string_view>

#include "codegen/ir/target.h"

namespace quorem::codegen {

/// Another value for one of a CPU's tuning constants. Schedules are right under any of them, alone
/// or together, and only the speed and the order of a sum may change.
struct Adjustment {
  /// One word, under which a search records it.
  std::string_view name;
  void (*apply)(Target& target);
};

/// What a search tries, in order.
std::span<const Adjustment> adjustments();

}  // namespace quorem::codegen
