#pragma once

#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/stage/stage.h"

namespace quorem::codegen {

/// Schedules once the stages that differ only in their arrays, as the layers of a model do. The
/// kernels of the others share its bodies, so those are compiled once too.
class Repeats {
 public:
  Repeats(Pipeline& pipeline, std::vector<Kernel>& kernels)
      : pipeline_(pipeline), kernels_(kernels) {}

  /// Appends the kernels of `stage`: by calling `schedule`, unless it has seen the like before.
  void add(const Stage& stage, const std::function<void()>& schedule);

 private:
  /// A stage with its variables and arrays numbered in order of appearance.
  using Pattern = std::pair<std::vector<Index>, std::vector<Expression>>;

  struct Original {
    /// In that order.
    std::vector<int> arrays;
    size_t first_kernel = 0;
    size_t last_kernel = 0;
  };

  Pattern pattern_of(const Stage& stage, std::vector<int>& arrays) const;
  void repeat(const Original& original, const std::vector<int>& arrays);

  Pipeline& pipeline_;
  std::vector<Kernel>& kernels_;
  absl::flat_hash_map<Pattern, Original> originals_;
};

}  // namespace quorem::codegen
