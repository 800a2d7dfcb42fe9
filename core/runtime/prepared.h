#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/runtime/compiled_plan.h"

namespace quorem::runtime {

/// The arrays that a plan derives from its frozen inputs, such as packed weights, as computed from
/// one set of buffers. Plans that derive an array in the same way from the same contents share it,
/// for as long as one of these holds it.
class PreparedArrays {
 public:
  /// Computes the arrays that nobody holds.
  PreparedArrays(const planning::CompiledPlan& plan, backends::Device& device,
                 std::span<const backends::BufferPointer> inputs,
                 std::span<const uint64_t> parameters);

  bool is_of(const planning::CompiledPlan& plan) const { return plan_.get() == &plan; }
  /// Whether the inputs still hold what the arrays came from.
  bool is_current(std::span<const backends::BufferPointer> inputs) const;
  /// For each preparation of the plan. Null for one that only leads to others.
  std::span<const backends::BufferPointer> buffers() const { return buffers_; }

  /// How an array is derived, and from what.
  struct Recipe;

 private:
  std::shared_ptr<const planning::CompiledPlan> plan_;
  /// The number of each input that was read, and the stamp of its contents.
  std::vector<std::pair<int, uint64_t>> stamps_;
  std::vector<std::shared_ptr<Recipe>> recipes_;
  std::vector<backends::BufferPointer> buffers_;
};

}  // namespace quorem::runtime
