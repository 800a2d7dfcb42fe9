#include "core/transforms/forward/rules.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/tensor/effects.h"
#include "core/tensor/primitives.h"
#include "core/transforms/autodiff/control.h"
#include "core/transforms/autodiff/rules.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/sorting.h"

namespace quorem::forward {
namespace {

using codegen::Operation;
using gradients::Tape;

/// `product`, a multiple of `tangent`, with zero where that is zero: a value that does not move has
/// no effect, even through an infinite derivative.
Tensor still_where_zero(const Tensor& tangent, const Tensor& product) {
  return where((tangent == 0) & isnan(product), 0, product);
}

/// The VJP of a primitive for operand `k`.
std::optional<Tensor> pulled_back(const graph::Primitive& primitive, const Tape::Entry& entry,
                                  int k, const Tensor& value) {
  gradients::Cotangent cotangent{.value = value};
  const auto found =
      gradients::pull_back(primitive, {entry.operands, entry.results[0], k}, cotangent);
  return found ? std::optional(found->total()) : std::nullopt;
}

/// For a primitive that is linear in its float operands together: itself, on their tangents.
Tangent through_linear(const graph::Primitive& primitive, const Tape::Entry& entry,
                       std::span<const Tangent> tangents) {
  std::vector<Tensor> operands = entry.operands;
  for (size_t k = 0; k < operands.size(); ++k) {
    if (!is_inexact(operands[k].dtype())) continue;
    const std::optional<Tensor> tangent = tangents[k].total();
    operands[k] = tangent ? *tangent : primitives::constant_like(operands[k], 0);
  }
  const Tensor& result = entry.results[0];
  return {{primitives::make(primitive, result.dtype(), result.shape(), operands)}};
}

/// For a primitive that is linear in the one operand that has a tangent: itself, on each term.
Tangent through_each_term(const graph::Primitive& primitive, const Tape::Entry& entry,
                          std::span<const Tangent> tangents, size_t k) {
  Tangent result;
  std::vector<Tangent> one(tangents.size());
  for (const Tensor& term : tangents[k].terms) {
    one[k] = {{term}};
    result.terms.push_back(through_linear(primitive, entry, one).terms[0]);
  }
  return result;
}

Tangent summed(const Tangent& tangent) {
  const std::optional<Tensor> total = tangent.total();
  return total ? Tangent{{*total}} : Tangent();
}

/// The Jacobian is diagonal, and so its own transpose: the VJP rule scales a tangent too, by the
/// conjugate.
Tangent through_elementwise(const graph::Elementwise& elementwise, const Tape::Entry& entry,
                            std::span<const Tangent> tangents) {
  const Operation operation = elementwise.operation;
  if (operation == Operation::Where && (tangents[1].terms.empty() || tangents[2].terms.empty())) {
    return through_each_term(elementwise, entry, tangents, tangents[1].terms.empty() ? 2 : 1);
  }
  if (operation == Operation::Where || operation == Operation::Cast) {
    return through_linear(elementwise, entry, tangents);
  }
  const bool has_finite_slope = operation == Operation::Add || operation == Operation::Subtract ||
                                operation == Operation::Negate || operation == Operation::Multiply;
  Tangent result;
  for (int k = 0; k < std::ssize(tangents); ++k) {
    const std::optional<Tensor> tangent = tangents[k].total();
    const auto found = tangent ? pulled_back(elementwise, entry, k, conj(*tangent)) : std::nullopt;
    if (!found) continue;
    const Tensor term = conj(*found);
    result.terms.push_back(has_finite_slope ? term : still_where_zero(*tangent, term));
  }
  const bool may_contract =
      operation == Operation::Multiply && std::ranges::any_of(entry.operands, [](const Tensor& x) {
        return gradients::broadcast_from(x).has_value();
      });
  return may_contract ? result : summed(result);
}

/// Other than a sum, it weighs each tangent by the gradient of its own result.
Tangent through_reduction(const graph::Reduce& reduce, const Tape::Entry& entry,
                          std::span<const Tangent> tangents) {
  if (reduce.operation == Operation::Add) {
    return summed(through_each_term(reduce, entry, tangents, 0));
  }
  const Tensor tangent = *tangents[0].total();
  const Tensor weights =
      *pulled_back(reduce, entry, 0, primitives::constant_like(entry.results[0], 1));
  const Tensor terms = still_where_zero(weights, still_where_zero(tangent, tangent * weights));
  return {{gradients::sum_along(terms, reduce.axes)}};
}

}  // namespace

std::optional<Tensor> Tangent::total() const {
  std::optional<Tensor> sum;
  for (const Tensor& term : terms) sum = sum ? *sum + term : term;
  return sum;
}

Tangent through_primitive(const graph::Primitive& primitive, const Tape::Entry& entry,
                          std::span<const Tangent> operands) {
  if (const auto* elementwise = std::get_if<graph::Elementwise>(&primitive)) {
    return through_elementwise(*elementwise, entry, operands);
  }
  if (const auto* reduce = std::get_if<graph::Reduce>(&primitive)) {
    return through_reduction(*reduce, entry, operands);
  }
  if (const auto* sort = std::get_if<graph::Sort>(&primitive)) {
    const Tensor order = argsort(entry.operands[0], sort->axis);
    return {{primitives::gather(*operands[0].total(), order, sort->axis, false)}};
  }
  if (std::holds_alternative<graph::Fourier>(primitive)) {
    const Tensor x = *operands[0].total();
    return {{primitives::make(primitive, x.dtype(), x.shape(), {x, entry.operands[1]})}};
  }
  const auto* scan = std::get_if<graph::Scan>(&primitive);
  if ((scan == nullptr || scan->operation == Operation::Add) &&
      !std::holds_alternative<graph::LibraryCall>(primitive)) {
    return through_linear(primitive, entry, operands);
  }
  Tangents totals;
  for (const Tangent& operand : operands) totals.push_back(operand.total());
  const auto pullback = [&](const std::vector<Tensor>& cotangents) {
    std::vector<Tensor> found;
    for (int k = 0; k < std::ssize(totals); ++k) {
      const auto own = totals[k] ? pulled_back(primitive, entry, k, cotangents[0]) : std::nullopt;
      found.push_back(own.value_or(zeros_like(entry.operands[k])));
    }
    return found;
  };
  const std::optional<Tensor> tangent = transposed(pullback, entry.results, totals)[0];
  return tangent ? Tangent{{*tangent}} : Tangent();
}

Tangents transposed(const gradients::Pullback& pullback, std::span<const Tensor> results,
                    const Tangents& operands) {
  std::vector<Tensor> zeros;
  zeros.reserve(results.size());
  for (const Tensor& result : results) zeros.push_back(zeros_like(result));
  std::vector<Tensor> cotangents;
  std::shared_ptr<const Tape> tape;
  {
    const gradients::TapeScope recording(zeros);
    // The rule is given no real cotangent, so its effects are dropped.
    const effects::Collector dropped;
    cotangents = pullback(recording.arguments());
    tape = recording.tape();
  }
  if (cotangents.size() != operands.size()) {
    throw ShapeError(message("custom_vjp: got ", cotangents.size(), " cotangents for ",
                             operands.size(), " arguments; give one for each"));
  }
  gradients::Cotangents seeds{.values = operands};
  for (size_t k = 0; k < operands.size(); ++k) {
    if (!operands[k]) continue;
    if (!graph::provably_equal(cotangents[k].shape(), operands[k]->shape())) {
      throw ShapeError(message("custom_vjp: argument ", k, " has shape ", operands[k]->shape(),
                               ", so its cotangent must too, not ", cotangents[k].shape()));
    }
    const DType dtype = cotangents[k].dtype();
    seeds.values[k] = (is_complex(dtype) ? *operands[k] : real(*operands[k])).astype(dtype);
  }
  return gradients::pull_back(*tape, cotangents, seeds, tape->arguments).values;
}

}  // namespace quorem::forward
