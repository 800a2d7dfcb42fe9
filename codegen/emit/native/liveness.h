#pragma once

#include <array>
#include <climits>
#include <span>
#include <vector>

#include "codegen/emit/native/function.h"

namespace quorem::codegen::native {

/// Live intervals and next uses. A *position* is a place in the function's list.
class Liveness {
 public:
  static constexpr int kNever = INT_MAX;

  /// The positions of a construct's markers. `middle` is that of a branch's Else.
  struct Extent {
    int begin = 0;
    int middle = 0;
    int end = 0;
  };

  /// What a loop asks of the registers.
  struct Demand {
    /// For each bank, the most values of the loop's own that are live at once.
    std::array<int, kBanks> pressure{};
    /// The values from outside that it reads and that could use a register, the most used first.
    std::vector<Id> invariants;
    bool is_innermost = true;
  };

  explicit Liveness(const Function& function);

  const Extent& extent(const Node& marker) const { return extents_[marker.immediate]; }
  /// -1 for a constant.
  int definition(Id value) const { return definitions_[value]; }
  /// In order. A value from outside a loop that reads it is also used at that loop's end.
  std::span<const int> uses(Id value) const {
    return std::span(uses_).subspan(starts_[value], starts_[value + 1] - starts_[value]);
  }
  int last_use(Id value) const {
    return uses(value).empty() ? definition(value) : uses(value).back();
  }
  Demand demand(const Extent& loop);

 private:
  const Function& function_;
  std::vector<Extent> extents_;
  std::vector<int> definitions_;
  /// The uses of all values, in compressed sparse rows.
  std::vector<int> starts_;
  std::vector<int> uses_;
  /// All zero between calls of `demand`.
  std::vector<float> weights_;
};

}  // namespace quorem::codegen::native
