#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "symbolic/expression/linear.h"

namespace quorem::symbolic {

/// Range analysis over a domain: the points where some facts hold and every variable is within its
/// bounds. Answers are memoised. An empty domain may give any answer.
class BoundsContext {
 public:
  BoundsContext() = default;
  /// Each fact is an expression that is not negative.
  explicit BoundsContext(std::span<const Index> facts);

  Interval range(const Index& index);
  /// Weaker than `range` only for an atom that facts relate to others.
  Interval atom_range(const IndexNode* atom);
  bool never_negative(const Index& index);
  /// Much slower than bounds, but exact where the index's periods are short enough to enumerate.
  bool never_negative_by_enumeration(const Index& index) const;

  /// The part of this domain where one more fact holds.
  BoundsContext narrowed(const Index& fact) const;

  /// True only if the facts contradict each other.
  bool is_empty() const { return empty_; }
  /// Whether facts can say anything of `index`.
  bool constrains(const Index& index) const { return (support(index) & support_) != 0; }
  std::span<const Index> given_facts() const { return std::span(facts_).first(given_count_); }
  /// The facts that relate several atoms. The others are part of `atom_range`.
  std::span<const Index> relations() const { return relations_; }

 private:
  struct Known {
    Index owner;
    Interval range;
  };

  void add_fact(const Index& fact);
  void tighten(const Index& fact);
  Interval stated_range(const IndexNode* atom) const;
  Interval derive_atom_range(const IndexNode* atom);
  /// The range of `index` less its constant, ignoring the relations whose bits are set in
  /// `unusable`.
  Interval derive_range(const Index& index, uint64_t unusable = 0);

  /// The facts that were given, then those derived from them.
  std::vector<Index> facts_;
  size_t given_count_ = 0;
  std::vector<Index> relations_;
  uint64_t support_ = 0;
  bool empty_ = false;
  /// What the facts say of the atoms that they name.
  absl::InlinedVector<std::pair<const IndexNode*, Interval>, 8> stated_;
  absl::flat_hash_map<const IndexNode*, Known> atom_ranges_;
  absl::flat_hash_map<const IndexNode*, Known> sum_ranges_;
};

}  // namespace quorem::symbolic
