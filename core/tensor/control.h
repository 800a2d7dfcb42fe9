#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/ir/program.h"
#include "core/tensor/tape.h"
#include "quorem/tensor.h"

/// The makers of Control nodes: tracing a body, closure conversion, and replaying a body. Callers
/// have checked the primitive's contract, and no result has roles.
namespace quorem::control {

using Function = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// A function as it was traced.
struct Body {
  /// A placeholder for each carry, and for a row of each sliced operand.
  std::vector<Tensor> arguments;
  std::vector<Tensor> results;
  uint64_t epoch = 0;
  /// Null unless something was being differentiated. Its arguments are among the operands.
  std::shared_ptr<const gradients::Tape> tape;
};

/// A tape's entry for a Control, whose operands and results are those of the entry.
///
/// A recorded scan has more results than its function, the *residuals*: it also stacks the carries
/// that each step starts from, and then some of what each step computes. The compiler drops those
/// that nothing uses.
struct Record {
  graph::NodePointer node;
  graph::Control control;
  std::vector<Body> bodies;
  /// The position of the first residual among the results.
  size_t first_residual = 0;
};

Tensor placeholder(DType dtype, Shape shape, const Device& device);

/// Traces `functions` as the bodies of `control`, which has none yet, and returns its results.
/// `operands` are the carries and the sliced operands, or a Cond's condition. The functions of a
/// loop are given placeholders for them, and capture all else that they use.
std::vector<Tensor> apply(graph::Control control, std::vector<Tensor> operands,
                          const std::vector<Function>& functions);

/// Closure conversion: the program that computes `results` from the nodes of `epoch`. Its Input `k`
/// is `inputs[k]`, and what else it captures is appended to them.
graph::Program close(std::span<const Tensor> results, uint64_t epoch, std::vector<Tensor>& inputs);

/// Inlines a program: makes each of its steps again, with `inputs[k]` for Input `k`.
std::vector<Tensor> call(const graph::Program& program, std::span<const Tensor> inputs,
                         const Device& device);

/// Has a read of any result of `record` store this one too.
void note_wanted(const Record& record, const Tensor& result, size_t number);

}  // namespace quorem::control
