#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/target.h"
#include "codegen/passes/canonical_stage.h"

namespace quorem::codegen {

/// The kernels of a canonical stage. Their slots are the numbers of its arrays, and then of those
/// that the schedule added.
struct StageSchedule {
  CanonicalStage stage;
  Target target;
  std::vector<Kernel> kernels;
};

using SchedulePointer = std::shared_ptr<const StageSchedule>;

/// An LRU cache of schedules, keyed by canonical stage and target. Thread-safe and fork-safe.
class ScheduleCache {
 public:
  /// A schedule's weight is about its number of instructions. One that alone weighs more than
  /// `most_weight` is not kept.
  explicit ScheduleCache(size_t most_weight) : most_weight_(most_weight) {}

  /// The process-wide cache, which all plans use.
  static ScheduleCache& shared();

  /// Null if it is missing.
  SchedulePointer find(const CanonicalStage& stage, const Target& target);
  /// Returns `schedule`, or an equal one that another thread added first.
  SchedulePointer add(SchedulePointer schedule);

 private:
  struct Entry {
    SchedulePointer schedule;
    size_t weight = 0;
  };

  /// Needs the lock.
  SchedulePointer look_up(const CanonicalStage& stage, const Target& target);

  size_t most_weight_;
  size_t weight_ = 0;
  /// The most recently used comes first.
  std::list<Entry> entries_;
  std::unordered_multimap<size_t, std::list<Entry>::iterator> by_hash_;
};

}  // namespace quorem::codegen
