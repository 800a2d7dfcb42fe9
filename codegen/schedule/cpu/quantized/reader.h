#pragma once

#include <vector>

#include "codegen/schedule/cpu/quantized/activations.h"

namespace quorem::codegen {

/// Loads both factors of a quantised GEMM or GEMV.
class FactorReader {
 public:
  /// For a task with one value of each batch loop, and so one matrix.
  FactorReader(Workspace& workspace, const BlockProduct& product, const Activations& activations,
               const IterationDomain& task);
  /// For a task in which these variables have one value, which must decide the matrix.
  FactorReader(Workspace& workspace, const BlockProduct& product, const Activations& activations,
               symbolic::Substitution fixed);

  /// The int64 number of the matrix that a token picks.
  Value selected(const IterationDomain& task, const symbolic::Substitution& token) const;

  /// `index`, which may use the batch loops, for one row.
  Index at(const Index& index, const Index& row) const;
  /// Where a row's weights start. It may lie outside the matrix.
  Index row_start(const Index& row) const { return at(first_byte_, row); }
  void prefetch(const Index& address) const;

  /// An unpacker of one block from each of `rows`, which are as many as a register has lanes.
  Unpacker unpacker(const std::vector<Index>& rows, const Index& block) const;
  /// `sums`, plus the products of unpacked weights and a token's span of that number.
  Value add(const Numbers& weights, const Index& span, const symbolic::Substitution& token,
            Value sums) const;

 private:
  Workspace& workspace_;
  const BlockProduct& product_;
  const Activations& activations_;
  Index first_byte_;
  symbolic::Substitution fixed_;
};

/// How many rows make a task worth handing to another thread.
int64_t rows_in_task(const BlockProduct& product, const Target& target);

}  // namespace quorem::codegen
