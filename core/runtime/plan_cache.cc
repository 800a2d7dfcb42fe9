#include "core/runtime/plan_cache.h"

#include <iterator>
#include <stdexcept>
#include <utility>

#include "core/runtime/observer.h"
#include "quorem/errors.h"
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

BoundPlan PlanCache::find_general(const graph::Program& program, backends::Device& device,
                                  std::vector<uint64_t> parameters, bool is_hot) {
  BoundPlan bound{.parameters = std::move(parameters)};
  if (!is_verifying()) {
    const size_t hash = graph::hash(program);
    {
      const auto lock = process::lock(process::Lock::Plans);
      bound.plan = look_up(program, hash, device);
    }
    // A trace explains the shapes that the user wrote.
    if (bound.plan == nullptr && !is_hot && !planning::is_observed())
      find_for_many_sizes(program, device, bound);
    if (bound.plan != nullptr) return bound;
  }
  bound.plan = find(program, device);
  return bound;
}

void PlanCache::find_for_many_sizes(const graph::Program& program, backends::Device& device,
                                    BoundPlan& bound) {
  graph::Program skeleton = program;
  const Numbers numbers = take_numbers(skeleton);
  const FamilyMember member(program, graph::hash(skeleton) ^ reinterpret_cast<uintptr_t>(&device));
  auto lock = process::lock(process::Lock::Plans);
  if (families_.note_use(member)) {
    if (!families_.has_example(member)) families_.add_example(member, numbers);
    return;
  }
  const std::vector<SizeFamilies::General> known = families_.generals(member);
  lock.unlock();
  for (const SizeFamilies::General& general : known) {
    if (!general->bind(skeleton, numbers, bound.parameters)) continue;
    bound = {find(general->program(), device), std::move(bound.parameters), general, member};
    return;
  }

  lock.lock();
  const std::vector<Numbers> examples = families_.add_example(member, numbers);
  lock.unlock();
  if (examples.empty()) return;
  BoundPlan made{.parameters = bound.parameters, .member = member};
  // A guess may be invalid, or pass a limit at the top of its ranges. The program's own plan then
  // runs, and reports whatever is wrong with the program itself.
  try {
    made.general = GeneralProgram::guess(skeleton, examples, made.parameters.size());
    if (made.general == nullptr || !made.general->bind(skeleton, numbers, made.parameters)) return;
    const size_t variables = made.general->program().sizes.size() - program.sizes.size();
    if (variables > 1 && !SizeFamilies::is_warranted(variables, examples.size())) return;
    made.plan = find(made.general->program(), device);
    made.plan->compile();
  } catch (const std::logic_error&) {
    return;
  } catch (const std::overflow_error&) {
    return;
  } catch (const DeviceError&) {
    return;
  }
  bound = std::move(made);
  lock.lock();
  families_.add_general(member, bound.general);
}

std::optional<BoundPlan> PlanCache::specialize_if_hot(const BoundPlan& bound,
                                                      backends::Device& device) {
  if (const auto lock = process::lock(process::Lock::Plans); !families_.note_use(bound.member)) {
    return std::nullopt;
  }
  std::vector<uint64_t> parameters = bound.parameters;
  const graph::Program program = bound.general->specialize(parameters);
  return find_general(program, device, std::move(parameters), /*is_hot=*/true);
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
