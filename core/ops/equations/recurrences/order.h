#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/ops/equations/recurrences/pieces.h"

// The order in which a recurrence is evaluated: a linear schedule, as in Lamport's hyperplane
// method. All the elements of one step are computed together.

namespace quorem::equations {

/// An Access in a piece to one of the tensors that are being defined.
struct Read {
  int piece = 0;
  const Syntax* access = nullptr;
  /// Over the piece's coordinates and those of the enclosing reductions. It is valid where it is
  /// used.
  symbolic::Position element;
  std::vector<Index> coordinates;
};

/// The step at which each element of one tensor is written. Some weight is 1 or -1.
struct Timing {
  std::vector<int> weights;
  int offset = 0;

  Index step_of(std::span<const Index> element) const;
};

struct Order {
  /// For each tensor.
  std::vector<Timing> timings;
  /// The recursive pieces, in the order that they run within a step.
  std::vector<int> pieces;
  /// For each read, how many steps back it looks. Nothing if it reads no recursive piece.
  std::vector<std::optional<Index>> distances;
};

/// Throws ShapeError, with an element that is read too early, if no order is found. The pieces that
/// are not recursive count as written before the first step.
Order find_order(const Pieces& all, std::span<const Read> reads);

}  // namespace quorem::equations
