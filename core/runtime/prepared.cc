#include "core/runtime/prepared.h"

#include <algorithm>
#include <atomic>
#include <string>
#include <unordered_map>
#include <utility>

#include "absl/hash/hash.h"
#include "codegen/schedule/schedule.h"
#include "core/compiler/execution_plan.h"
#include "symbolic/process/locks.h"

namespace quorem::runtime {

using backends::BufferPointer;

struct PreparedArrays::Recipe {
  codegen::CanonicalStage stage;
  /// The stamps of its sources, and then its scalars.
  std::vector<uint64_t> ingredients;
  uint64_t stamp = 0;
  /// Needs the plans' lock.
  std::weak_ptr<backends::Buffer> result;
};

namespace {

using Recipe = PreparedArrays::Recipe;

uint64_t new_stamp() {
  static constinit std::atomic<uint64_t> last = 0;
  return ++last;
}

/// Equal stamps mean equal contents.
uint64_t stamp_of(backends::Buffer& buffer) {
  if (buffer.is_volatile()) return new_stamp();
  uint64_t stamp = buffer.stamp.load(std::memory_order_relaxed);
  if (stamp != 0) return stamp;
  const uint64_t fresh = new_stamp();
  return buffer.stamp.compare_exchange_strong(stamp, fresh) ? fresh : stamp;
}

/// Interns recipes, without keeping any alive.
class Recipes {
 public:
  static Recipes& shared() {
    return process::made_once([] { return new Recipes(); });
  }

  std::shared_ptr<Recipe> find(const codegen::CanonicalStage& stage,
                               std::vector<uint64_t> ingredients) {
    const size_t key = stage.hash() ^ absl::Hash<std::vector<uint64_t>>()(ingredients);
    const auto lock = process::lock(process::Lock::Plans);
    for (auto [found, end] = known_.equal_range(key); found != end; ++found) {
      std::shared_ptr<Recipe> old = found->second.lock();
      if (old != nullptr && old->ingredients == ingredients && old->stage == stage) return old;
    }
    if (known_.size() > 2 * size_at_sweep_) {
      std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
      size_at_sweep_ = known_.size();
    }
    auto made = std::make_shared<Recipe>(Recipe{stage, std::move(ingredients), new_stamp()});
    known_.emplace(key, made);
    return made;
  }

 private:
  std::unordered_multimap<size_t, std::weak_ptr<Recipe>> known_;
  size_t size_at_sweep_ = 0;
};

/// Preparations that are compiled and run together, since a C compiler is slow to start.
class Batch {
 public:
  explicit Batch(backends::Device& device) : device_(device) {}

  bool is_full() const { return bytes_ >= kBatchBytes; }

  /// `arrays` has the stage's sources. Returns the buffer that `run` will fill.
  BufferPointer add(const codegen::Preparation& preparation, std::vector<BufferPointer> arrays) {
    const auto first = static_cast<int>(slots_.size());
    const size_t result = arrays.size();
    const std::unique_ptr<codegen::Pipeline> pipeline = preparation.stage.pipeline();
    for (codegen::Kernel& kernel : schedule(*pipeline, device_.target())) {
      kernel.name = "prepare_" + std::to_string(kernels_.size());
      kernel.first_slot += preparation.arguments.first_slot;
      for (codegen::Memory& memory : kernel.memories) {
        if (memory.space == codegen::Memory::Space::Argument) memory.slot += first;
      }
      kernels_.push_back(std::move(kernel));
    }
    for (const codegen::Array& array : std::span(pipeline->arrays).subspan(result)) {
      arrays.push_back(
          device_.allocate(symbolic::element_count(array.shape).offset() * itemsize(array.dtype)));
      bytes_ += arrays.back()->size();
    }
    slots_.insert(slots_.end(), arrays.begin(), arrays.end());
    return arrays[result];
  }

  void run(std::span<const uint64_t> parameters) {
    if (!kernels_.empty()) device_.compile(kernels_, device_.target())->run(slots_, parameters);
    kernels_.clear();
    slots_.clear();
    bytes_ = 0;
  }

 private:
  /// Arrays that only lead to others live until their batch has run.
  static constexpr size_t kBatchBytes = size_t{4} << 20;

  backends::Device& device_;
  std::vector<codegen::Kernel> kernels_;
  std::vector<BufferPointer> slots_;
  size_t bytes_ = 0;
};

}  // namespace

PreparedArrays::PreparedArrays(const planning::CompiledPlan& plan, backends::Device& device,
                               std::span<const BufferPointer> inputs,
                               std::span<const uint64_t> parameters)
    : plan_(plan.shared_from_this()) {
  const std::vector<codegen::Preparation>& preparations = plan.execution().preparations;
  const std::vector<planning::Slot>& slots = plan.execution().slots.slots;
  for (const codegen::Preparation& preparation : preparations) {
    std::vector<uint64_t> ingredients;
    for (const int source : preparation.sources()) {
      const planning::Slot& slot = slots[source];
      ingredients.push_back(
          slot.input < 0 ? recipes_[slot.prepared]->stamp
                         : stamps_.emplace_back(slot.input, stamp_of(*inputs[slot.input])).second);
    }
    for (const int scalar : preparation.scalars) ingredients.push_back(parameters[scalar]);
    recipes_.push_back(Recipes::shared().find(preparation.stage, std::move(ingredients)));
  }

  // Walks back from the arrays that kernels read, to find what is missing and how long it is
  // needed.
  std::vector<size_t> last_use(preparations.size());
  std::vector<bool> is_needed(preparations.size());
  buffers_.resize(preparations.size());
  for (size_t number = preparations.size(); number-- > 0;) {
    if (slots[preparations[number].result].is_read) is_needed[number] = true;
    if (!is_needed[number]) continue;
    const auto lock = process::lock(process::Lock::Plans);
    buffers_[number] = recipes_[number]->result.lock();
    if (buffers_[number] != nullptr) continue;
    for (const int source : preparations[number].sources()) {
      const int earlier = slots[source].prepared;
      if (earlier < 0) continue;
      is_needed[earlier] = true;
      last_use[earlier] = std::max(last_use[earlier], number);
    }
  }
  Batch batch(device);
  for (size_t number = 0; number < preparations.size(); ++number) {
    if (!is_needed[number] || buffers_[number] != nullptr) continue;
    const codegen::Preparation& preparation = preparations[number];
    std::vector<BufferPointer> arrays;
    for (const int source : preparation.sources()) {
      const planning::Slot& slot = slots[source];
      arrays.push_back(slot.input >= 0 ? inputs[slot.input] : buffers_[slot.prepared]);
      if (slot.input < 0 && !slot.is_read && last_use[slot.prepared] == number) {
        buffers_[slot.prepared] = nullptr;
      }
    }
    buffers_[number] = batch.add(preparation, std::move(arrays));
    if (batch.is_full()) batch.run(parameters);
  }
  batch.run(parameters);
  const auto lock = process::lock(process::Lock::Plans);
  for (size_t number = 0; number < preparations.size(); ++number) {
    if (buffers_[number] != nullptr) recipes_[number]->result = buffers_[number];
  }
}

bool PreparedArrays::is_current(std::span<const BufferPointer> inputs) const {
  return std::ranges::all_of(
      stamps_, [&](const auto& read) { return stamp_of(*inputs[read.first]) == read.second; });
}

}  // namespace quorem::runtime
