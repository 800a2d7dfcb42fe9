#pragma once

#include <optional>
#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/cpu/gemm/packing.h"

// The GEMM cost model: chooses the vectorised loop, the microkernel's shape and what to pack.

namespace quorem::codegen {

/// The cost of rereading one vector of a factor from an outer cache, in multiply-adds.
constexpr double kRereadCost = 1.5;

/// Which factor of a contraction is the panel, and along which loop.
struct ContractionLayout {
  int panel = 0;
  Index columns;
  /// The broadcast factor's own loops. The last is unrolled.
  std::vector<Index> rows;
  int lanes = 1;
  int vectors = 1;
  int unroll = 1;
  /// If the panel is prepacked, the elements that one has; and its own loops outside the columns.
  int64_t prepacked = 0;
  std::vector<Index> outer_columns;
  bool packs_panel = false;
  bool packs_rows = false;
  /// The panel's columns are contiguous, but its terms are far apart.
  bool panel_is_strided = false;
  /// The panel is also too large for the cache, and meets so few rows that packing would take as
  /// long as multiplying. So it is read straight from memory, a few terms at a time.
  bool streams_panel = false;
  /// The other factor is strided, and its blocks of rows are packed as panels are.
  bool rows_are_strided = false;
  std::vector<Overlap> panel_overlaps;
  std::vector<Overlap> row_overlaps;
  /// Results pass through scratch, to be transposed or to go through a long epilogue.
  bool stages_epilogue = false;
  /// What each tile pays for one vector of either factor.
  double panel_cost = kRereadCost;
  double row_cost = kRereadCost;
  double cost = 0;
};

/// The cheapest layout, or nothing if no loop can be the columns.
std::optional<ContractionLayout> choose_layout(const Definition& definition, const Factors& factors,
                                               const IterationDomain& domain, const Target& target);

/// Whether the epilogue is too long to unroll for each accumulator.
bool has_long_epilogue(const Definition& definition);

/// The dtype in which the sums of so many chunks can be added without losing accuracy.
DType dtype_of_totals(const Definition& definition, double chunks, const Target& target);

}  // namespace quorem::codegen
