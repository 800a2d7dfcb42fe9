#include <cmath>
#include <numbers>
#include <stdexcept>
#include <string>
#include <variant>

#include "core/tensor/primitives.h"
#include "core/tensor/tape.h"
#include "core/transforms/autodiff/rules.h"
#include "quorem/elementwise.h"

namespace quorem::gradients {
namespace {

using codegen::Operation;
using primitives::constant_like;
using primitives::elementwise;

/// Null unless the node is a pending `Primitive`. Needs `lock_graphs`.
template <class Primitive>
const Primitive* pending(const graph::Node& node) {
  return node.is_realized() ? nullptr : std::get_if<Primitive>(&node.primitive());
}

/// Whether every element is one number, which is neither zero nor infinite.
bool is_ordinary_number(const Tensor& x) {
  const auto lock = graph::lock_graphs();
  const graph::Node* node = x.node().get();
  while (pending<graph::Move>(*node) != nullptr && node->operands().size() == 1) {
    node = node->operands().front().get();
  }
  const auto* constant = pending<graph::Constant>(*node);
  if (constant != nullptr) return std::isnormal(constant->literal.to_double());
  return pending<graph::Parameter>(*node) != nullptr;
}

Tensor power_derivative(const Application& at) {
  const Tensor& base = at.operands[0];
  const Tensor& exponent = at.operands[1];
  // x**0 is flat even at 0, and so is 0**y.
  if (at.wanted == 1) return at.result * log(where(base == 0, 1, base));
  return exponent * pow(where((base == 0) & (exponent == 0), 1, base), exponent - 1);
}

/// The derivative of logaddexp: the sigmoid of the difference, which unlike `exp(x - result)` stays
/// accurate for large values.
Tensor log_add_exp_derivative(const Tensor& x, const Tensor& other) {
  const Tensor lead = where(isinf(x) & (x == other), 0, other - x);
  return exp(-elementwise(Operation::LogAddExp, {constant_like(x, 0), lead}));
}

/// The vector-Jacobian product (VJP) of an elementwise operation: `g` times its derivative, which
/// may be infinite or NaN. Nothing if the derivative is zero everywhere.
std::optional<Tensor> scaled(Operation operation, const Application& at, const Tensor& g) {
  const Tensor& x = at.operand();
  const Tensor& other = at.operands[at.operands.size() - 1 - at.wanted];
  const Tensor& y = at.result;
  const auto number = [&x](double value) { return constant_like(x, value); };
  const bool is_first = at.wanted == 0;
  switch (operation) {
    case Operation::SquareRoot:
      return g / (y + y);
    case Operation::Exp:
      return g * y;
    case Operation::Expm1:
      return g * exp(x);
    case Operation::Log:
      return g / x;
    case Operation::Log1p:
      return g / (1 + x);
    case Operation::Log2:
      return g * number(std::numbers::log2e) / x;
    case Operation::Log10:
      return g * number(std::numbers::log10e) / x;
    case Operation::Sin:
      return g * cos(x);
    case Operation::Cos:
      return -g * sin(x);
    case Operation::Tan:
      return g * (1 + y * y);
    case Operation::Asin:
      return g / sqrt((1 - x) * (1 + x));
    case Operation::Acos:
      return -g / sqrt((1 - x) * (1 + x));
    case Operation::Atan:
      return g / (1 + x * x);
    case Operation::Sinh:
      return g * elementwise(Operation::Cosh, {x});
    case Operation::Cosh:
      return g * elementwise(Operation::Sinh, {x});
    case Operation::Tanh:
      return g * ((1 - y) * (1 + y));
    case Operation::Asinh:
      if (is_complex(x.dtype())) return g / sqrt(1 + x * x);
      return g / elementwise(Operation::Hypot, {x, number(1)});
    case Operation::Acosh:
      return g / (sqrt(x - 1) * sqrt(x + 1));
    case Operation::Atanh:
      return g / ((1 - x) * (1 + x));
    case Operation::Erf:
      return g * (number(2 * std::numbers::inv_sqrtpi) * exp(-(x * x)));
    case Operation::Atan2: {
      const Tensor radius = elementwise(Operation::Hypot, {at.operands[0], at.operands[1]});
      return (is_first ? g : -g) * only_where(radius != 0, other / radius / radius);
    }
    case Operation::Hypot:
      return g * only_where(y != 0, x / y);
    case Operation::LogAddExp:
      return g * log_add_exp_derivative(x, other);
    case Operation::Multiply:
      return g * other;
    case Operation::Divide:
      return is_first ? g / other : -(g * y) / x;
    case Operation::Remainder:
      return is_first ? g : -g * floor_divide(other, x);
    case Operation::Power:
      return g * power_derivative(at);
    case Operation::CopySign:
      if (!is_first) return std::nullopt;
      return g * elementwise(Operation::CopySign, {number(1), x}) *
             elementwise(Operation::CopySign, {number(1), other});
    case Operation::NextAfter:
      return is_first ? std::optional(g) : std::nullopt;
    case Operation::Floor:
    case Operation::Ceil:
    case Operation::Truncate:
    case Operation::Round:
    case Operation::FloorDivide:
    case Operation::Bitcast:
      return std::nullopt;
    default:
      throw std::logic_error("grad: no rule for " + std::string(to_string(operation)));
  }
}

/// The VJP of maximum and minimum. Equal operands each get half of the gradient.
Tensor through_extreme(Operation operation, const Application& at, const Tensor& g) {
  const Tensor& x = at.operand();
  const Tensor& other = at.operands[1 - at.wanted];
  return where(operation == Operation::Maximum ? x < other : x > other, 0,
               where(x == other, g * constant_like(g, 0.5), g));
}

}  // namespace

std::optional<Shape> broadcast_from(const Tensor& x) {
  const auto lock = graph::lock_graphs();
  const auto* move = pending<graph::Move>(*x.node());
  const bool expands = move != nullptr && std::holds_alternative<symbolic::Expand>(move->movement);
  return expands ? std::optional(x.node()->operands().front()->shape()) : std::nullopt;
}

Tensor keep_structural_zeros(const Cotangent& cotangent, const Tensor& product) {
  if (!cotangent.has_structural_zeros) return product;
  // A cotangent that merely happens to be zero still has a derivative there, which a second
  // derivative needs.
  const Tensor& g = cotangent.value;
  return where(is_recorded(g) ? (g == 0) & isnan(product) : g == 0, 0, product);
}

std::optional<Cotangent> through_elementwise(Operation operation, const Application& at,
                                             Cotangent& cotangent) {
  // A mask that stays around a sum's whole term becomes the bound of its loop. The product is left
  // unguarded, even with structural zeros, so that it is still recognised as a contraction.
  if (operation == Operation::Multiply && cotangent.is_term && broadcast_from(at.operand()) &&
      broadcast_from(at.operands[1 - at.wanted])) {
    return Cotangent{.value = cotangent.value,
                     .factor = conj(at.operands[1 - at.wanted]),
                     .mask = cotangent.mask,
                     .has_structural_zeros = cotangent.has_structural_zeros};
  }
  if (operation == Operation::Where) {
    const Tensor& condition = at.operands[0];
    return Cotangent{.value = cotangent.total(),
                     .mask = at.wanted == 1 ? condition : logical_not(condition),
                     .has_structural_zeros = cotangent.any_structural_zeros(),
                     .is_term = cotangent.is_term};
  }

  // The mask is carried along, and applied once to a whole chain of these rules.
  Cotangent result = cotangent;
  result.is_term = false;
  Tensor& g = result.value;
  switch (operation) {
    case Operation::Add:
      return result;
    case Operation::Subtract:
      if (at.wanted == 1) g = -g;
      return result;
    case Operation::Negate:
      g = -g;
      return result;
    case Operation::Cast:
      g = (is_complex(at.operand().dtype()) ? g : real(g)).astype(at.operand().dtype());
      return result;
    case Operation::Absolute:
      g = where(at.operand() < 0, -g, only_where(at.operand() != 0, g));
      return result;
    case Operation::Maximum:
    case Operation::Minimum:
      g = through_extreme(operation, at, g);
      result.has_structural_zeros = true;
      return result;
    default:
      break;
  }
  // A complex cotangent is dL/dx + i*dL/dy, so it meets the conjugate of a derivative.
  std::optional<Tensor> product = scaled(operation, at, conj(g));
  if (!product) return std::nullopt;
  product = conj(*product);
  const bool is_linear =
      operation == Operation::Multiply || (operation == Operation::Divide && at.wanted == 0);
  const bool is_finite = is_linear && is_ordinary_number(at.operands[1 - at.wanted]);
  if (!is_finite && result.has_structural_zeros && !is_recorded(g)) {
    cotangent.mask = cotangent.mask ? *cotangent.mask & (g != 0) : g != 0;
    cotangent.has_structural_zeros = false;
    return Cotangent{.value = *product, .mask = cotangent.mask};
  }
  g = is_finite ? *product : keep_structural_zeros(result, *product);
  return result;
}

}  // namespace quorem::gradients
