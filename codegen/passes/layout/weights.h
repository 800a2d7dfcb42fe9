#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "codegen/ir/target.h"
#include "codegen/passes/layout/hoister.h"

// Stores the two factors of a contraction as its microkernel reads them: the weights in panels, and
// the other in dense rows.

namespace quorem::codegen {

/// The factor of a contraction that holds its weights.
struct Weights {
  int side = 0;
  Expression factor = nullptr;
  Expression other = nullptr;
  /// The loops that only the weights use, and those that only the other factor does.
  std::vector<Index> own;
  std::vector<Index> rows;

  const Index& longest() const {
    return *std::ranges::max_element(own, {},
                                     [](const Index& loop) { return largest(extent(loop)); });
  }
};

Weights weights_at(const Factors& factors, int side);

/// Whether a contraction has loops along which neither factor is reused.
bool is_batched(const Definition& definition);

inline double value_count(Expression expression) { return iterations(expression->free); }

bool fills_a_vector(const Index& loop, DType dtype, const Target& target);

/// Whether `weights` are constant, and there is room for a copy that is `growth` times as large.
bool claim_constant(Hoister& hoister, Expression weights, double growth = 1);

/// The loops of the sum, in the order in which the other factor lies in memory.
std::vector<Index> terms_of(const Pipeline& pipeline, const Definition& definition,
                            const Weights& weights);

/// The loop along which to pack weights: the one in which the result is contiguous. Failing that,
/// a transposed result costs less than transposing rows that are contiguous along their terms.
std::optional<Index> choose_columns(const Pipeline& pipeline, const Definition& definition,
                                    const Weights& weights, const Target& target);

/// The other factor, stored once as a dense matrix if each tile of columns would otherwise compute
/// it again, or if its rows or terms come in runs too short for the microkernel, as a narrow
/// image's do.
Expression dense_rows(Hoister& hoister, const Weights& weights, const std::vector<Index>& terms,
                      const Target& target);

Definition with_packed_weights(Hoister& hoister, const Definition& definition,
                               const Weights& weights, const Index& columns, const Target& target);
/// Changes only a contraction whose weights are in panels.
Definition with_dense_rows(Hoister& hoister, const Definition& definition, const Target& target);
/// Changes only a contraction that has one constant factor.
void pack_constant_factor(Hoister& hoister, Definition& definition, const Target& target);

}  // namespace quorem::codegen
