#pragma once

#include <cstddef>
#include <vector>

#include "codegen/ir/stage/stage.h"

// Finds the stages of attention, and of whatever has its shape: a contraction makes a matrix, which
// goes through elementwise steps and the statistics of its rows into a last reduction. A GPU
// fuses those all at once, since no part of them is worth fusing alone.

namespace quorem::fusion {

struct StreamedStages {
  struct Producer {
    size_t stage = 0;
    /// Whether it is a statistic that later stages read too.
    bool is_saved = false;
  };

  size_t last = 0;
  /// The latest first.
  std::vector<Producer> producers;
};

/// The candidates, the latest first. They may overlap, and the schedule has the last word on each.
std::vector<StreamedStages> find_streams(const codegen::Pipeline& pipeline,
                                         const std::vector<bool>& kept);

}  // namespace quorem::fusion
