#pragma once

#include <string>
#include <vector>

#include "codegen/schedule/common/lines.h"
#include "codegen/schedule/gpu/workgroup.h"

// The GPU's scans (prefix sums), sorts (merge sort) and scatters. One invocation handles only a
// short part of a line, so a long line takes several kernels.

namespace quorem::codegen::gpu {

/// The longest line that one invocation goes along by itself.
constexpr int64_t kLongestSerialLine = 64;

/// Appends kernels to a list, and numbers their names.
class KernelList {
 public:
  KernelList(Pipeline& pipeline, const Target& target, std::vector<Kernel>& kernels)
      : pipeline_(pipeline), target_(target), kernels_(kernels) {}

  Pipeline& pipeline() const { return pipeline_; }
  ExpressionPool& pool() const { return pipeline_.pool; }

  /// A kernel that runs `body` in one invocation for each element of `loops`.
  void add(const std::string& kind, const std::vector<Index>& loops, const ContextWriter& body);
  void add_map(const Definition& definition);
  /// A definition of every element of a new array, which has an axis for each loop.
  Definition define(const std::vector<Index>& loops, Expression value) const;

 private:
  Pipeline& pipeline_;
  const Target& target_;
  std::vector<Kernel>& kernels_;
};

// Loops must be normalised.
void add_scan(KernelList& list, const Definition& definition);
void add_scatter(KernelList& list, const Definition& definition);
/// A `scatter_add` that adds in one order on every run, as floats need. `loops` are the
/// definition's, in the order in which invocations take them.
void add_sorted_sums(KernelList& list, const Definition& definition, std::vector<Index> loops);
/// Of positions or of values.
void add_sort(KernelList& list, const Definition& definition);

}  // namespace quorem::codegen::gpu
