#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

#include "core/runtime/compiled_plan.h"
#include "core/runtime/generalize.h"

namespace quorem::runtime {

using PlanPointer = std::shared_ptr<const planning::CompiledPlan>;

/// An LRU cache of compiled plans, keyed by program and device. Thread-safe.
class PlanCache {
 public:
  /// The newest plan is kept even if it alone weighs more than `most_weight`.
  PlanCache(size_t most_plans, size_t most_weight)
      : most_plans_(most_plans), most_weight_(most_weight) {}

  /// The process-wide cache, which reads and `jit` use.
  static PlanCache& shared();

  /// Makes the plan if it is missing.
  PlanPointer find(const graph::Program& program, backends::Device& device);
  /// As `find`, but may return a plan that serves a family of programs, and then inserts its extra
  /// scalar arguments into `parameters`. See Generalizer.
  PlanPointer find_general(const graph::Program& program, backends::Device& device,
                           std::vector<uint64_t>& parameters);

 private:
  struct Entry {
    size_t hash = 0;
    const backends::Device* device = nullptr;
    PlanPointer plan;
    size_t weight = 0;
  };

  /// Null if it is missing. Needs the lock.
  PlanPointer look_up(const graph::Program& program, size_t hash, const backends::Device& device);

  size_t most_plans_;
  size_t most_weight_;
  /// The most recently used comes first.
  std::list<Entry> entries_;
  std::unordered_multimap<size_t, std::list<Entry>::iterator> by_hash_;
  size_t weight_ = 0;
  Generalizer generalizer_;
};

}  // namespace quorem::runtime
