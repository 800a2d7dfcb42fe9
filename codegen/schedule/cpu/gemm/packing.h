#pragma once

#include <vector>

#include "codegen/passes/layout/overlaps.h"
#include "codegen/schedule/common/workspace.h"

// GEMM packing: copies a factor into scratch, in the order in which the microkernel reads it.

namespace quorem::codegen {

/// The cost of moving one vector, in multiply-adds: by a copy, by a transpose, and by a gather.
constexpr double kCopyCost = 3;
constexpr double kTransposeCost = 10;
constexpr double kGatherCost = 40;

/// The packed size when each overlap is stored once, as a fraction of the im2col size.
double packed_share(const std::vector<Overlap>& overlaps, const IterationDomain& domain);

struct Packing {
  /// The factor's loops, in the order of scratch. An overlap takes the place of its output.
  std::vector<Index> order;
  /// Its other loops, which have one iteration in the domain.
  std::vector<Index> fixed;
  std::vector<Overlap> overlaps;
  /// The width of the vectors that will load it, to which rows are padded.
  int lanes = 1;
  /// If not zero, the last loop is cut into panels this wide, which are stored one after another.
  int64_t panel_width = 0;
  /// If not zero, all the panels are filled together, this many rows at a time.
  int64_t streams = 0;
};

/// Whether `factor` is a load that needs no mask and no division.
bool is_plain(Expression factor);

/// Emits a loop that evaluates `factor` into scratch, and returns the load that replaces it.
Expression pack(Workspace& workspace, Expression factor, const Packing& packing,
                const IterationDomain& domain);

/// The cost of evaluating one vector of `factor` along `loop`, in multiply-adds.
double packing_cost(Expression factor, const Index& loop);

/// Packs one factor of a contraction, and returns the definition that reads it from scratch. It
/// fills in `packing.fixed`.
Definition pack_factor(Workspace& workspace, Definition definition, int side, Packing packing,
                       const IterationDomain& domain);

}  // namespace quorem::codegen
