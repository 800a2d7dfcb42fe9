#include "core/tensor/checks.h"

#include <algorithm>
#include <numeric>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/runtime/graph/node.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/roles/roles.h"
#include "quorem/errors.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::ops {
namespace {

constexpr size_t kMostAxes = 64;
/// So that bytes, and the sum of a few addresses, fit int64.
constexpr int64_t kMostElements = int64_t{1} << 59;

symbolic::Interval range_of(const Size& size) {
  return size.is_constant() ? symbolic::Interval{size.offset(), size.offset()}
                            : symbolic::bounds(size);
}

}  // namespace

void check_shape(std::string_view operation, const Shape& shape,
                 std::initializer_list<std::reference_wrapper<const Shape>> sources) {
  const auto refuse = [&](const auto&... reason) {
    std::string origin;
    for (const Shape& source : sources)
      origin += message(origin.empty() ? " of " : " and ", source);
    return ShapeError(
        message(called_operation(operation), origin, ": the shape ", shape, reason...));
  };
  if (shape.size() > kMostAxes) {
    throw ShapeError(message(heading(operation), shape.size(), " axes are more than the limit of ",
                             kMostAxes, "; merge some with reshape"));
  }
  int64_t count = 1;
  for (const Size& size : shape) {
    const auto [lower, upper] = range_of(size);
    if (lower < 0)
      throw refuse(" has a size that ", size.is_constant() ? "is" : "may be", " negative");
    if (__builtin_mul_overflow(count, std::max<int64_t>(upper, 1), &count) ||
        count > kMostElements) {
      throw refuse(" overflows; a tensor has at most 2**59 elements");
    }
  }
}

int resolve_axis(std::string_view operation, int axis, const Shape& shape, int added) {
  const int count = static_cast<int>(shape.size()) + added;
  if (axis < -count || axis >= count) {
    throw AxisError(message(heading(operation), "axis ", axis, " is out of range for shape ", shape,
                            count == 0 ? ", which has no axes"
                                       : message("; give one from ", -count, " to ", count - 1)));
  }
  return axis < 0 ? axis + count : axis;
}

std::vector<int> resolve_axes(std::string_view operation, const Axes& axes, const Shape& shape) {
  const OperationScope scope(operation);
  std::vector<int> resolved;
  const std::optional<std::vector<int>>& given = axes.list();
  if (!given) {
    resolved.resize(shape.size());
    std::iota(resolved.begin(), resolved.end(), 0);
    return resolved;
  }
  for (const int axis : *given) {
    resolved.push_back(resolve_axis(operation, axis, shape));
    if (std::ranges::count(resolved, resolved.back()) > 1) {
      throw ShapeError(message(heading(operation), "the axes ", *given, " name axis ",
                               resolved.back(), " of shape ", shape, " twice; name each once"));
    }
  }
  return resolved;
}

Shape broadcast_shapes(std::string_view operation, const Shape& first, const Shape& second,
                       int skipped) {
  if (skipped == 0 && first == second) return first;
  const bool first_is_longer = first.size() >= second.size();
  const Shape& longer = first_is_longer ? first : second;
  const Shape& shorter = first_is_longer ? second : first;
  Shape shape(longer.begin(), longer.end() - skipped);
  const size_t added = longer.size() - shorter.size();
  for (size_t axis = added; axis < shape.size(); ++axis) {
    const Size& size = shorter[axis - added];
    if (shape[axis] == 1) {
      shape[axis] = size;
    } else if (size != 1 && !graph::provably_equal(size, shape[axis])) {
      throw ShapeError(message(heading(operation), "shapes ", first, " and ", second,
                               " do not broadcast, since ", first_is_longer ? shape[axis] : size,
                               " meets ", first_is_longer ? size : shape[axis], " at axis ",
                               static_cast<int>(axis) - std::ssize(longer),
                               "; sizes must be equal or 1, so reshape or add an axis"));
    }
  }
  check_shape(operation, shape, {first, second});
  return shape;
}

bool broadcasts_to(const Shape& shape, const Shape& target) {
  return shape.size() <= target.size() && std::equal(shape.rbegin(), shape.rend(), target.rbegin(),
                                                     [](const Size& size, const Size& wanted) {
                                                       return size == 1 ||
                                                              graph::provably_equal(size, wanted);
                                                     });
}

Tensor checked_broadcast(std::string_view operation, const Tensor& x, const Shape& target) {
  if (!broadcasts_to(x.shape(), target)) {
    throw ShapeError(message(heading(operation), "shape ", x.shape(), " does not broadcast to ",
                             target, "; only axes of size 1 can grow, and new axes come first",
                             roles::note({x})));
  }
  check_shape(operation, target, {x.shape()});
  return primitives::broadcast(x, target);
}

Shape splice(const Shape& shape, int position, const Shape& sizes) {
  Shape result(shape.begin(), shape.begin() + position);
  result.insert(result.end(), sizes.begin(), sizes.end());
  result.insert(result.end(), shape.begin() + position + 1, shape.end());
  return result;
}

backends::Device& common_device(std::string_view operation, std::span<const Tensor> tensors) {
  backends::Device& device = tensors.front().node()->device();
  for (const Tensor& tensor : tensors) {
    if (&tensor.node()->device() != &device) {
      throw DeviceError(heading(operation) + "the tensors are on " + device.name() + " and " +
                        tensor.device().name() + "; move one with to_device");
    }
  }
  return device;
}

}  // namespace quorem::ops
