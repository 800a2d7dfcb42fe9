#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "codegen/ir/stage/stage.h"

namespace quorem::codegen {

/// Where a stage's arrays and scalar arguments are in its pipeline.
struct StageArguments {
  /// For each array of the canonical form, its number in the pipeline.
  std::vector<int> arrays;
  /// The slot of the canonical form's scalar argument 0.
  int first_slot = 0;
};

/// A stage apart from its pipeline, with its variables, arrays and scalar arguments numbered from
/// zero. Stages that differ only in those, as a model's layers do, have equal forms.
///
/// Schedules are made from this form and from nothing else. So it is a complete key for them, and
/// a stage has the same kernels wherever and whenever it is planned.
class CanonicalStage {
 public:
  CanonicalStage(const Pipeline& pipeline, const Stage& stage, StageArguments& arguments);

  /// A new pipeline whose only stage is this one.
  std::unique_ptr<Pipeline> pipeline() const;

  size_t node_count() const { return nodes_.size(); }
  size_t hash() const { return hash_; }
  bool operator==(const CanonicalStage&) const = default;

 private:
  symbolic::Substitution rename_variables(const Stage& stage,
                                          const std::vector<std::vector<Expression>>& nodes);

  size_t hash_ = 0;
  std::vector<Index> sizes_;
  std::vector<Array> arrays_;
  bool evicts_ = false;
  /// In the order in which a new pool makes them.
  std::vector<Index> variables_;
  /// Its definitions have no values, and its nodes no operands. `links_` gives both.
  Stage stage_;
  std::vector<ExpressionNode> nodes_;
  /// For each node, how many operands it has and their places in `nodes_`. Then the place of each
  /// definition's value.
  std::vector<int> links_;
};

}  // namespace quorem::codegen
