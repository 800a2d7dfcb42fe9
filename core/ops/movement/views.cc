#include <algorithm>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "core/tensor/roles/roles.h"
#include "quorem/errors.h"
#include "quorem/symbolic/simplify.h"
#include "quorem/tensor.h"

namespace quorem {
namespace {

using graph::provably_at_most;

/// The size for a reshape's -1: the elements of `whole` divided by those of `known`, if they
/// divide. Shared Dims cancel first, so that none becomes a divisor without need.
std::optional<Size> missing_size(Shape whole, const Shape& known) {
  Size divisor = 1;
  for (const Size& size : known) {
    const auto shared = size == 0 ? whole.end() : std::ranges::find(whole, size);
    if (shared != whole.end()) {
      whole.erase(shared);
    } else {
      divisor = divisor * size;
    }
  }
  if (!provably_at_most(1, divisor)) return std::nullopt;
  const Size count = symbolic::element_count(whole);
  const Size size = symbolic::simplify(floor_divide(count, divisor));
  return graph::provably_equal(size * divisor, count) ? std::optional(size) : std::nullopt;
}

void check_one_pair_per_axis(std::string_view name, const SizePairs& pairs, const Shape& shape) {
  if (pairs.size() != shape.size()) {
    throw ShapeError(message(ops::heading(name), "got ", pairs.size(), " pairs for shape ", shape,
                             "; give one for each axis"));
  }
}

}  // namespace

Tensor Tensor::reshape(const Shape& shape, Caller caller) const {
  const graph::CallerScope scope(caller.file, caller.line);
  const auto name = [&] { return message("reshape from ", this->shape(), " to ", shape); };
  Shape known = shape;
  const size_t unknown_count = std::erase(known, -1);
  if (unknown_count > 1) throw ShapeError(ops::heading(name()) + "only one size may be -1");
  ops::check_shape("reshape", known, {this->shape()});

  const Size count = symbolic::element_count(this->shape());
  Shape resolved = shape;
  if (unknown_count == 1) {
    const std::optional<Size> size = missing_size(this->shape(), known);
    if (!size) {
      throw ShapeError(message(
          ops::heading(name()), count, " elements do not divide into groups of ",
          symbolic::element_count(known), ", so -1 stands for no one size", roles::note({*this})));
    }
    std::ranges::replace(resolved, Size(-1), *size);
  } else if (!graph::provably_equal(count, symbolic::element_count(shape))) {
    throw ShapeError(message(ops::heading(name()), count, " elements cannot become ",
                             symbolic::element_count(shape),
                             "; keep the count, or write -1 for one size", roles::note({*this})));
  }
  return primitives::reshape(*this, resolved);
}

Tensor Tensor::permute(const std::vector<int>& axes, Caller caller) const {
  const graph::CallerScope scope(caller.file, caller.line);
  if (axes.size() != shape().size()) {
    throw ShapeError(message(ops::heading("permute"), "got the axes ", axes, " for shape ", shape(),
                             "; name each of its ", ndim(), " axes once", roles::note({*this})));
  }
  return primitives::move(*this, symbolic::Permute{ops::resolve_axes("permute", axes, shape())});
}

Tensor Tensor::transpose(int first, int second, Caller caller) const {
  std::vector<int> axes = ops::resolve_axes("transpose", {}, shape());
  first = ops::resolve_axis("transpose", first, shape());
  second = ops::resolve_axis("transpose", second, shape());
  std::swap(axes[first], axes[second]);
  return permute(axes, caller);
}

Tensor Tensor::expand(const Shape& shape) const {
  Shape resolved = shape;
  for (int back = 1; back <= std::min<int>(ndim(), static_cast<int>(shape.size())); ++back) {
    Size& size = resolved[shape.size() - back];
    if (size == -1) size = this->shape(-back);
  }
  return ops::checked_broadcast("expand", *this, resolved);
}

Tensor Tensor::flip(const Axes& axes) const {
  std::vector<int> resolved = ops::resolve_axes("flip", axes, shape());
  std::erase_if(resolved, [this](int axis) { return shape(axis) == 1; });
  std::ranges::sort(resolved);
  return primitives::move(*this, symbolic::Flip{std::move(resolved)});
}

Tensor Tensor::shrink(const SizePairs& ranges) const {
  check_one_pair_per_axis("shrink", ranges, shape());
  for (int axis = 0; axis < ndim(); ++axis) {
    const auto& [start, stop] = ranges[axis];
    if (!provably_at_most(0, start) || !provably_at_most(start, stop) ||
        !provably_at_most(stop, shape(axis))) {
      throw ShapeError(message(ops::heading("shrink"), "the range ", Shape{start, stop},
                               " is not inside axis ", axis, " of shape ", shape(),
                               "; keep 0 <= start <= stop <= ", shape(axis), roles::note({*this})));
    }
  }
  return primitives::move(*this, symbolic::Shrink{ranges});
}

Tensor Tensor::pad(const SizePairs& widths, const Scalar& value) const {
  check_one_pair_per_axis("pad", widths, shape());
  Shape padded = shape();
  for (int axis = 0; axis < ndim(); ++axis) {
    const auto& [before, after] = widths[axis];
    if (!provably_at_most(0, before) || !provably_at_most(0, after)) {
      throw ShapeError(message(ops::heading("pad"), "the widths ", Shape{before, after},
                               " for axis ", axis, " of shape ", shape(),
                               " must not be negative; slice to crop"));
    }
    for (const Size& width : {before, after}) {  // Their sum could overflow.
      ops::check_shape("pad", ops::splice(shape(), axis, {width}), {shape()});
    }
    padded[axis] = before + padded[axis] + after;
  }
  ops::check_shape("pad", padded, {shape()});
  return primitives::pad(*this, widths, ops::to_tensor("pad", value, dtype(), device()));
}

}  // namespace quorem
