#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/transforms/autodiff/cotangent.h"

namespace quorem::gradients {

/// The cotangent of a run of elements along one axis of a node.
struct Slice {
  int axis = 0;
  int64_t start = 0;
  /// In one part.
  Cotangent cotangent;

  int64_t stop() const { return start + cotangent.value.shape(axis).offset(); }
};

/// What the users of one node have passed back to it. Slices are laid side by side and not padded
/// and added, so taking a tensor apart costs its size, whatever the number of parts.
class Contributions {
 public:
  void add(const Cotangent& cotangent);
  void add(Slice slice) { slices_.push_back(std::move(slice)); }

  /// Empty unless there is nothing else.
  std::span<const Slice> only_slices() const;
  /// There is at least one contribution, and `shape` is the node's.
  Cotangent sum(const Shape& shape) &&;

 private:
  std::optional<Cotangent> whole_;
  std::vector<Slice> slices_;
};

}  // namespace quorem::gradients
