#include "core/transforms/autodiff/rules.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <variant>

#include "core/ir/sizes.h"
#include "core/ops/indexing/scatter.h"
#include "core/tensor/forwarding.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/manipulation.h"
#include "quorem/sorting.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::gradients {
namespace {

using codegen::Operation;

/// `x[i + distance]` along `axis`, and `fill` beyond its ends.
Tensor shifted(const Tensor& x, int axis, int64_t distance, double fill) {
  SizePairs widths(x.ndim());
  widths[axis] = {std::max<int64_t>(-distance, 0), std::max<int64_t>(distance, 0)};
  const Size start = widths[axis].second;
  return primitives::narrow(x.pad(widths, fill), axis, start, start + x.shape(axis));
}

/// `x * y`, except that zero times infinity or NaN is zero.
Tensor absorbing_product(const Tensor& x, const Tensor& y) {
  const Tensor product = x * y;
  return where(((x == 0) | (y == 0)) & isnan(product), 0, product);
}

/// For each element, the product of the others along `axes`, as an exclusive prefix product times
/// an exclusive suffix product. Nothing is divided, so elements that are zero do no harm.
Tensor product_of_others(const Tensor& x, const std::vector<int>& axes) {
  std::vector<int> front(axes.size());
  std::iota(front.begin(), front.end(), 0);
  const Tensor grouped = moveaxis(x, axes, front);
  Shape merged(grouped.shape().begin() + std::ssize(axes) - 1, grouped.shape().end());
  merged[0] = symbolic::element_count(std::span(grouped.shape()).first(axes.size()));
  const Tensor line = primitives::reshape(grouped, merged);
  const auto before = [](const Tensor& elements) {
    return shifted(primitives::scan(Operation::Multiply, elements, 0), 0, -1, 1);
  };
  const Tensor others = before(line) * before(line.flip(0)).flip(0);
  // A product that has overflowed is NaN once it meets a zero.
  const Tensor is_zero = (line == 0).astype(DType::Int64);
  const Tensor has_other_zero = primitives::reduce(Operation::Add, is_zero, {0}) > is_zero;
  const Tensor products = where(has_other_zero & isnan(others), 0, others);
  return moveaxis(primitives::reshape(products, grouped.shape()), front, axes);
}

/// Solves the linear recurrence `s[i] = g[i] + x[i + 1] * s[i + 1]` along `axis` by recursive
/// doubling (a Hillis-Steele scan).
Tensor discounted_suffix_sums(Tensor g, const Tensor& x, int axis) {
  Tensor discount = shifted(x, axis, 1, 1);
  for (int64_t reach = 1; reach < symbolic::bounds(x.shape(axis)).upper; reach *= 2) {
    const Tensor later = absorbing_product(discount, shifted(g, axis, reach, 0));
    // Where both have overflowed, the longer products are taken to be the larger.
    g = where(isinf(g) & isinf(later), later, g + later).contiguous();
    discount = absorbing_product(discount, shifted(discount, axis, reach, 1)).contiguous();
  }
  return g;
}

/// The elements of `cotangent` that an Update writes.
Tensor written_elements(const Tensor& cotangent, const graph::Update& update, const Shape& shape) {
  const auto [g, starts] = origin_of_elements(cotangent, update.starts, update.steps, shape);
  const std::vector<Size> coordinates = coordinates_of(shape);
  symbolic::Position element;
  SizePairs ranges;
  bool is_box = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Size& start = starts[axis];
    element.coordinates.push_back(start + update.steps[axis] * coordinates[axis]);
    ranges.emplace_back(start, start + shape[axis]);
    is_box = is_box && update.steps[axis] == 1 && graph::provably_at_most(0, start) &&
             graph::provably_at_most(ranges.back().second, g.shape()[axis]);
  }
  return primitives::move(g, is_box ? symbolic::Movement(symbolic::Shrink{ranges})
                                    : symbolic::Reindex{coordinates, element});
}

class Rules {
 public:
  Rules(const Application& at, Cotangent& cotangent) : at_(at), cotangent_(cotangent) {}

  using Result = std::optional<Cotangent>;

  Result operator()(const graph::Move& move) const {
    return through_movement(move.movement, at_, cotangent_);
  }

  Result operator()(const graph::Elementwise& elementwise) const {
    return through_elementwise(elementwise.operation, at_, cotangent_);
  }

  Result operator()(const graph::Reduce& reduce) const {
    const Tensor& x = at_.operand();
    const Tensor g = cotangent_.total();
    Cotangent spread = whole(primitives::broadcast(g, x.shape()));
    if (reduce.operation == Operation::Add) {
      spread.is_term = true;
      return spread;
    }
    if (reduce.operation == Operation::Multiply) {
      return whole(keep_structural_zeros(spread, spread.value * product_of_others(x, reduce.axes)));
    }
    // Maximum and minimum: elements that tie share the cotangent evenly.
    const Tensor wins = (x == at_.result) | isnan(x);
    const DType wide = ops::accumulator(x.dtype());
    const Tensor share = g.astype(wide) / sum_along(wins.astype(wide), reduce.axes);
    return partial(only_where(wins, share.astype(x.dtype())));
  }

