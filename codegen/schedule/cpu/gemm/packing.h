#pragma once

#include <vector>

#include "codegen/schedule/common/workspace.h"

namespace quorem::codegen {

/// What moving one vector costs, in multiply-adds: straight, through a transposition, by elements.
constexpr double kCopyCost = 3;
constexpr double kTransposeCost = 10;
constexpr double kGatherCost = 40;

/// An output loop and a loop of the reduction that a factor uses only as
/// `step*output + dilation*term`, as a convolution's input does.
struct Overlap {
  Index output;
  Index term;
  int64_t step = 1;
  int64_t dilation = 1;
};

/// Only those whose windows leave no gaps, so that packing reads no element that the factor does
/// not.
std::vector<Overlap> overlaps_of(Expression factor, const std::vector<Index>& outputs,
                                 const std::vector<Index>& terms);

/// The share of its values that is left to pack when each overlap is stored once.
double packed_share(const std::vector<Overlap>& overlaps, const IterationDomain& domain);

struct Packing {
  /// The factor's loops, in the order of scratch. An overlap takes the place of its output.
  std::vector<Index> order;
  /// Its other loops, which have one iteration in the domain.
  std::vector<Index> fixed;
  std::vector<Overlap> overlaps;
  /// How it will be loaded.
  int lanes = 1;
  /// If not zero, the last loop is cut into panels this wide, which are stored one after another.
  int64_t panel_width = 0;
  /// If not zero, all the panels are filled together, this many rows at a time.
  int64_t streams = 0;
};

/// Whether `factor` is a load that needs no mask and no division.
bool is_plain(Expression factor);

/// Writes a map that evaluates `factor` into scratch, and returns the load that stands for it.
Expression pack(Workspace& workspace, Expression factor, const Packing& packing,
                const IterationDomain& domain);

/// The cost of evaluating one vector of `factor` along `loop`, in multiply-adds.
double packing_cost(Expression factor, const Index& loop);

/// Packs one factor of a contraction, and returns the definition that reads it from scratch. It
/// finds the fixed loops itself.
Definition pack_factor(Workspace& workspace, Definition definition, int side, Packing packing,
                       const IterationDomain& domain);

}  // namespace quorem::codegen
