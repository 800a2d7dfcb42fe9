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

/// The same for programs that differ only in these specialised constants.
size_t hash_without(graph::Program program, std::span<const SpecializedConstant> constants);

/// Makes parameters of the specialised constants, in a program that has `words` so far.
/// `insert(word, value)` must put the value at that place among the words, before any that is
/// there.
void parameterize(graph::Program& program, std::span<const SpecializedConstant> constants,
                  size_t words, const std::function<void(size_t, uint64_t)>& insert);

}  // namespace quorem::planning
