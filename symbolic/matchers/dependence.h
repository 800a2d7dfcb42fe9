#pragma once

#include <span>
#include <utility>
#include <vector>

#include "quorem/symbolic/index.h"

namespace quorem::symbolic {

/// The quotients in `indices` that, at a sample of points, equal an integer combination of earlier
/// atoms, each with that combination: `(x + 8) // 16` is `x // 8 - x // 16`. These are guesses.
Substitution guess_dependent_quotients(std::span<const Index> indices);

}  // namespace quorem::symbolic
