#pragma once

#include <memory>
#include <vector>

#include "core/tensor/control.h"
#include "core/transforms/batching/batcher.h"

// The batching rules of loops and branches.

namespace quorem::batching {

/// A loop or a branch in the graph of one example.
struct ControlUse {
  graph::Control control;
  std::vector<Tensor> operands;
  /// What each operand is for the batch.
  std::vector<Value> values;
  /// Null unless it is being differentiated. The batch is then to be recorded on `tapes`.
  std::shared_ptr<const control::Record> record;
  std::vector<std::shared_ptr<gradients::Tape>> tapes;
};

/// Returns each result. If examples disagree on a condition, a branch computes both sides, and a
/// loop steps until the last example has ended.
std::vector<Value> batch_control(const ControlUse& use, const Batch& batch,
                                 backends::Device& device);

}  // namespace quorem::batching
