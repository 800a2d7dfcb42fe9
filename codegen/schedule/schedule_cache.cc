#include "codegen/schedule/schedule_cache.h"

#include <iterator>
#include <utility>

#include "codegen/ir/kernel/analysis.h"
#include "symbolic/process/locks.h"

namespace quorem::codegen {
namespace {

size_t weight_of(const StageSchedule& schedule) {
  // What an entry holds besides its nodes and instructions is as large as this many of them.
  constexpr size_t kOverhead = 16;
  size_t weight = kOverhead + schedule.stage.node_count();
  for (const Kernel& kernel : schedule.kernels) weight += count_instructions(*kernel.body);
  return weight;
}

}  // namespace

ScheduleCache& ScheduleCache::shared() {
  return process::made_once([] { return new ScheduleCache(size_t{1} << 16); });
}

SchedulePointer ScheduleCache::look_up(const CanonicalStage& stage, const Target& target) {
  for (auto [found, end] = by_hash_.equal_range(stage.hash()); found != end; ++found) {
    const SchedulePointer& schedule = found->second->schedule;
    if (schedule->target == target && schedule->stage == stage) {
      entries_.splice(entries_.begin(), entries_, found->second);
      return schedule;
    }
  }
  return nullptr;
}

SchedulePointer ScheduleCache::find(const CanonicalStage& stage, const Target& target) {
  const auto lock = process::lock(process::Lock::Schedules);
  return look_up(stage, target);
}

SchedulePointer ScheduleCache::add(SchedulePointer schedule) {
  const size_t weight = weight_of(*schedule);
  if (weight > most_weight_) return schedule;
  std::list<Entry> evicted;  // Freed after the lock is released.
  const auto lock = process::lock(process::Lock::Schedules);
  if (SchedulePointer made_meanwhile = look_up(schedule->stage, schedule->target)) {
    return made_meanwhile;
  }
  entries_.push_front({schedule, weight});
  by_hash_.emplace(schedule->stage.hash(), entries_.begin());
  weight_ += weight;
  while (weight_ > most_weight_) {
    const auto oldest = std::prev(entries_.end());
    auto found = by_hash_.equal_range(oldest->schedule->stage.hash()).first;
    while (found->second != oldest) ++found;
    by_hash_.erase(found);
    weight_ -= oldest->weight;
    evicted.splice(evicted.end(), entries_, oldest);
  }
  return schedule;
}

}  // namespace quorem::codegen
