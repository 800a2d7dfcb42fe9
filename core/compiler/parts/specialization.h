#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/ir/program.h"

namespace quorem::planning {

/// A number that is compiled in, but could be a parameter: an integer constant, or where a slice
/// starts on one axis.
struct SpecializedConstant {
  size_t step = 0;
  std::optional<size_t> axis;
  uint64_t value = 0;
  /// The last start at which the slice fits.
  int64_t limit = 0;
};

/// In the order of their steps.
std::vector<SpecializedConstant> find_specialized_constants(const graph::Program& program);

/// Turns `constants` into scalar arguments of a program that has `scalars` of them so far.
/// `insert(slot, value)` must insert the value at that position in the list of arguments.
void parameterize(graph::Program& program, std::span<const SpecializedConstant> constants,
                  size_t scalars, const std::function<void(size_t, uint64_t)>& insert);

}  // namespace quorem::planning
