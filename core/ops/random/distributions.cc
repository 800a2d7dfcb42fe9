#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/random/quantiles.h"
#include "core/ops/random/threefry.h"
#include "core/tensor/checks.h"
#include "core/tensor/formula.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/random.h"
#include "quorem/reductions.h"
#include "quorem/sorting.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::random {
namespace {

using primitives::constant_like;

void require_float(std::string_view operation, DType dtype) {
  if (!is_floating(dtype)) {
    throw DTypeError(message(ops::heading(operation), "the dtype must be a float, not ", dtype));
  }
}

/// The value of a number that depends on no Dim.
std::optional<double> known(const Operand& operand) {
  const Scalar* scalar = operand.scalar();
  if (scalar == nullptr || ops::depends_on_dim(*scalar)) return std::nullopt;
  return ops::to_double(*scalar);
}

/// Uniform over the multiples of `dtype`'s epsilon in [0, 1), in its accumulator's dtype. The
/// random bits become the mantissa of a float in [1, 2), from which 1 is subtracted.
Tensor unit_interval(const Words& words, DType dtype = DType::Float32) {
  if (dtype == DType::Float64) {
    return bitcast((joined(words) >> 12) | int64_t{0x3FF0000000000000}, dtype) - 1;
  }
  Tensor fraction = (words.high ^ words.low) >> 9;
  if (dtype != DType::Float32) fraction &= dtype == DType::Float16 ? 0x7FE000 : 0x7F0000;
  return bitcast(fraction | 0x3F800000, DType::Float32) - 1;
}

/// The upper word of the product of two unsigned words, from their halves.
Tensor upper_product(const Tensor& x, const Tensor& y) {
  const int half = 4 * itemsize(x.dtype());
  const int64_t mask = (int64_t{1} << half) - 1;
  const Tensor middle = (x >> half) * (y & mask) + (((x & mask) * (y & mask)) >> half);
  const Tensor carried = (x & mask) * (y >> half) + (middle & mask);
  return (x >> half) * (y >> half) + (middle >> half) + (carried >> half);
}

/// Multiply-shift range reduction: `floor(span * fraction)`, where the two words are the fraction's
/// digits. With twice the bits of the span, the bias is negligible and no draw is rejected.
Tensor scaled(const Tensor& first, const Tensor& second, const Tensor& span) {
  const Tensor lower = first * span;
  const Tensor carries = lower + upper_product(second, span) < lower;
  return upper_product(first, span) + carries.astype(first.dtype());
}

/// Up to this many classes, or draws from each row, Gumbel noise for every class of every draw
/// costs little more than the logits and the draws themselves. Changing it changes a seed's stream.
constexpr int64_t kFewClassesOrDraws = 32;

/// The Gumbel-max trick: the argmax of logits plus Gumbel noise is a sample of their softmax.
Tensor draw_by_gumbel_max(const Tensor& key, const Tensor& logits, const Shape& shape) {
  Shape elements = shape;
  elements.push_back(logits.shape(-1));
  const Tensor unit = unit_interval(draw("categorical", key, elements));
  return argmax(primitives::broadcast(logits, elements) +
                    gumbel_quantile(unit + constant_like(unit, 0x1p-24)),
                -1);
}

/// Inverse transform sampling, for logits whose largest is 0 in each row. The weights are in fixed
/// point, so that their running sums are exact, and those of all the rows make one rising line.
Tensor draw_by_inversion(const Tensor& key, const Tensor& logits, const Shape& shape) {
  const Device device = key.device();
  const Tensor count =
      ops::to_tensor("categorical", symbolic::element_count(logits.shape()), DType::Int64, device);
  const Tensor scale = floor_divide(int64_t{1} << 62, count).astype(DType::Float32);
  const Tensor weights = (exponential(logits.unnamed()) * scale).astype(DType::Int64);
  const Tensor line = primitives::scan(codegen::Operation::Add, ravel(weights), 0);
  const Tensor sums = primitives::reshape(line, logits.shape());
  const auto column = [](const Tensor& x, const Size& position) {
    return squeeze(primitives::narrow(x, x.ndim() - 1, position, position + 1), -1);
  };
  const Tensor start = column(sums - weights, 0);
  const Tensor total = column(sums, logits.shape(-1) - 1) - start;
  const Tensor share =
      upper_product(joined(draw("categorical", key, shape)), total.astype(DType::UInt64));
  const Tensor place = searchsorted(line, start + share.astype(DType::Int64), Side::Right);
  const Tensor places = Tensor::arange(line.shape(0), device);
  // A row with NaN has no weight, and gives 0 as `argmax` does.
  return where(total > 0, place - column(primitives::reshape(places, logits.shape()), 0), 0);
}

/// Holds each bound of every integer dtype, and the distance between two.
using Wide = __int128;

/// An end of a range of integers: `offset`, or `size` if it depends on a Dim.
struct Bound {
  Wide offset = 0;
  std::optional<Size> size;

