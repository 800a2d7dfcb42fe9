#pragma once

#include <optional>
#include <span>

#include "core/ir/program.h"
#include "core/transforms/autodiff/cotangent.h"

/// The VJP rule of each primitive. Rules are made of primitives, so higher derivatives work too.
namespace quorem::gradients {

/// One use of a primitive, and the operand whose cotangent is wanted. None has roles.
struct Application {
  std::span<const Tensor> operands;
  Tensor result;
  int wanted = 0;
  /// The result is a view of windows that `keeps_products` holds for.
  bool shows_windows = false;

  const Tensor& operand() const { return operands[wanted]; }
};

/// The cotangent of the wanted operand, or nothing if it is zero everywhere. Neither the result nor
/// the operand is empty. May regroup the parts of `cotangent`, so that all operands share them.
std::optional<Cotangent> pull_back(const graph::Primitive& primitive, const Application& at,
                                   Cotangent& cotangent);

std::optional<Cotangent> through_elementwise(codegen::Operation operation, const Application& at,
                                             Cotangent& cotangent);
Cotangent through_movement(const symbolic::Movement& movement, const Application& at,
                           const Cotangent& cotangent);

std::optional<Tensor> through_routine(graph::Routine routine, const Application& at,
                                      const Tensor& cotangent);

/// Whether a product that reaches the result of `movement` is best summed only after it. That makes
/// the gradient of a convolution one contraction over flipped windows.
bool keeps_products(const symbolic::Movement& movement, bool operand_shows_windows);

/// `product`, which is a multiple of `cotangent`, with zero at the cotangent's structural zeros.
Tensor keep_structural_zeros(const Cotangent& cotangent, const Tensor& product);

/// The shape that `x` repeats, if it is a broadcast.
std::optional<Shape> broadcast_from(const Tensor& x);

/// A variable for each axis, named as those of every Reindex are.
std::vector<Size> coordinates_of(const Shape& shape);

}  // namespace quorem::gradients
