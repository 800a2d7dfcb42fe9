#include "core/ops/reductions/deviation.h"

#include "core/ir/sizes.h"
#include "core/tensor/primitives.h"
#include "core/tensor/tape.h"
#include "quorem/reductions.h"

namespace quorem::ops {
namespace {

/// The first or the last element along `axes`, or 0 if they are empty.
Tensor corner(Tensor x, const std::vector<int>& axes, bool is_last) {
  for (const int axis : axes) {
    if (!graph::provably_at_most(1, x.shape(axis))) {
      SizePairs widths(x.ndim());
      (is_last ? widths[axis].first : widths[axis].second) = 1;
      x = x.pad(widths);
    }
    const Size start = is_last ? x.shape(axis) - 1 : 0;
    x = primitives::narrow(x, axis, start, start + 1);
  }
  return x;
}

}  // namespace

// The shifted-data algorithm. Of two candidates for the shift it takes the smaller, since
// subtracting an outlier would round away the digits of the other values.
Tensor center(const Tensor& x, const std::vector<int>& axes) {
  const Tensor values = gradients::detached(x.unnamed());
  const Tensor first = corner(values, axes, false);
  const Tensor last = corner(values, axes, true);
  const Tensor shift = where(abs(first) < abs(last), first, last);
  return mean(x - shift, axes, true) + shift;
}

}  // namespace quorem::ops
