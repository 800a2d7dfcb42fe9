#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "quorem/symbolic/index.h"
#include "symbolic/expression/integers.h"

namespace quorem::symbolic {

using Kind = Index::Kind;

/// A set of kinds.
template <typename... Kinds>
constexpr uint16_t kinds_of(Kinds... kinds) {
  return static_cast<uint16_t>(((1U << static_cast<unsigned>(kinds)) | ...));
}

inline constexpr uint16_t kExtrema = kinds_of(Kind::Minimum, Kind::Maximum);
inline constexpr uint16_t kQuotients = kinds_of(Kind::Quotient, Kind::SignedQuotient);
/// The atoms whose value is one of their first two operands.
inline constexpr uint16_t kChoices = kExtrema | kinds_of(Kind::Select);
/// The atoms that are defined by cases.
inline constexpr uint16_t kPiecewise = kChoices | kinds_of(Kind::SignedQuotient);

/// A term that borrows its atom. Working on these costs no reference counting and no interning.
struct Addend {
  int64_t coefficient;
  const detail::IndexNode* atom;
};

using Addends = absl::InlinedVector<Addend, 12>;

namespace detail {

/// An interned atom, or a sum of atoms without its constant.
struct IndexNode : Counted {
  Kind kind = Kind::Sum;
  /// Whether every atom is a variable that has constant bounds and more than one value.
  bool affine = false;
  /// Of the atoms within, itself included, but not of those in variables' bounds.
  uint16_t kinds = 0;
  /// A variable lies deeper than everything in its bounds.
  int depth = 0;
  size_t hash = 0;
  /// The leading part of the structural order.
  uint64_t rank = 0;
  /// A Bloom filter of the variables within, bounds included. Nodes that share no bit are
  /// independent.
  uint64_t support = 0;
  int64_t size = 1;
  /// The range by interval arithmetic alone.
  Interval range;

  /// The largest magnitude of any partial sum within, also by interval arithmetic.
  int64_t reach = 0;

  absl::InlinedVector<Term, 4> terms;
  /// Only a select has a third; that of any other atom is zero.
  std::array<Index, 3> operands;
  std::string name;

  // Memoised results for an atom under no facts. Threads may race to write the same values.
  mutable std::atomic<bool> normal = false;
  mutable std::atomic<bool> bounded = false;
  mutable std::atomic<int64_t> lower = 0;
  mutable std::atomic<int64_t> upper = 0;

  std::pair<const Index&, const Index&> pair() const { return {operands[0], operands[1]}; }

  static const IndexNode* of(const Index& index) {
    return static_cast<const IndexNode*>(index.node_.node_);
  }
  /// `addends` are sorted, distinct and not zero.
  static Index sum(std::span<const Addend> addends, int64_t offset);
  static Index atom(Kind kind, const Index& first, const Index& second, const Index& third = {},
                    std::string_view name = {});
  /// This node plus a constant.
  Index share(int64_t offset = 0) const {
    references.fetch_add(1, std::memory_order_relaxed);
    return adopt(offset);
  }
  /// Takes over a reference that is already counted.
  Index adopt(int64_t offset) const {
    Index index(offset);
    index.node_.node_ = this;
    return index;
  }
  /// Empties `index` and hands its reference to the caller.
  static const IndexNode* release(Index& index) {
    return static_cast<const IndexNode*>(std::exchange(index.node_.node_, nullptr));
  }
};

}  // namespace detail

using detail::IndexNode;

std::strong_ordering compare_structure(const IndexNode* left, const IndexNode* right);

inline bool precedes(const IndexNode* left, const IndexNode* right) {
  if (left->rank != right->rank) return left->rank < right->rank;
  return left != right && compare_structure(left, right) < 0;
}

inline uint64_t support(const Index& index) {
  return index.is_constant() ? 0 : IndexNode::of(index)->support;
}

/// Whether `index` is one bare atom of one of these kinds.
inline bool is_one_of(const Index& index, uint16_t kinds) {
  return (kinds_of(index.kind()) & kinds) != 0;
}

/// Whether an atom of one of these kinds occurs anywhere in `index`.
inline bool contains(const Index& index, uint16_t kinds) {
  return !index.is_constant() && (IndexNode::of(index)->kinds & kinds) != 0;
}

inline bool is_affine(const Index& index) {
  return index.is_constant() || IndexNode::of(index)->affine;
}

/// The range by interval arithmetic alone, which is exact for an affine index.
inline Interval plain_range(const Index& index) {
  if (index.is_constant()) return point(index.offset());
  return add_ranges(point(index.offset()), 1, IndexNode::of(index)->range);
}

inline int64_t plain_reach(const Index& index) {
  return add_upper(magnitude(index.offset()), 1,
                   index.is_constant() ? 0 : IndexNode::of(index)->reach);
}

/// The range of an atom that is no variable, given those of its first two operands.
Interval operation_range(Kind kind, Interval first, Interval second);

/// The constant divisor of a quotient, or zero for any other atom.
inline int64_t constant_divisor(const IndexNode* atom) {
  const bool constant = atom->kind == Kind::Quotient && atom->operands[1].is_constant();
  return constant ? atom->operands[1].offset() : 0;
}

/// The operation of an atom of this kind, on other operands, normalised.
Index combine(Kind kind, const Index& first, const Index& second, const Index& third = {});

/// How many nodes are alive in the process.
size_t interned_count();

}  // namespace quorem::symbolic
