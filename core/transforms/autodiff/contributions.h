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
  /// Settled: it has only a value.
  Cotangent cotangent;

  int64_t stop() const { return start + cotangent.value.shape(axis).offset(); }
};

/// Accumulates the cotangents that the users of one node pass back. Slices are concatenated, not
/// padded and added, so the gradient of a split costs the tensor's size, however many parts it has.
class Contributions {
 public:
  void add(const Cotangent& cotangent);
  void add(Slice slice) { slices_.push_back(std::move(slice)); }

  /// The slices, if every contribution is one. Otherwise empty.
  std::span<const Slice> only_slices() const;
  /// There is at least one contribution, and `shape` is the node's.
  Cotangent sum(const Shape& shape) &&;

 private:
  std::optional<Cotangent> whole_;
  std::vector<Slice> slices_;
};

}  // namespace quorem::gradients
