#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/ir/program.h"

// A program taken apart into its structure and the numbers that may change with a length.

namespace quorem::runtime {

struct Numbers {
  /// What `numbers_in` gives for each step in turn.
  std::vector<int64_t> indices;
  /// The bits of each step that `has_literal`.
  std::vector<uint64_t> literals;
};

/// The constant indices of a step.
struct StepNumbers {
  /// Starts, pad widths, the terms of an open map or a scan's length, and then sizes. Sizes of 0
  /// and 1 change what ops do, and those of a Decode choose its arithmetic, so those count as
  /// structure.
  absl::InlinedVector<graph::Index*, 8> all;
  size_t offsets = 0;
};

StepNumbers numbers_in(graph::Step& step);

/// Whether a step is a Constant whose value is not structure. Fusion makes masks and paddings of
/// bools, and of the floats 0, 1, the infinities and NaN.
bool has_literal(const graph::Step& step);

/// Gives every number of `program` one fixed value, which leaves its *skeleton*, and returns what
/// they were. A skeleton can be hashed and compared, but is no valid program.
Numbers take_numbers(graph::Program& program);

/// The inverse of `take_numbers`, with any expressions for the indices.
graph::Program with_numbers(graph::Program skeleton, std::span<const graph::Index> indices,
                            std::span<const uint64_t> literals);

}  // namespace quorem::runtime
