#pragma once

#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "quorem/symbolic/index.h"
#include "quorem/symbolic/predicate.h"

namespace quorem::symbolic {

using Shape = std::vector<Index>;

struct Reshape {
  Shape shape;
  bool operator==(const Reshape&) const = default;
};

/// Output axis `k` is input axis `axes[k]`.
struct Permute {
  std::vector<int> axes;
  bool operator==(const Permute&) const = default;
};

/// A start and a stop for each axis.
struct Shrink {
  std::vector<std::pair<Index, Index>> ranges;
  bool operator==(const Shrink&) const = default;
};

/// The elements added before and after each axis.
struct Pad {
  std::vector<std::pair<Index, Index>> widths;
  bool operator==(const Pad&) const = default;
};

/// Repeats axes of size 1. The rank stays.
struct Expand {
  Shape shape;
  bool operator==(const Expand&) const = default;
};

struct Flip {
  std::vector<int> axes;
  bool operator==(const Flip&) const = default;
};

/// Turns `axis` into every window that fits, and appends an axis of `size` elements within a
/// window: element `k` of window `i` reads `step*i + dilation*k`. Windows of size 1 are a strided
/// slice.
struct Window {
  int axis = 0;
  Index size = 1;
  int64_t step = 1;
  int64_t dilation = 1;
  bool operator==(const Window&) const = default;
};

/// An element of a tensor. The coordinates mean something only where `valid` holds.
struct Position {
  std::vector<Index> coordinates;
  Predicate valid;
  bool operator==(const Position&) const = default;
};

/// Any map at all, for the equations that no other movements make: a diagonal, or a div that splits
/// no axis evenly. The input has an axis.
struct Reindex {
  /// A variable for each axis of the output, from zero to its last element.
  std::vector<Index> coordinates;
  /// The element that they read, which is inside the input wherever it is valid.
  Position source;
  bool operator==(const Reindex&) const = default;
};

/// Axes are counted from zero; front ends resolve negative ones.
using Movement = std::variant<Reshape, Permute, Shrink, Pad, Expand, Flip, Window, Reindex>;

/// Whether some elements of the output may read no element of the input.
bool pads(const Movement& movement);

/// Throws ShapeError, naming both shapes, if `movement` cannot apply to `input`.
Shape moved_shape(const Movement& movement, const Shape& input);

/// The element of the input that the output's element `output` reads, not yet simplified. The
/// output must have elements, and so must the input.
Position pull_back(const Movement& movement, const Shape& input, const Position& output);

/// Simplifies the validity, and then the coordinates given that they are valid.
Position simplify(const Position& position);

Index element_count(std::span<const Index> shape);
/// The row-major address of an element, not yet simplified. It means something only inside the
/// shape.
Index flatten(std::span<const Index> coordinates, std::span<const Index> shape);
std::vector<Index> unflatten(const Index& address, std::span<const Index> shape);

/// As a Python tuple: `(2, n)`.
std::string to_string(const Shape& shape);
/// As a call: `permute(1, 0)`.
std::string to_string(const Movement& movement);

}  // namespace quorem::symbolic
