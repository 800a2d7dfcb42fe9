// VJPs of the movements. A movement is linear, so its VJP is its transpose.

#include <algorithm>
#include <numeric>
#include <variant>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/equations/lowering.h"
#include "core/ops/indexing/scatter.h"
#include "core/tensor/checks.h"
#include "core/tensor/primitives.h"
#include "core/transforms/autodiff/rules.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/manipulation.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::gradients {
namespace {

using symbolic::Index;
using symbolic::Predicate;

Tensor zero_of(const Tensor& x) { return zeros({}, x.dtype(), x.device()); }

/// Applies one movement to both the value and the factor.
template <class Change>
Cotangent moved(Cotangent cotangent, Change change) {
  cotangent.value = change(cotangent.value);
  if (cotangent.factor) cotangent.factor = change(*cotangent.factor);
  return cotangent;
}

/// Reshapes the node's axes to `leading`, and keeps the summed axes after them.
Cotangent reshaped(const Cotangent& cotangent, Shape leading) {
  const Shape& shape = cotangent.value.shape();
  leading.insert(leading.end(), shape.end() - cotangent.summed, shape.end());
  return moved(cotangent, [&](const Tensor& x) { return primitives::reshape(x, leading); });
}

Cotangent permuted(const Cotangent& cotangent, std::vector<int> leading) {
  while (std::ssize(leading) < cotangent.value.ndim()) {
    leading.push_back(static_cast<int>(leading.size()));
  }
  return moved(cotangent,
               [&](const Tensor& x) { return primitives::move(x, symbolic::Permute{leading}); });
}

Cotangent transposed(const symbolic::Reshape& /*reshape*/, const Application& at,
                     const Cotangent& cotangent) {
  return reshaped(cotangent, at.operand().shape());
}

std::vector<int> inverse_of(const std::vector<int>& order) {
  std::vector<int> inverse(order.size());
  for (int axis = 0; axis < std::ssize(inverse); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

/// An order for the axes of a contraction's result, of `shape`. If it ends in a few elements of one
/// factor, such as a window's taps, they join that factor's other axes, so that vectors run along a
/// longer line. `factor` is the shape that one of the factors is broadcast from.
std::vector<int> storage_order(const Shape& shape, const Shape& factor) {
  constexpr int64_t kFewElements = 32;
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  const auto next_run = [&](auto run) {
    return std::find_if(run, order.rend(), [&](int axis) {
      return shape[axis] != 1 && (factor[axis] == 1) != (factor[*run] == 1);
    });
  };
  const auto last =
      std::find_if(order.rbegin(), order.rend(), [&](int axis) { return shape[axis] != 1; });
  const auto middle = next_run(last);
  const auto first = next_run(middle);
  const Size elements = symbolic::element_count(std::span(shape).last(middle - order.rbegin()));
  if (first != order.rend() && graph::provably_at_most(elements, kFewElements)) {
    std::rotate(order.rbegin(), middle, first);
  }
  return order;
}

/// The cotangent, summed to the `shape` that its node was broadcast from.
Cotangent summed_to(const Shape& shape, const Cotangent& cotangent) {
  const std::optional<Shape> factor =
      cotangent.factor ? broadcast_from(*cotangent.factor) : std::nullopt;
  const std::vector<int> order = storage_order(shape, factor.value_or(shape));
  Cotangent sums = permuted(cotangent.settled(), order);
  std::vector<int> repeated;
  for (int axis = 0; axis < std::ssize(order); ++axis) {
    if (shape[order[axis]] == 1) repeated.push_back(axis);
  }
  sums.value = sum_along(sums.value, repeated);
  return permuted(sums, inverse_of(order));
}

Cotangent transposed(const symbolic::Permute& permute, const Application& /*at*/,
                     const Cotangent& cotangent) {
  return permuted(cotangent, inverse_of(permute.axes));
}

Cotangent transposed(const symbolic::Flip& flip, const Application& /*at*/,
                     const Cotangent& cotangent) {
  return moved(cotangent, [&](const Tensor& x) { return primitives::move(x, flip); });
}

Cotangent transposed(const symbolic::Expand& /*expand*/, const Application& at,
                     Cotangent cotangent) {
  const Shape& shape = at.operand().shape();
  std::vector<int> order;
  std::vector<int> repeated;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    (shape[axis] == 1 && at.result.shape(axis) != 1 ? repeated : order).push_back(axis);
  }
  order.insert(order.end(), repeated.begin(), repeated.end());
  cotangent.summed += static_cast<int>(repeated.size());
  return reshaped(permuted(cotangent, order), shape);
}

Cotangent transposed(const symbolic::Shrink& shrink, const Application& at,
                     const Cotangent& cotangent) {
  SizePairs widths;
  for (int axis = 0; axis < at.result.ndim(); ++axis) {
    const auto& [start, stop] = shrink.ranges[axis];
    widths.emplace_back(start, at.operand().shape(axis) - stop);
  }
  const Tensor& g = cotangent.value;
  return {.value = primitives::pad(g, widths, zero_of(g)), .has_structural_zeros = true};
}

Cotangent transposed(const symbolic::Pad& pad, const Application& at, Cotangent cotangent) {
  SizePairs ranges;
  for (int axis = 0; axis < at.result.ndim(); ++axis) {
    const Size& before = pad.widths[axis].first;
    ranges.emplace_back(before, before + at.operand().shape(axis));
  }
  cotangent.value = primitives::move(cotangent.value, symbolic::Shrink{ranges});
  return cotangent;
}

/// One of the two axes that a Window makes: `count` elements, `stride` apart in its operand.
struct Progression {
  Size count;
  int64_t stride;
};

/// The ways to write an element as `outer.stride*a + inner.stride*b`, one for each value of `term`.
struct Decomposition {
  Decomposition(const Index& element, const Index& term, const Progression& outer,
                const Progression& inner) {
    if (inner.stride == 1) {
      a = floor_divide(element, outer.stride) - term;
      b = remainder(element, outer.stride) + outer.stride * term;
    } else {
      const Index rest = element - inner.stride * term;
      a = floor_divide(rest, outer.stride);
      b = term;
      is_whole = symbolic::less_equal(remainder(rest, outer.stride), 0);
    }
  }

  static Size terms(const Progression& outer, const Progression& inner) {
    return inner.stride == 1 ? symbolic::simplify(ceil_divide(inner.count, outer.stride))
                             : inner.count;
  }

  Index a;
  Index b;
  Predicate is_whole;
};

Predicate is_below(const Index& index, const Size& count) {
  return symbolic::less_equal(0, index) & symbolic::less(index, count);
}

Index clamped(const Index& index, const Size& count) {
  return symbolic::minimum(symbolic::maximum(index, 0), count - 1);
}

// Each element gathers from the windows that hold it, so nothing is scattered. The axis within a
// window becomes one more to sum over.
Cotangent transposed(const symbolic::Window& window, const Application& at, Cotangent cotangent) {
  const int within = at.operand().ndim();
  const Progression windows{at.result.shape(window.axis), window.step};
  const Progression taps{window.size, window.dilation};
  if (cotangent.factor && !graph::provably_at_most(1, windows.count)) {
    cotangent = cotangent.settled();
  }
  const Size over_taps = Decomposition::terms(windows, taps);
  const Size over_windows = Decomposition::terms(taps, windows);
  const bool sums_windows = graph::provably_at_most(over_windows + 1, over_taps);

  Shape shape = cotangent.value.shape();
  shape[window.axis] = at.operand().shape(window.axis);
  shape[within] = sums_windows ? over_windows : over_taps;
  const std::vector<Index> coordinates = coordinates_of(shape);
  // Counting the terms backwards makes the elements that they read run forwards, as in any window.
  const Index term = shape[within] == 1 ? 0 : shape[within] - 1 - coordinates[within];
  const Decomposition parts(coordinates[window.axis], term, sums_windows ? taps : windows,
                            sums_windows ? windows : taps);
  const Index& which = sums_windows ? parts.b : parts.a;
  const Index& tap = sums_windows ? parts.a : parts.b;
  const auto read = [&](const Tensor& x, const Index& at_window, const Index& at_tap,
                        const Predicate& valid) {
    symbolic::Position element{coordinates, valid};
    element.coordinates[window.axis] = at_window;
    element.coordinates[within] = at_tap;
    return primitives::reindex(x, {coordinates, simplify(element)}, zero_of(x));
  };

  const Predicate has_window = is_below(which, windows.count) & parts.is_whole;
  const Predicate has_tap = is_below(tap, taps.count);
  if (cotangent.factor) {
    // The value is padded along the windows and the factor along the taps, so that neither comes to
    // depend on the other's loops. One zero makes the product zero, so the other index is clamped.
    cotangent.value = read(cotangent.value, which, clamped(tap, taps.count), has_window);
    cotangent.factor = read(*cotangent.factor, clamped(which, windows.count), tap, has_tap);
  } else {
    cotangent.value = read(cotangent.value, which, tap, has_window & has_tap);
  }
  ++cotangent.summed;
  cotangent.has_structural_zeros |= window.step != 1 || window.dilation != 1;
  return cotangent;
}

Cotangent transposed(const symbolic::Reindex& reindex, const Application& at,
                     const Cotangent& cotangent) {
  const Shape& shape = at.operand().shape();
  const Device device = at.result.device();
  Tensor g = cotangent.value;
  Tensor address = equations::values_of(
      simplify(symbolic::flatten(reindex.source.coordinates, shape)), reindex.coordinates, device);
  if (!reindex.source.valid.is_true()) {
    const Tensor valid = equations::truth_of(reindex.source.valid, reindex.coordinates, device);
    g = only_where(valid, g);
    address = only_where(valid, address);
  }
  const Tensor sums =
      ops::scatter_sum(zeros({symbolic::element_count(shape)}, g.dtype(), device),
                       ravel(primitives::broadcast(address, g.shape())), ravel(g), 0,
                       /*checked=*/false);
  return {.value = primitives::reshape(sums, shape), .has_structural_zeros = true};
}

/// The cotangent of the padding value: the sum of `g` over the elements that it fills.
Tensor padding_cotangent(const symbolic::Movement& movement, const Application& at,
                         const Tensor& g) {
  const Tensor outside = ones({}, DType::Bool, g.device());
  const Tensor inside = zeros(at.operands[0].shape(), DType::Bool, g.device());
  const auto* pad = std::get_if<symbolic::Pad>(&movement);
  const Tensor is_padding =
      pad != nullptr ? primitives::pad(inside, pad->widths, outside)
                     : primitives::reindex(inside, std::get<symbolic::Reindex>(movement), outside);
  std::vector<int> axes(g.ndim());
  std::iota(axes.begin(), axes.end(), 0);
  return primitives::reshape(sum_along(only_where(is_padding, g), axes), {});
}

}  // namespace

std::vector<Size> coordinates_of(const Shape& shape) {
  std::vector<Size> coordinates;
  for (const Size& size : shape) {
    coordinates.push_back(equations::make_coordinate(message("i", coordinates.size()), size));
  }
  return coordinates;
}

bool keeps_products(const symbolic::Movement& movement, bool operand_shows_windows) {
  // With a longer step, most of a flipped window would be zeros.
  if (const auto* window = std::get_if<symbolic::Window>(&movement)) {
    return window->step == 1 && (operand_shows_windows || window->size != 1);
  }
  return operand_shows_windows && (std::holds_alternative<symbolic::Reshape>(movement) ||
                                   std::holds_alternative<symbolic::Permute>(movement) ||
                                   std::holds_alternative<symbolic::Expand>(movement) ||
                                   std::holds_alternative<symbolic::Flip>(movement));
}

Cotangent through_movement(const symbolic::Movement& movement, const Application& at,
                           const Cotangent& cotangent) {
  if (std::holds_alternative<symbolic::Expand>(movement) && !at.shows_windows) {
    return summed_to(at.operand().shape(), cotangent);
  }
  Cotangent given = at.shows_windows && !cotangent.mask ? cotangent : cotangent.settled();
  given.is_term = false;
  if (at.wanted == 1) {
    return {.value = padding_cotangent(movement, at, given.value), .has_structural_zeros = true};
  }
  return std::visit([&](const auto& move) { return transposed(move, at, given); }, movement);
}

}  // namespace quorem::gradients
