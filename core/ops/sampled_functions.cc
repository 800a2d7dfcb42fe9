#include "quorem/sampled_functions.h"

#include <cmath>
#include <stdexcept>
#include <utility>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/indexing/indices.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"
#include "quorem/sorting.h"

namespace quorem {
namespace {

void require_samples(std::string_view what, const Tensor& x) {
  if (x.ndim() != 1 || !graph::provably_at_most(1, x.shape(0))) {
    throw ShapeError(message(ops::heading(""), what, " has shape ", x.shape(),
                             ", but must be a vector that is not empty"));
  }
}

/// The dtype in which coordinates are subtracted. Integers, such as times, stay exact.
DType coordinate_dtype(DType dtype) {
  return is_floating(dtype) || dtype == DType::UInt64 ? ops::accumulator(dtype) : DType::Int64;
}

/// The steps between coordinates along an axis.
Tensor coordinate_steps(const Tensor& coordinates, int axis, DType dtype) {
  const DType exact = coordinate_dtype(coordinates.dtype());
  const Tensor steps = diff(coordinates.unnamed().astype(exact), 1, axis);
  return (exact == DType::UInt64 ? bitcast(steps, DType::Int64) : steps).astype(real_dtype(dtype));
}

/// A vector, shaped to broadcast along one axis of `x`.
Tensor along_axis(const Tensor& vector, const Tensor& x, int axis) {
  Shape shape(x.ndim(), 1);
  shape[axis] = vector.shape(0);
  return vector.reshape(shape);
}

/// `is_correlation` centres a part of mode Same as NumPy's `correlate` does: of two equally central
/// ones, it takes the later if `v` is the longer.
Tensor convolution(const Tensor& a, const Tensor& v, ConvolutionMode mode, bool is_correlation) {
  const bool is_longer = graph::provably_at_most(v.shape(0), a.shape(0));
  if (!is_longer && !graph::provably_at_most(a.shape(0), v.shape(0))) {
    throw ShapeError(message(ops::heading(""), "either of shapes ", a.shape(), " and ", v.shape(),
                             " may be the longer; narrow the Dim"));
  }
  const DType dtype = ops::promote("convolve", a.dtype(), v.dtype());
  const Tensor signal = (is_longer ? a : v).unnamed().astype(ops::accumulator(dtype));
  const Tensor taps = (is_longer ? v : a).unnamed().astype(signal.dtype()).flip().contiguous();
  const int64_t reach = taps.size() - 1;
  std::pair<Size, Size> widths = {reach, reach};
  if (mode == ConvolutionMode::Valid) widths = {0, 0};
  if (mode == ConvolutionMode::Same) {
    const int64_t after = (reach + (is_correlation && !is_longer ? 1 : 0)) / 2;
    widths = {reach - after, after};
  }
  // Each element is read once for each tap, so all are stored as the loop reads them.
  const auto windows = [&](const Tensor& x) {
    return sliding_window_view(x.pad({widths}, false).contiguous(), taps.shape());
  };
  // Padding is masked, since zero times an infinite tap would be NaN.
  const Tensor terms =
      where(windows(ones_like(signal, DType::Bool)), windows(signal) * taps, false);
  return dtype == DType::Bool ? any(terms, 1) : sum(terms, 1, false, signal.dtype()).astype(dtype);
}

}  // namespace

Tensor interp(const Tensor& x, const Tensor& xp, const Tensor& fp,
              const std::optional<Operand>& left, const std::optional<Operand>& right,
              std::optional<double> period) {
  const ops::OperationScope scope("interp");
  require_samples("xp", xp);
  if (!graph::provably_equal(xp.shape(), fp.shape())) {
    throw ShapeError(
        message(ops::heading("interp"), "xp has shape ", xp.shape(), ", but fp has ", fp.shape()));
  }
  const DType given = ops::promote("interp", x.dtype(), xp.dtype());
  const DType dtype = ops::floating(ops::promote("interp", given, fp.dtype()));
  const DType wide = ops::accumulator(dtype);
  const DType exact = period || is_floating(given) ? real_dtype(wide) : coordinate_dtype(given);
  Tensor at = x.astype(exact);
  Tensor knots = xp.unnamed().astype(exact);
  Tensor values = fp.unnamed().astype(wide);
  if (period) {
    const double turn = std::abs(*period);
    if (!(turn > 0)) throw std::invalid_argument("interp: the period must not be zero or NaN");
    const Tensor order = argsort(knots % turn);
    at = at % turn;
    knots = take(knots % turn, order);
    knots = concat({knots[{Slice{.start = -1}}] - turn, knots, knots[{Slice{.stop = 1}}] + turn});
    values = pad(take(values, order), {{1, 1}}, PadMode::Wrap);
  }

  const Scalar last = knots.shape(0) - 1;
  const Tensor upper = minimum(maximum(searchsorted(knots, at, Side::Right), 1), last);
  const Tensor lower = maximum(upper - 1, 0);
  const auto pick = [](const Tensor& from, const Tensor& places) {
    return ops::take_along(from, places, 0, false);
  };
  const Tensor x0 = pick(knots, lower);
  const Tensor x1 = pick(knots, upper);
  const Tensor y0 = pick(values, lower);
  const Tensor y1 = pick(values, upper);
  const Tensor slope = (y1 - y0) / (x1 - x0).astype(wide);
  const Tensor forwards = y0 + slope * (at - x0).astype(wide);
  // Beside an infinite value, the line is followed from its other end, as in NumPy.
  const Tensor backwards = where(y0 == y1, y0, y1 - slope * (x1 - at).astype(wide));
  Tensor result = where(isnan(forwards), where(at == x0, y0, backwards), forwards);
  result = where(at == knots[-1], values[-1], result);
  result = where(at > knots[-1], right.value_or(values[-1]), result);
  result = where(at < knots[0], left.value_or(values[0]), result);
  return where(isnan(at), NAN, result).astype(dtype);
}

Tensor convolve(const Tensor& a, const Tensor& v, ConvolutionMode mode) {
  const ops::OperationScope scope("convolve");
  require_samples("a", atleast_1d(a));
  require_samples("v", atleast_1d(v));
  return convolution(atleast_1d(a), atleast_1d(v), mode, false);
}

Tensor correlate(const Tensor& a, const Tensor& v, ConvolutionMode mode) {
  const ops::OperationScope scope("correlate");
  require_samples("a", a);
  require_samples("v", v);
  return convolution(a, is_complex(v.dtype()) ? conj(v).flip() : v.flip(), mode, true);
}

Tensor gradient(const Tensor& f, const Operand& spacing, int axis, int edge_order) {
  const ops::OperationScope scope("gradient");
  axis = ops::resolve_axis("gradient", axis, f.shape());
  const Size& size = f.shape(axis);
  if (edge_order != 1 && edge_order != 2) {
    throw std::invalid_argument(message("gradient: edge_order is ", edge_order, ", not 1 or 2"));
  }
  if (!graph::provably_at_most(edge_order + 1, size)) {
    throw ShapeError(message(ops::heading("gradient"), "axis ", axis, " of shape ", f.shape(),
                             " needs at least ", edge_order + 1, " samples"));
  }
  const DType dtype = ops::floating(f.dtype());
  const DType wide = ops::accumulator(dtype);
  const Tensor* coordinates = spacing.tensor();
  const bool is_uniform = coordinates == nullptr || coordinates->ndim() == 0;
  if (!is_uniform && !graph::provably_equal(coordinates->shape(), {size})) {
    throw ShapeError(message(ops::heading("gradient"), "the coordinates have shape ",
                             coordinates->shape(), ", but axis ", axis, " has ", size, " samples"));
  }
  const Tensor steps = along_axis(
      is_uniform
          ? ops::to_tensor("gradient", spacing, real_dtype(wide), f.device()).expand({size - 1})
          : coordinate_steps(*coordinates, 0, wide),
      f, axis);
  const auto part = [&](const Tensor& x, const Size& start, const Size& stop) {
    return primitives::narrow(x, axis, start, stop);
  };
  const Tensor samples = f.unnamed().astype(wide);
  const Tensor slopes = diff(samples, 1, axis) / steps;

  // Each slope is that of the parabola through three neighbours, in Newton's divided differences.
  const Size inner = size - 2;
  const Tensor spans = part(steps, 0, inner) + part(steps, 1, inner + 1);
  const Tensor bends = diff(slopes, 1, axis) / spans;
  Tensor middle = (part(samples, 2, size) - part(samples, 0, inner)) / spans;
  if (!is_uniform) {
    // Between equal steps a sample has no weight in its own slope, even if it is NaN.
    const Tensor weighted = part(slopes, 0, inner) + bends * part(steps, 0, inner);
    middle = where(isnan(weighted) & (diff(steps, 1, axis) == 0), middle, weighted);
  }
  Tensor first = part(slopes, 0, 1);
  Tensor last = part(slopes, inner, inner + 1);
  if (edge_order == 2) {
    first = first - part(bends, 0, 1) * part(steps, 0, 1);
    last = last + part(bends, inner - 1, inner) * part(steps, inner, inner + 1);
  }
  return Tensor(concat({first, middle, last}, axis).astype(dtype).node(), f.roles());
}

Tensor trapezoid(const Tensor& y, const std::optional<Tensor>& x, const Operand& dx, int axis) {
  const ops::OperationScope scope("trapezoid");
  axis = ops::resolve_axis("trapezoid", axis, y.shape());
  const DType dtype = ops::floating(ops::promote("trapezoid", y, x ? Operand(*x) : dx));
  const DType wide = ops::accumulator(dtype);
  const Size& size = y.shape(axis);
  if (size == 0) return sum(y.astype(dtype), axis);
  const Tensor heights = y.astype(wide);
  const Tensor sums =
      primitives::narrow(heights, axis, 0, size - 1) + primitives::narrow(heights, axis, 1, size);
  // Counted from the end, the axis stays the same when coordinates broadcast.
  const int from_end = axis - y.ndim();
  if (!x) return (sum(multiply(sums, dx), from_end) / 2).astype(dtype);
  const int own_axis = x->ndim() == 1 ? 0 : ops::resolve_axis("trapezoid", from_end, x->shape());
  if (!graph::provably_equal(x->shape(own_axis), size)) {
    throw ShapeError(message(ops::heading("trapezoid"), "x has shape ", x->shape(), ", but axis ",
                             axis, " of y has ", size, " samples"));
  }
  const Tensor steps = coordinate_steps(*x, own_axis, wide);
  return (sum(sums * (x->ndim() == 1 ? along_axis(steps, y, axis) : steps), from_end) / 2)
      .astype(dtype);
}

}  // namespace quorem
