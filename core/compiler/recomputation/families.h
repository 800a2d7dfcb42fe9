#pragma once

#include <map>
#include <vector>

#include "codegen/ir/stage/stage.h"

namespace quorem::recomputation {

/// Matrices that are much larger than what they are computed from, and that only reductions read:
/// shallow contractions, and what follows from them element by element.
struct Family {
  /// By array.
  std::map<int, codegen::Definition> matrices;
  /// The reductions.
  std::vector<codegen::Definition> readers;
};

/// The loop that stands for a side of a contraction. Its other loops count as a batch.
codegen::Index longest(const std::vector<codegen::Index>& loops);

/// Whether a contraction costs less to compute again than to store, or would take too much memory.
bool is_worth_recomputing(const codegen::Definition& definition);

/// The families of such contractions.
std::vector<Family> find_families(const codegen::Pipeline& pipeline, const std::vector<bool>& kept);

}  // namespace quorem::recomputation
