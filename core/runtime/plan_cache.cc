#include "core/runtime/plan_cache.h"

#include <iterator>

#include "quorem/symbolic/prove.h"
#include "symbolic/process/locks.h"

namespace quorem::runtime {
namespace {

/// A verifier checks the rewrites made while planning, so the cache is bypassed while one is open.
bool is_verifying() { return symbolic::Verifier::current() != nullptr; }

}  // namespace

PlanCache& PlanCache::shared() {
  return process::made_once([] { return new PlanCache(1024, size_t{1} << 19); });
}

PlanPointer PlanCache::look_up(const graph::Program& program, size_t hash,
                               const backends::Device& device) {
  for (auto [found, end] = by_hash_.equal_range(hash); found != end; ++found) {
    const Entry& entry = *found->second;
    if (entry.device == &device && entry.plan->program() == program) {
      entries_.splice(entries_.begin(), entries_, found->second);
      return entry.plan;
    }
  }
  return nullptr;
}

PlanPointer PlanCache::find_general(const graph::Program& program, backends::Device& device,
                                    std::vector<uint64_t>& parameters) {
  const size_t hash = graph::hash(program);
  std::optional<graph::Program> general;
  if (!is_verifying()) {
    const auto lock = process::lock(process::Lock::Plans);
    if (PlanPointer plan = look_up(program, hash, device)) return plan;
    general = generalizer_.generalize(program, parameters);
  }
  return find(general ? *general : program, device);
}

PlanPointer PlanCache::find(const graph::Program& program, backends::Device& device) {
  const size_t hash = graph::hash(program);
  if (!is_verifying()) {
    const auto lock = process::lock(process::Lock::Plans);
    if (PlanPointer plan = look_up(program, hash, device)) return plan;
  }

  // Planning and unloading are slow, so neither holds the lock.
  graph::validate(program);
  auto plan = std::make_shared<const planning::CompiledPlan>(program, device);
  const size_t weight = plan->weight();
  std::list<Entry> evicted;
  const auto lock = process::lock(process::Lock::Plans);
  if (PlanPointer made_meanwhile = look_up(program, hash, device)) return made_meanwhile;
  entries_.push_front({hash, &device, plan, weight});
  by_hash_.emplace(hash, entries_.begin());
  weight_ += weight;
  while (entries_.size() > 1 && (entries_.size() > most_plans_ || weight_ > most_weight_)) {
    const auto oldest = std::prev(entries_.end());
    auto found = by_hash_.equal_range(oldest->hash).first;
    while (found->second != oldest) ++found;
    by_hash_.erase(found);
    weight_ -= oldest->weight;
    evicted.splice(evicted.end(), entries_, oldest);
  }
  return plan;
}

}  // namespace quorem::runtime
