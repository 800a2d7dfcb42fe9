#pragma once

#include <functional>
#include <span>
#include <vector>

#include "codegen/schedule/common/quantized/spans.h"
#include "codegen/schedule/common/workspace.h"

namespace quorem::codegen {

/// Packs the activations of a quantised GEMM as records (see Spans), in the order in which a CPU
/// reads them: by span, and within that by token.
class Activations {
 public:
  /// Adds their array to the pipeline.
  Activations(Pipeline& pipeline, const BlockProduct& product, const Target& target);

  const Spans& spans() const { return spans_; }
  int array() const { return array_; }
  /// Where a record starts, in terms of the product's loops of the batch and of tokens.
  Index address(const Index& span) const;

  /// Writes the kernel that fills the array.
  void write(Workspace& workspace) const;

 private:
  const BlockProduct& product_;
  Spans spans_;
  /// The batch loops that the activations use.
  std::vector<Index> batch_;
  Shape shape_;
  int array_ = -1;
};

/// Writes plain loops over the part of `loops` that `domain` has, and gives `body` their values.
void for_each(Workspace& workspace, const IterationDomain& domain, std::span<const Index> loops,
              const std::function<void(const symbolic::Substitution&)>& body);

}  // namespace quorem::codegen