  static Bound of(const Scalar& scalar) {
    if (const auto* value = std::get_if<int64_t>(&scalar.value())) return {*value, {}};
    if (const auto* value = std::get_if<uint64_t>(&scalar.value())) return {*value, {}};
    if (const auto* value = std::get_if<Size>(&scalar.value())) return {0, *value};
    throw DTypeError(ops::heading("integers") +
                     "low and high must be integers; for floats, use uniform");
  }

  Size as_size() const {
    if (offset > std::numeric_limits<int64_t>::max()) {
      throw DTypeError(ops::heading("integers") + "beside a Dim, the other bound must fit int64");
    }
    return size.value_or(static_cast<int64_t>(offset));
  }

  std::string text() const {
    return offset > 0 ? message(static_cast<uint64_t>(offset)) : message(as_size());
  }
};

/// `to - from` in an unsigned dtype. It is a scalar argument, so other bounds reuse the kernel.
Tensor distance(const Bound& from, const Bound& to, DType word, const Device& device) {
  if (from.size || to.size) {
    return ops::to_tensor("integers", to.as_size() - from.as_size(), DType::Int64, device)
        .astype(word);
  }
  const auto bits = static_cast<int64_t>(to.offset - from.offset);
  return primitives::parameter(codegen::Literal::from_integer(word, bits), device);
}

}  // namespace

Tensor bits(const Tensor& key, const Shape& shape, DType dtype) {
  if (!is_unsigned_integer(dtype)) {
    throw DTypeError(
        message(ops::heading("bits"), "the dtype must be an unsigned integer, not ", dtype));
  }
  const Words words = draw("bits", key, shape);
  return dtype == DType::UInt64 ? joined(words) : (words.high ^ words.low).astype(dtype);
}

Tensor uniform(const Tensor& key, const Shape& shape, DType dtype, const Operand& low,
               const Operand& high) {
  const ops::OperationScope scope("uniform");
  require_float("uniform", dtype);
  const std::optional<double> least = known(low);
  const std::optional<double> most = known(high);
  const Tensor unit = unit_interval(draw("uniform", key, shape), dtype);
  if (least == 0.0 && most == 1.0) return unit.astype(dtype);
  const auto is_finite = [dtype](double value) {
    return std::isfinite(codegen::Literal::from_double(dtype, value).to_double());
  };
  if (least && most && !(*least <= *most && is_finite(*least) && is_finite(*most))) {
    throw std::invalid_argument(
        message("uniform: low and high must be finite in ", dtype, ", with low <= high"));
  }
  const auto bound = [&](const Operand& given) {
    return ops::checked_broadcast("uniform", ops::to_tensor("uniform", given, dtype, key.device()),
                                  shape);
  };
  const Tensor start = bound(low);
  const Tensor stop = bound(high);
  // In halves, since the whole distance may overflow.
  const Tensor half = constant_like(unit, 0.5);
  const Tensor step = unit * (stop * half - start * half);
  const Tensor result = (start + step + step).astype(dtype);
  return where(result >= stop, start, result);  // Rounding may reach the end.
}

Tensor normal(const Tensor& key, const Shape& shape, DType dtype) {
  require_float("normal", dtype);
  const Tensor unit =
      unit_interval(draw("normal", key, shape), dtype == DType::Float64 ? dtype : DType::Float32);
  if (dtype != DType::Float64) {
    return normal_quantile(unit + unit + constant_like(unit, 0x1p-24 - 1)).astype(dtype);
  }
  const Tensor turn = unit_interval(draw("normal", fold_in(key, -1), shape), dtype);
  const Tensor half_step = constant_like(unit, 0x1p-53);
  return box_muller(unit + half_step, turn + half_step);
}

