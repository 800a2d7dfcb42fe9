#pragma once

#include <optional>
#include <vector>

#include "core/compiler/recomputation/families.h"

namespace quorem::recomputation {

/// One set of loops over a family's matrices, in terms of which all its readers can be written,
/// however each had split or merged the axes.
struct LoopSpace {
  std::vector<codegen::Index> batch;
  /// The loops of that contraction's two sides.
  codegen::Index rows;
  codegen::Index columns;
  /// The family's readers, over these loops and their own. Each reduces the rows or the columns.
  std::vector<codegen::Definition> readers;
};

/// Nothing unless each reader goes through every element of one contraction, the same for all.
std::optional<LoopSpace> align_readers(codegen::Pipeline& pipeline, const Family& family);

}  // namespace quorem::recomputation
