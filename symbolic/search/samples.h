#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "quorem/symbolic/predicate.h"

namespace quorem::symbolic {

/// Values at a few fixed points where some facts hold. They suggest guesses, and rule out most
/// wrong ones before a proof is tried. Nothing rests on them, so their arithmetic simply wraps.
class Samples {
 public:
  static constexpr size_t kCount = 64;
  using Column = std::array<int64_t, kCount>;

  /// Over the variables of `indices` and `facts`.
  Samples(std::span<const Index> indices, const Predicate& facts);

  /// Whether no point was found, in which case any guess passes.
  bool is_empty() const { return is_empty_; }
  Column values(const Index& index);
  /// The one value that `index` has at all the points, if it has one.
  std::optional<int64_t> constant(const Index& index);
  bool may_be_equal(const Index& left, const Index& right);
  /// For two conditions.
  bool may_be_equivalent(const Index& left, const Index& right);

 private:
  const Column& atom_values(const Index& atom);
  void draw(const Index& variable, Interval range);
  uint64_t random();

  absl::flat_hash_map<Index, Column, std::hash<Index>> columns_;
  uint64_t state_ = 1;
  bool is_empty_ = true;
};

}  // namespace quorem::symbolic
