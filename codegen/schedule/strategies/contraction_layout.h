#pragma once

#include <optional>
#include <vector>

#include "codegen/schedule/strategies/packing.h"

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
  /// The same of the other factor, whose blocks of rows are then packed as panels are.
  bool rows_are_strided = false;
  std::vector<Overlap> panel_overlaps;
  std::vector<Overlap> row_overlaps;
  /// Results pass through scratch, to be transposed or to go through a long epilogue.
  bool detours = false;
  /// What each tile pays for one vector of either factor.
  double panel_cost = kRereadCost;
  double row_cost = kRereadCost;
  double cost = 0;
};

/// The cheapest, or nothing if `definition` is no contraction or does better as rows.
std::optional<ContractionLayout> choose_layout(const Definition& definition, const Domain& domain,
                                               const Target& target);

/// Whether `factor` is a load that needs no mask and no division.
bool is_plain(Expression factor);

}  // namespace quorem::codegen
