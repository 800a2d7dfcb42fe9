#pragma once

#include <vector>

#include "codegen/ir/stage/stage.h"
#include "codegen/schedule/common/domain.h"

// The schedule of one loop nest: its loop order, SIMD vectorisation, unrolling and prefetches.

namespace quorem::codegen {

/// A loop whose body is `unroll` vectors of `lanes` iterations each.
struct Axis {
  Index loop;
  int lanes = 1;
  int unroll = 1;
  /// Whether an outer loop is partitioned where its conditions change, as the innermost one is.
  bool peel = false;

  int step() const { return lanes * unroll; }
};

/// An element to prefetch in each innermost block, for code that runs later.
struct Fetch {
  int array = -1;
  Index address;
};

/// The order and the register block of one definition's loops. At most one axis has lanes.
struct Blocking {
  /// Outermost first.
  std::vector<Axis> loops;
  /// The reduction's loops. Only the last is vectorised.
  std::vector<Axis> reduction;
  /// Whether there is enough work to pay for peeling the borders off the interior.
  bool peel = false;
  /// Whether reads are sequential and writes scattered, so that stores should be non-temporal.
  bool scatters = false;
  /// A GEMM panel's array, which is consumed so fast that it needs prefetching even from L2.
  int panel = -1;
  std::vector<Fetch> prefetches;
  /// Loads whose lanes alternate in memory, and which are best read together.
  std::vector<std::vector<Expression>> interleaved;
};

}  // namespace quorem::codegen
