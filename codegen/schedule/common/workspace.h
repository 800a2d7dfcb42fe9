#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "codegen/ir/kernel/builder.h"
#include "codegen/ir/stage/stage.h"
#include "codegen/schedule/common/domain.h"

// The state of one kernel while it is emitted: its builder, arguments, scratch and parallel tasks.

namespace quorem::codegen {

constexpr int kLineBytes = 64;

/// Scratch that holds one value for each iteration of some loops in a domain.
struct TileStorage {
  int array = -1;
  Index address;
};

/// The slot of an argument is the number of its array.
class Workspace {
 public:
  Workspace(Pipeline& pipeline, const Target& target);

  Pipeline& pipeline() const { return *pipeline_; }
  ExpressionPool& pool() const { return pipeline_->pool; }
  Builder& builder() { return builder_; }
  const Target& target() const { return builder_.target(); }
  bool is_size(const Index& variable) const;
  /// The variable that ranges over the first `live` lanes of a vector.
  Index lane(int live);

  /// The kernel's memory for an array.
  int memory(int array);
  /// A new array of `count` elements that each task has to itself.
  int scratch(DType dtype, int64_t count);
  /// Scratch for a tile of `loops`. The last is contiguous, and rows are padded to a multiple of
  /// `lanes`. With one lane they are padded to avoid cache set conflicts instead.
  TileStorage scratch(DType dtype, std::span<const Index> loops, const IterationDomain& domain,
                      int lanes);

  /// Records that one loop prefetches `array` for the whole kernel, so that the others do not.
  void set_fetched(int array) { fetched_.insert(array); }
  bool is_fetched(int array) const { return fetched_.contains(array); }

  /// A loop and a branch that carry no values.
  void loop(const Index& variable, const std::function<void()>& body);
  void when(const Predicate& predicate, const std::function<void()>& body);

  /// Makes each tile a task, the last loop fastest, and returns the domain of one task.
  IterationDomain distribute(const Tiling& tiling);
  /// Writes loops over the tiles, the last one innermost.
  void for_tiles(std::span<const Tile> tiling, const IterationDomain& domain,
                 const std::function<void(const IterationDomain&)>& body);

  Kernel finish(std::string name);

 private:
  Pipeline* pipeline_;
  Builder builder_;
  std::map<int, int> memories_;
  std::set<int> fetched_;
  /// By their numbers of lanes. Those not made yet are zero.
  std::vector<Index> lanes_;
  Index task_;
};

}  // namespace quorem::codegen
