#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "symbolic/expression/node.h"

namespace quorem::symbolic {

/// Evaluates expressions at a batch of points at once.
class Tabulator {
 public:
  static constexpr size_t kBatch = 32;
  using Column = std::array<int64_t, kBatch>;

  /// Nothing if a variable has symbolic bounds, a divisor may not be positive, or a value may
  /// overflow. The indices must outlive the tabulator.
  static std::optional<Tabulator> of(std::span<const Index> indices);

  /// In structural order, so that the variables come first.
  std::span<const IndexNode* const> atoms() const { return atoms_; }
  size_t variable_count() const { return variable_count_; }

  /// An atom's values. The caller fills the variables' columns, within bounds, and then calls
  /// `run`.
  Column& column(size_t atom) { return columns_[atom]; }
  void run();
  /// The values of one of the indices, or of a subexpression of one.
  Column values(const Index& index) const;

 private:
  std::vector<const IndexNode*> atoms_;
  size_t variable_count_ = 0;
  std::vector<Column> columns_;
};

}  // namespace quorem::symbolic
