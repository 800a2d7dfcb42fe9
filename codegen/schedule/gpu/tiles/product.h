#pragma once

#include <array>

#include "codegen/schedule/gpu/tiles/tile.h"

// A register tile's sums of products. A workgroup packs a *slab* of each factor, a few terms deep,
// into shared memory, so transposes, padding and windows need no special cases. Accesses must be
// flat.

namespace quorem::codegen::gpu {

/// Whether a sum is of so many floats that its rounding error needs a second set of accumulators.
bool sums_in_two_levels(Expression sum, const Target& target);

struct TileProduct {
  /// Turns to cooperative matrices if both factors are widened halves, the device has matrices of
  /// them, and they divide the tile. Their products are exact in float32, as the others' are.
  void consider_matrices(ExpressionPool& pool, const Gpu& gpu);
  bool uses_matrices() const { return matrices.rows > 0; }
  int least_depth() const;
  void reserve(SharedArrays& arrays) const;
  /// At least the loop conditions that an invocation tests for so many terms.
  double loop_steps(double terms) const;

  Expression sum = nullptr;
  /// The factor that uses the rows' loops, and the one that uses the columns'.
  std::array<Expression, 2> factors{};
  TileSides sides;
  /// The terms in a slab.
  int depth = 1;
  /// If not zero, the left factor is not packed. The caller stores so many of its terms instead.
  int resident_terms = 0;
  MatrixShape matrices = {};
};

/// Every invocation of the workgroup must reach the code that this writes.
class ProductWriter {
 public:
  /// The product's sides must be placed. `batch` has the values of all other loops.
  ProductWriter(Workgroup& group, EmitContext& batch, SharedArrays& arrays,
                const TileProduct& product);

  /// The invocation's sums of all the terms.
  Values add_all();
  /// Its sums of the resident terms. `left` is its block of the left factor, in a
  /// tile of the same rows whose columns are those `terms`. That must be zero where there is no
  /// term.
  Values add_resident(const TileSide& terms, const Values& left);

 private:
  Predicate at_batch(const Predicate& predicate) const { return batch_.at(predicate, 0); }
  Values zeros() const;

  Values add_slabs(const Index& first, const Index& count, const Values& sums);
  Values add_slab(const Index& first, const Values& sums);
  /// Where an element of one side's slab is in shared memory.
  Index address(size_t side, const Index& term, const Index& element) const;
  void pack(size_t side, const Index& first_term);
  Values multiply(const Index& first_term, const Values& initial, const Predicate& mask);

  Values multiply_matrices(Values sums);
  /// Passes the subgroups' matrices through shared memory, to give each invocation its block.
  Values distribute(const Values& matrices);
  /// Where in the tile the subgroup's matrix of that number along a side starts.
  Index matrix_start(size_t side, int number) const;
  int matrix_count(size_t side) const;

  Workgroup& group_;
  Builder& builder_;
  ExpressionPool& pool_;
  EmitContext& batch_;
  SharedArrays& arrays_;
  const TileProduct& product_;
  const TileSides& sides_;
  Expression sum_;
  /// For each side: its slab's memory, and whether its factor is contiguous along the terms.
  std::array<int, 2> slabs_{};
  std::array<bool, 2> is_along_terms_{};
  /// The conditions of the sum that differ within a tile.
  Predicate varying_;
  /// The first of the left factor's resident terms.
  Index resident_first_;
  /// For matrices, the subgroups along each side.
  std::array<int, 2> subgroups_{};
};

}  // namespace quorem::codegen::gpu
