#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/ir/target.h"
#include "codegen/passes/layout/hoister.h"

// Prepacking: a GEMM's weights are stored once in the *panels* that its microkernel reads. A panel
// holds a register tile's width of columns for one term after another.

namespace quorem::codegen {

/// The columns in one panel.
int64_t panel_width(DType dtype, const Target& target);

/// Stores `factor` in panels along `columns`, and returns the load that replaces it. The terms come
/// in the order given, and its other loops outside the panels.
Expression pack_in_panels(Hoister& hoister, Expression factor, const Index& columns,
                          const std::vector<Index>& terms, const Target& target);

/// The factor of a contraction that is stored in several panels, and the loop that runs along them.
struct Prepacked {
  int side = 0;
  Index columns;
  /// The elements in one panel.
  int64_t panel_size = 0;
};

/// A load says by its address alone that it reads panels, so it is right under any schedule.
std::optional<Prepacked> find_prepacked(const Definition& definition, const Target& target);

}  // namespace quorem::codegen