Tensor integers(const Tensor& key, const Shape& shape, const Scalar& low, const Scalar& high,
                DType dtype) {
  if (!is_integer(dtype)) {
    throw DTypeError(
        message(ops::heading("integers"), "the dtype must be an integer, not ", dtype));
  }
  const Bound start = Bound::of(low);
  const Bound stop = Bound::of(high);
  const bool is_fixed = !start.size && !stop.size;
  if (is_fixed ? start.offset >= stop.offset
               : !graph::provably_at_most(start.as_size() + 1, stop.as_size())) {
    throw std::invalid_argument(message("integers: low, ", start.text(),
                                        ", must be less than high, ", stop.text(),
                                        ", which is left out"));
  }
  const Scalar last =
      stop.offset > 0 ? Scalar(static_cast<uint64_t>(stop.offset - 1)) : Scalar(stop.as_size() - 1);
  if (!ops::fits(low, dtype) || !ops::fits(last, dtype)) {
    throw DTypeError(message(ops::heading("integers"), "the values from ", start.text(), " up to ",
                             stop.text(), " are out of range for ", dtype,
                             "; ask for a wider dtype"));
  }
  const Words words = draw("integers", key, shape);
  const Device device = key.device();
  const auto from_low = [&](const Tensor& offset) {
    const DType word = itemsize(dtype) == 8 ? DType::UInt64 : DType::UInt32;
    return (offset.astype(word) + distance({}, start, word, device)).astype(dtype);
  };
  const Wide widest = is_fixed ? stop.offset - start.offset
                               : symbolic::bounds(stop.as_size() - start.as_size()).upper;
  if (widest <= std::numeric_limits<uint32_t>::max()) {
    return from_low(scaled(words.high, words.low, distance(start, stop, DType::UInt32, device)));
  }
  if (is_fixed && widest == Wide{1} << (8 * itemsize(dtype))) {  // Every value of the dtype.
    return from_low(itemsize(dtype) == 4 ? words.high : joined(words));
  }
  const Tensor further = joined(draw("integers", fold_in(key, -1), shape));
  return from_low(scaled(joined(words), further, distance(start, stop, DType::UInt64, device)));
}

Tensor bernoulli(const Tensor& key, const Operand& p, const std::optional<Shape>& shape) {
  const ops::OperationScope scope("bernoulli");
  if (const std::optional<double> given = known(p); given && !(*given >= 0 && *given <= 1)) {
    throw std::invalid_argument("bernoulli: p is a probability, so must be from 0 to 1");
  }
  const Tensor chance = ops::to_tensor("bernoulli", p, DType::Float32, key.device());
  const Shape elements = shape.value_or(chance.shape());
  const Words words = draw("bernoulli", key, elements);
  // 23 more bits decide within the last step, so that a tiny chance is not rounded up to a step.
  const Tensor fine = bitcast((words.low >> 9) | 0x3F800000, DType::Float32) - 1;
  return fine * constant_like(fine, 0x1p-23) <
         ops::checked_broadcast("bernoulli", chance, elements) - unit_interval(words);
}

Tensor categorical(const Tensor& key, const Tensor& logits, int axis,
                   const std::optional<Shape>& shape) {
  const ops::OperationScope scope("categorical");
  const Tensor rows =
      moveaxis(logits, {ops::resolve_axis("categorical", axis, logits.shape())}, {-1});
  const Shape elements = shape.value_or(Shape(rows.shape().begin(), rows.shape().end() - 1));
  ops::check_shape("categorical", elements);
  // The shift keeps large logits from rounding the noise away, or overflowing as weights.
  const Tensor wide = rows.astype(ops::accumulator(ops::floating(rows.dtype())));
  const Tensor peak = max(wide, -1, true);
  const Tensor shifted = where(wide == peak, 0, wide - peak).astype(DType::Float32);
  const Tensor drawn = ops::checked_broadcast("categorical", squeeze(peak, -1), elements);

  const Size& classes = rows.shape(-1);
  Size draws = 1;
  for (int back = 1; back <= std::ssize(elements); ++back) {
    if (back >= rows.ndim() || rows.shape(-1 - back) == 1) draws = draws * elements.end()[-back];
  }
  const Size fewer = symbolic::minimum(classes, draws);
  if (graph::provably_at_most(fewer, kFewClassesOrDraws)) {
    return draw_by_gumbel_max(key, shifted, elements);
  }
  Tensor many(draw_by_inversion(key, shifted, elements).node(), drawn.roles());
  if (graph::provably_at_most(kFewClassesOrDraws + 1, fewer)) return many;
  // The Dim's value picks the method at run time, so that draws match those outside jit. If it
  // picks inversion, the unused Gumbel noise is drawn for only one class.
  const Size is_few = symbolic::minimum(symbolic::maximum(kFewClassesOrDraws + 1 - fewer, 0), 1);
  const Size kept = symbolic::minimum(classes, 1 + is_few * symbolic::bounds(classes).upper);
  const Tensor few =
      draw_by_gumbel_max(key, primitives::narrow(shifted, rows.ndim() - 1, 0, kept), elements);
  return where(ops::to_tensor("categorical", is_few, DType::Int64, key.device()) == 1, few, many);
}

Tensor permutation(const Tensor& key, const Size& count) {
  // With 32 bits, ties would be likely from 65,536 elements on, and would keep their order.
  return primitives::argsort(joined(draw("permutation", key, {count})), 0);
}

Tensor permutation(const Tensor& key, const Tensor& x, int axis) {
  const ops::OperationScope scope("permutation");
  axis = ops::resolve_axis("permutation", axis, x.shape());
  return take(x, permutation(key, x.shape(axis)), axis);
}

}  // namespace quorem::random
