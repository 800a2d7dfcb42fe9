#include <stdexcept>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/nn/precision.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/roles/roles.h"
#include "quorem/dtype_functions.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/nn.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::nn {
namespace {

Tensor frequencies_for(const Tensor& x, const RopeOptions& options) {
  const Size& features = x.shape(-1);
  if (options.frequencies) {
    const Tensor& given = *options.frequencies;
    if (given.ndim() != 1 || !graph::provably_at_most(given.shape(0) * 2, features)) {
      throw ShapeError(message(ops::heading("rope"), "the frequencies have shape ", given.shape(),
                               ", but need one axis, with at most one for each pair of the ",
                               features, " features"));
    }
    return given.unnamed().astype(x.dtype());
  }
  const Size pairs = symbolic::simplify(floor_divide(features, 2));
  if (!graph::provably_equal(pairs * 2, features)) {
    throw ShapeError(message(ops::heading("rope"), "features turn in pairs, so the last size of ",
                             x.shape(), " must be even"));
  }
  if (!(options.base > 0)) throw std::invalid_argument("rope: the base must be positive");
  const Tensor shares = Tensor::arange(pairs, x.device()).astype(x.dtype()) / Scalar(pairs);
  // A constant, so that all the layers of a model share one table.
  return pow(primitives::constant_like(shares, options.base), -shares);
}

Tensor positions_for(const Tensor& x, const Operand& offset, const RopeOptions& options) {
  // Positions and offsets are widened, since in a narrow dtype their sum would wrap or round.
  const auto widened = [&x](const Tensor& given) {
    return given.astype(is_floating(given.dtype()) ? result_type(given.dtype(), x.dtype())
                                                   : DType::Int64);
  };
  const Tensor positions =
      add(widened(options.positions ? *options.positions : Tensor::arange(x.shape(-2), x.device())),
          offset.tensor() != nullptr ? Operand(widened(*offset.tensor())) : offset);
  const Shape rows(x.shape().begin(), x.shape().end() - 1);
  if (!ops::broadcasts_to(positions.shape(), rows)) {
    throw ShapeError(message(ops::heading("rope"), "the positions with their offset have shape ",
                             positions.shape(), ", which must broadcast to ", rows,
                             roles::note({x, positions})));
  }
  return positions.astype(x.dtype());
}

}  // namespace

Tensor rope(const Tensor& input, const Operand& offset, const RopeOptions& options) {
  const ops::OperationScope scope("rope");
  if (input.ndim() < 2) {
    throw ShapeError(message(ops::heading("rope"), "the input must be (..., time, features), not ",
                             input.shape()));
  }
  const Precision precision(input.dtype());
  const int last = input.ndim() - 1;
  const Tensor x = roles::forget(precision.widen(input), last);
  const Tensor angles =
      expand_dims(positions_for(x, offset, options), -1) * frequencies_for(x, options);

  // The two elements of a pair get an axis of their own, so that one expression rotates both: the
  // element times the cosine, plus its partner times the sine, negated for the first.
  const Size& pairs = angles.shape(-1);
  const int member = options.interleaved ? -1 : -2;
  const Tensor paired =
      primitives::narrow(x, last, 0, pairs * 2)
          .reshape(ops::splice(x.shape(), last,
                               options.interleaved ? Shape{pairs, 2} : Shape{2, pairs}));
  const Tensor sines = sin(angles);
  const Tensor turned = paired * expand_dims(cos(angles), member) +
                        paired.flip(member) * stack({-sines, sines}, member);
  const Tensor result = concat({turned.reshape(ops::splice(x.shape(), last, {pairs * 2})),
                                primitives::narrow(x, last, pairs * 2, x.shape(last))},
                               last);
  return Tensor(precision.round(result).node(), input.roles());
}

}  // namespace quorem::nn
