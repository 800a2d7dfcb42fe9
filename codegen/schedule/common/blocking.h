#pragma once

#include <vector>

#include "codegen/ir/stage/stage.h"
#include "codegen/schedule/common/domain.h"

namespace quorem::codegen {

/// A loop whose body is `unroll` vectors of `lanes` iterations each.
struct Axis {
  Index loop;
  int lanes = 1;
  int unroll = 1;

  int step() const { return lanes * unroll; }
};

/// An element to fetch in each innermost block, for code that runs later.
struct Fetch {
  int array = -1;
  Index address;
};

/// The order and the register block of one definition's loops. At most one axis has lanes.
struct Blocking {
  /// Outermost first.
  std::vector<Axis> loops;
  /// Of the definition's reduction. Only the last has lanes or is unrolled.
  std::vector<Axis> reduction;
  /// Whether there is enough work to pay for code of its own for the interior and each border.
  bool peel = false;
  /// Whether reads are in order and writes are scattered, and so pass the caches by.
  bool scatters = false;
  /// An array that is read so fast that it must be fetched ahead even from the second cache.
  int panel = -1;
  std::vector<Fetch> prefetches;
};

}  // namespace quorem::codegen
