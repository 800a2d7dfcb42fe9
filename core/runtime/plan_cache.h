#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/runtime/compiled_plan.h"
#include "core/runtime/sizes/families.h"

namespace quorem::runtime {

using PlanPointer = std::shared_ptr<const planning::CompiledPlan>;

/// A plan, and the scalar arguments with which it runs a given program.
struct BoundPlan {
  PlanPointer plan;
  std::vector<uint64_t> parameters;
  /// Null unless the plan serves other programs too.
  SizeFamilies::General general;
  FamilyMember member;
};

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
  /// As `find`, but may return a plan that serves a family of programs, with more scalar arguments
  /// than `parameters`. Those of the program's sizes keep their positions. See SizeFamilies.
  /// A program that `is_hot` gets a plan of its own.
  BoundPlan find_general(const graph::Program& program, backends::Device& device,
                         std::vector<uint64_t> parameters, bool is_hot = false);
  /// Counts another run of a plan that serves other programs too. Returns a plan for this one
  /// alone, once it deserves one.
  std::optional<BoundPlan> specialize_if_hot(const BoundPlan& bound, backends::Device& device);

 private:
  struct Entry {
    size_t hash = 0;
    const backends::Device* device = nullptr;
    PlanPointer plan;
    size_t weight = 0;
  };

  /// Null if it is missing. Needs the lock.
  PlanPointer look_up(const graph::Program& program, size_t hash, const backends::Device& device);
  /// Sets the plan of `bound` to one for many sizes, if that is what `program` should get.
  void find_for_many_sizes(const graph::Program& program, backends::Device& device,
                           BoundPlan& bound);

  size_t most_plans_;
  size_t most_weight_;
  /// The most recently used comes first.
  std::list<Entry> entries_;
  std::unordered_multimap<size_t, std::list<Entry>::iterator> by_hash_;
  size_t weight_ = 0;
  SizeFamilies families_;
};

}  // namespace quorem::runtime