  Result operator()(const graph::Scan& scan) const {
    const Tensor g = cotangent_.total();
    if (scan.operation == Operation::Add) {
      return whole(primitives::scan(Operation::Add, g.flip(scan.axis), scan.axis).flip(scan.axis));
    }
    if (scan.operation != Operation::Multiply) {
      // Each running extreme is a copy of the latest element that was one.
      const Tensor& x = at_.operand();
      const Tensor positions = primitives::coordinate(x.shape(), scan.axis, x.device());
      const Tensor sources = primitives::scan(
          Operation::Maximum, where((x == at_.result) | isnan(x), positions, 0), scan.axis);
      return partial(ops::scatter_sum(zeros_like(x), sources, g, scan.axis, false));
    }
    return whole(absorbing_product(discounted_suffix_sums(g, at_.operand(), scan.axis),
                                   shifted(at_.result, scan.axis, -1, 1)));
  }

  Result operator()(const graph::Sort& sort) const {
    const Tensor& x = at_.operand();
    return partial(primitives::scatter(zeros_like(x), argsort(x, sort.axis), cotangent_.total(),
                                       {.axis = sort.axis, .checked = false}));
  }

  Result operator()(const graph::Gather& gather) const {
    const Tensor& source = at_.operands[0];
    const Tensor& indices = at_.operands[1];
    const Tensor g = cotangent_.total();
    if (indices.shape(gather.axis) != 1) {
      return partial(ops::scatter_sum(zeros_like(source), indices, g, gather.axis, gather.checked));
    }
    // With one index for each line, as for a label, a one-hot comparison fuses where a scatter
    // would not. Gathering the positions checks the indices, and resolves negative ones.
    const Tensor positions = primitives::coordinate(source.shape(), gather.axis, g.device());
    const Tensor picked = primitives::gather(positions, indices, gather.axis, gather.checked);
    return partial(only_where(positions == picked, g));
  }

  Result operator()(const graph::Scatter& scatter) const {
    const Tensor& indices = at_.operands[1];
    const Tensor g = cotangent_.total();
    if (at_.wanted == 0) {
      if (scatter.adds) return whole(g);
      return partial(primitives::scatter(g, indices, zeros_like(at_.operands[2]), scatter));
    }
    const auto take = [&](const Tensor& x) {
      return primitives::gather(x, indices, scatter.axis, scatter.checked);
    };
    if (scatter.adds) return whole(take(g));
    const Tensor positions = primitives::coordinate(indices.shape(), scatter.axis, g.device());
    const Tensor winners =
        primitives::scatter(zeros_like(g, DType::Int64), indices, positions, scatter);
    return partial(only_where(take(winners) == positions, take(g)));
  }

  Result operator()(const graph::Concat& concat) const {
    Size start = 0;
    for (const Tensor& part : at_.operands.first(at_.wanted)) {
      start = start + part.shape(concat.axis);
    }
    return whole(primitives::narrow(cotangent_.total(), concat.axis, start,
                                    start + at_.operand().shape(concat.axis)));
  }

  Result operator()(const graph::Update& update) const {
    const Tensor& values = at_.operands[1];
    const Tensor g = cotangent_.total();
    if (at_.wanted == 1) return whole(written_elements(g, update, values.shape()));
    return partial(primitives::update(g, zeros_like(values), update.starts, update.steps));
  }

  Result operator()(const graph::Contiguous& /*contiguous*/) const {
    return whole(cotangent_.total());
  }

  Result operator()(const graph::Complex& /*complex*/) const {
    return whole(primitives::part(cotangent_.total(), at_.wanted == 1));
  }

  Result operator()(const graph::Part& part) const {
    const Tensor g = cotangent_.total();
    const Tensor zero = zeros_like(g);
    return whole(part.is_imaginary ? primitives::complex(zero, g) : primitives::complex(g, zero));
  }

  /// The adjoint of the transform is its inverse, unscaled.
  Result operator()(graph::Fourier fourier) const {
    if (at_.wanted != 0) return std::nullopt;
    fourier.inverse = !fourier.inverse;
    const Tensor g = cotangent_.total();
    return whole(primitives::make(fourier, g.dtype(), g.shape(), {g, at_.operands[1]}));
  }

  Result operator()(const graph::LibraryCall& call) const {
    const std::optional<Tensor> found = through_routine(call.routine, at_, cotangent_.total());
    return found ? Result(whole(*found)) : std::nullopt;
  }

  /// The other primitives have no float operand, so no cotangent should reach them.
  template <class Primitive>
  Result operator()(const Primitive& primitive) const {
    throw std::logic_error("grad: no rule for " + graph::to_string(graph::Primitive(primitive)));
  }

 private:
  /// A cotangent that has structural zeros only if the result's does.
  Cotangent whole(Tensor value) const {
    return {.value = std::move(value), .has_structural_zeros = cotangent_.any_structural_zeros()};
  }
  static Cotangent partial(Tensor value) {
    return {.value = std::move(value), .has_structural_zeros = true};
  }

  const Application& at_;
  Cotangent& cotangent_;
};

}  // namespace

std::optional<Cotangent> pull_back(const graph::Primitive& primitive, const Application& at,
                                   Cotangent& cotangent) {
  return std::visit(Rules(at, cotangent), primitive);
}

}  // namespace quorem::gradients
