#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/tensor/roles/roles.h"
#include "quorem/symbolic/movement.h"

/// Questions about indices over coordinates, which are variables that start at zero.
namespace quorem::equations {

using symbolic::Index;
using symbolic::Predicate;

Index make_coordinate(const std::string& name, const Size& extent);
inline Size extent_of(const Index& coordinate) { return coordinate.upper() + 1; }
/// `t'` stands for the role `t`, and a name that starts with `_` for none.
std::string role_of(const std::string& coordinate);

/// `offset + Σ stride * coordinate`, where the offset and the strides are sizes.
struct Affine {
  struct Digit {
    Index coordinate;
    /// Positive.
    Size stride;
    bool is_reversed = false;
  };

  Size offset;
  std::vector<Digit> digits;

  static std::optional<Affine> of(const Index& index, std::span<const Index> coordinates);

  Size lowest() const;
  Size highest() const;
  /// If the digits are a mixed-radix number, which takes each value from `lowest` to `highest`
  /// once, sorts them most significant first and returns true.
  bool order_as_packing();
};

/// The roles that an index gives an axis of `size` elements: it is a coordinate, or packs some.
std::optional<roles::Axis> claim_of(const Index& index, std::span<const Index> coordinates,
                                    const Size& size);

/// Whether the axis is one role, and every coordinate of the index has another.
bool misses_role(const Index& index, std::span<const Index> coordinates, const roles::Axis& axis);

/// The outcome of a search for a point at which an index is negative.
struct Search {
  bool is_decided = false;
  /// The point, if there is one: a value for each variable and each Dim.
  std::optional<symbolic::Substitution> counterexample;

  bool holds() const { return is_decided && !counterexample; }
};

/// Both search where `facts` hold. A counterexample has a value for each of `coordinates`.
Search search_by_enumeration(const Index& index, const Predicate& facts,
                             std::span<const Index> coordinates);
Search search_by_prover(const Index& index, const Predicate& facts,
                        std::span<const Index> coordinates, double seconds);
/// Tries interval bounds, and then enumeration.
Search search(const Index& index, const Predicate& facts, std::span<const Index> coordinates);

/// The condition that each of `indices` is inside its axis.
Predicate inside(std::span<const Index> indices, const Shape& shape);

}  // namespace quorem::equations
