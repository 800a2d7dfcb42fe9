#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/tensor/control.h"
#include "core/tensor/tape.h"

// The VJP rules of loops and branches, and the backward pass that they make over a body's tape.

namespace quorem::gradients {

/// A cotangent for each of some values. One that is missing is zero.
struct Cotangents {
  std::vector<std::optional<Tensor>> values;
  /// As in Cotangent, of any of them.
  bool has_structural_zeros = false;
};

/// The cotangents of `arguments`, given those of `results`.
Cotangents pull_back(const Tape& tape, std::span<const Tensor> results,
                     const Cotangents& cotangents, std::span<const Tensor> arguments);

/// The cotangents of the entry's operands that are `wanted`, given those of its results. Throws
/// std::logic_error for a While.
Cotangents through_control(const control::Record& record, const Tape::Entry& entry,
                           const Cotangents& cotangents, const std::vector<bool>& wanted);

}  // namespace quorem::gradients
