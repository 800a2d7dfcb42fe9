#pragma once

#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/stage/stage.h"

namespace quorem::codegen {

/// Memoises scheduling for stages that differ only in their arrays, as the layers of a model do.
/// Their kernels share one body, so it is compiled once too.
class Repeats {
 public:
  Repeats(Pipeline& pipeline, std::vector<Kernel>& kernels)
      : pipeline_(pipeline), kernels_(kernels) {}

  /// Appends the kernels of `stage`, and calls `schedule` only if no equivalent stage came before.
  void add(const Stage& stage, const std::function<void()>& schedule);

 private:
  /// A stage's canonical form: its variables and arrays are numbered in order of appearance.
  using Pattern = std::pair<std::vector<Index>, std::vector<Expression>>;

  struct Original {
    /// The stage's arrays, in order of appearance.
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
