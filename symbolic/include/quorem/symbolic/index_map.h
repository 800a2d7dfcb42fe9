#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "quorem/symbolic/movement.h"

namespace quorem::symbolic {

/// Which element of a contiguous source each element of a view reads.
class IndexMap {
 public:
  /// The view that `movements`, in order, make of `source`. Throws ShapeError if one cannot apply.
  IndexMap(const Shape& source, std::vector<Movement> movements);

  const Shape& source_shape() const { return shapes_.front(); }
  const Shape& shape() const { return shapes_.back(); }
  std::span<const Movement> movements() const { return movements_; }

  /// The variables `i0`, `i1`, ..., one for each axis of the view.
  std::span<const Index> coordinates() const { return coordinates_; }
  /// The element of the source, with an index for each of its axes: `i0 // 2`, `i0 % 2`. They mean
  /// something only where `valid` holds.
  std::vector<Index> source_coordinates() const;
  /// The row-major address in the source. It means something only where `valid` holds.
  const Index& index() const { return index_; }
  /// The address as the movements give it, before any rule.
  Index unsimplified_index() const;
  /// False in padding.
  const Predicate& valid() const { return valid_; }

  /// The source's coordinates for one element of the view, or nothing in padding. `sizes` gives
  /// each symbolic size a value. Throws IndexError if the view has no such element.
  std::optional<std::vector<int64_t>> at(std::span<const int64_t> element,
                                         const Substitution& sizes = {}) const;

 private:
  std::vector<Movement> movements_;
  /// Before each movement, and after the last.
  std::vector<Shape> shapes_;
  std::vector<Index> coordinates_;
  std::vector<Index> source_coordinates_;
  Index index_;
  Predicate valid_;
};

}  // namespace quorem::symbolic
