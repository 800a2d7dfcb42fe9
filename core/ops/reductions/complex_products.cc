#include "core/ops/reductions/complex_products.h"

#include <utility>

#include "core/tensor/checks.h"
#include "core/tensor/primitives.h"
#include "quorem/elementwise.h"
#include "quorem/manipulation.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::ops {
namespace {

/// A Dim counts as its upper bound, and the elements past its value as missing.
int64_t most_along(const Tensor& x, int axis) { return symbolic::bounds(x.shape(axis)).upper; }

Tensor padded_to(const Tensor& x, int axis, int64_t length) {
  SizePairs widths(x.ndim());
  widths[axis].second = length - x.shape(axis);
  return primitives::reshape(x.pad(widths, 1), splice(x.shape(), axis, {length}));
}

/// The elements at even and at odd positions, padded to the same number.
std::pair<Tensor, Tensor> alternate(const Tensor& x, int axis) {
  const int64_t half = (most_along(x, axis) + 1) / 2;
  const Tensor pairs = padded_to(x, axis, 2 * half).reshape(splice(x.shape(), axis, {half, 2}));
  const auto column = [&](int k) {
    return squeeze(primitives::narrow(pairs, axis + 1, k, k + 1), axis + 1);
  };
  return {column(0), column(1)};
}

/// The products of neighbours. One with no partner is left alone, since 1 times an infinity is NaN.
Tensor pairwise_products(const Tensor& x, int axis) {
  const auto [even, odd] = alternate(x, axis);
  const Tensor positions = primitives::coordinate(even.shape(), axis, x.device());
  return where((2 * positions) + 1 < Scalar(x.shape(axis)), even * odd, even).contiguous();
}

/// Ladner and Fischer's scan, which takes two products for each element.
Tensor running_product(const Tensor& x, int axis) {
  if (most_along(x, axis) <= 1) return x;
  const Tensor even = alternate(x, axis).first;
  const Tensor odd = running_product(pairwise_products(x, axis), axis);
  const Size& half = odd.shape(axis);
  const Tensor later =
      primitives::narrow(odd, axis, 0, half - 1) * primitives::narrow(even, axis, 1, half);
  const Tensor both =
      stack({concat({primitives::narrow(even, axis, 0, 1), later}, axis), odd}, axis + 1);
  return primitives::narrow(flatten(both, axis, axis + 1), axis, 0, x.shape(axis)).contiguous();
}

}  // namespace

Tensor complex_product(Tensor x, const std::vector<int>& axes) {
  const Tensor like = primitives::reduce(codegen::Operation::Add, x, axes);
  x = x.unnamed();
  for (const int axis : axes) {
    while (most_along(x, axis) > 1) x = pairwise_products(x, axis);
    x = padded_to(x, axis, 1);
  }
  return Tensor(x.node(), like.roles());
}

Tensor complex_running_product(const Tensor& x, int axis) {
  return Tensor(running_product(x.unnamed(), axis).node(), x.roles());
}

}  // namespace quorem::ops
