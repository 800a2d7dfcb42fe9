#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/tensor/tape.h"

/// The JVP rule of each primitive. Rules are made of primitives, so higher derivatives work too.
namespace quorem::forward {

/// The tangent of one node, as a sum of terms. With none it is zero. The two terms of a product
/// stay apart until they have been reduced, so that each is a contraction.
struct Tangent {
  std::vector<Tensor> terms;

  std::optional<Tensor> total() const;
};

/// A tangent for each of some values. One that is missing is zero.
using Tangents = std::vector<std::optional<Tensor>>;

/// The tangent of an entry's result, which is not empty. Some operand has one.
Tangent through_primitive(const graph::Primitive& primitive, const gradients::Tape::Entry& entry,
                          std::span<const Tangent> operands);

/// The tangents of the results of a rule that is known only by its pullback. A pullback is linear,
/// so its own pullback is its transpose, which is the JVP.
Tangents transposed(const gradients::Pullback& pullback, std::span<const Tensor> results,
                    const Tangents& operands);

}  // namespace quorem::forward
