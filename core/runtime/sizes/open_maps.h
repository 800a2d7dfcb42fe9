#pragma once

#include "quorem/symbolic/movement.h"

// The map of a Reindex holds sizes too, as the `n - 1` in a window's gradient does.

namespace quorem::runtime {

/// Replaces each constant term in the map by a variable, and appends its value to the coordinates.
/// Those lose their bounds. The result no longer depends on those terms, apart from that list.
void open_map(symbolic::Reindex& reindex);

/// The inverse, for an output of `shape` and whatever expressions the list now holds.
void close_map(symbolic::Reindex& reindex, const symbolic::Shape& shape);

}  // namespace quorem::runtime
