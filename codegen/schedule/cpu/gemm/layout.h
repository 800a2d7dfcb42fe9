#pragma once

#include <optional>
#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/cpu/gemm/packing.h"

namespace quorem::codegen {

/// What it costs to read a vector's worth of a factor once more, from a far cache, in
/// multiply-adds.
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
  bool packs_panel = false;
  bool packs_rows = false;
  /// The panel is stored with its columns together and its terms far apart.
  bool panel_is_strided = false;
  /// It is also too large for the cache, and meets so few rows that packing it would take as long
  /// as using it. So it is used as it arrives, a few terms at a time.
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

/// The cheapest, or nothing if no loop can be the columns.
std::optional<ContractionLayout> choose_layout(const Definition& definition, const Factors& factors,
                                               const IterationDomain& domain, const Target& target);

/// Whether the epilogue is too long to write out for each accumulator.
bool has_long_epilogue(const Definition& definition);

/// In which the sums of so many chunks can be added up without a loss of accuracy.
DType dtype_of_totals(const Definition& definition, double chunks, const Target& target);

}  // namespace quorem::codegen
