#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/graph/sizes.h"
#include "core/message.h"
#include "core/ops/checks.h"
#include "core/ops/gather.h"
#include "core/ops/primitives.h"
#include "core/ops/promotion.h"
#include "core/roles/propagation.h"
#include "core/runtime/realize.h"
#include "quorem/errors.h"
#include "quorem/symbolic/simplify.h"
#include "quorem/tensor.h"

namespace quorem {
namespace {

using graph::provably_at_most;
using symbolic::simplify;

/// The cells `start, start + step, ...` before `stop`, perhaps taken from the last.
struct Range {
  Size start;
  Size stop;
  Size count;
  int64_t step = 1;
  bool reversed = false;
};

/// A subscript resolved against a shape.
struct Selection {
  /// One for each axis of the tensor. Indices in a tensor leave theirs whole.
  std::vector<Range> ranges;
  /// Without the axes that integers drop, and with those that NewAxis adds.
  Shape shape;
  /// By the axes of `shape`.
  std::vector<ops::AxisIndices> picks;
  /// Where the axes of the indices go in the result.
  int position = 0;
};

/// Counted from zero, but not yet limited to the axis.
Size from_start(const Size& position, const Size& size) {
  if (provably_at_most(0, position)) return position;
  if (provably_at_most(position, -1)) return position + size;
  throw ShapeError(message("indexing: ", position, " may or may not be negative; narrow its Dim"));
}

Size lesser(const Size& left, const Size& right) {
  if (provably_at_most(left, right)) return left;
  return provably_at_most(right, left) ? right : symbolic::minimum(left, right);
}

Size clamp(const Size& value, const Size& lower, const Size& upper) {
  if (provably_at_most(value, lower)) return lower;
  if (provably_at_most(upper, value)) return upper;
  return simplify(symbolic::minimum(symbolic::maximum(value, lower), upper));
}

/// The part from `first` to `last` of an axis. Its length is written the same way wherever the part
/// lies, so that `x[2:]` and `x[:-2]` have one shape even if a Dim may be less than 2.
std::pair<Size, Size> overlap(const Size& first, const Size& last, const Size& size) {
  const Size low = clamp(first, 0, size);
  const Size high = clamp(last, 0, size);
  if (provably_at_most(high, low)) return {0, 0};
  const Size most = lesser(lesser(last - first, last), lesser(size - first, size));
  const Size length = provably_at_most(0, most) ? most : symbolic::maximum(most, 0);
  if (provably_at_most(low + length, size)) return {low, low + length};
  if (provably_at_most(length, high)) return {high - length, high};
  return {low, provably_at_most(low, high) ? high : symbolic::maximum(low, high)};
}

Range resolve(const Slice& slice, const Size& size) {
  if (slice.step == 0) throw ShapeError("indexing: a slice's step cannot be 0");
  // Nothing larger selects more, and the arithmetic below cannot overflow.
  constexpr int64_t kFar = int64_t{1} << 60;
  const bool reversed = slice.step < 0;
  const int64_t step = std::abs(std::clamp(slice.step, -kFar, kFar));
  // A reversed slice covers the cells after its stop, up to and including its start.
  const auto edge = [&](const std::optional<Size>& given, const Size& otherwise) {
    if (!given) return otherwise;
    const Size near = given->is_constant() ? std::clamp(given->offset(), -kFar, kFar) : *given;
    return from_start(near, size) + (reversed ? 1 : 0);
  };
  const auto [low, high] = overlap(edge(reversed ? slice.stop : slice.start, 0),
                                   edge(reversed ? slice.start : slice.stop, size), size);
  if (low == high) return {0, 0, 0};

  const Size count = simplify(ceil_divide(high - low, step));
  if (count == 1) return reversed ? Range{high - 1, high, 1} : Range{low, low + 1, 1};
  if (reversed && step > 1 && !provably_at_most(1, count)) {
    throw ShapeError(message("indexing: a reversed, strided slice of an axis of size ", size,
                             " may be empty; raise the Dim's lower bound"));
  }
  return {reversed ? simplify(high - 1 - (count - 1) * step) : low, high, count, step, reversed};
}

Range resolve(const Size& position, int axis, const Shape& shape) {
  const Size start = from_start(position, shape[axis]);
  if (!provably_at_most(0, start) || !provably_at_most(start, shape[axis] - 1)) {
    const bool is_certain = position.is_constant() && shape[axis].is_constant();
    throw IndexError(message("index ", position, is_certain ? " is" : " may be",
                             " out of range for axis ", axis, " of shape ", shape));
  }
  return {start, start + 1, 1};
}

template <class Alternative>
int count_of(const std::vector<Subscript>& subscripts) {
  return static_cast<int>(std::ranges::count_if(subscripts, [](const Subscript& subscript) {
    return std::holds_alternative<Alternative>(subscript);
  }));
}

// As in NumPy, the indices' axes stand where the indices did, unless something lies between two of
// them; integers count as indices here.
bool indices_are_adjacent(const std::vector<Subscript>& subscripts) {
  const auto is_index = [](const Subscript& subscript) {
    return std::holds_alternative<Size>(subscript) || std::holds_alternative<Tensor>(subscript);
  };
  const auto first = std::ranges::find_if(subscripts, is_index);
  const auto gap = std::find_if_not(first, subscripts.end(), is_index);
  return std::none_of(gap, subscripts.end(), is_index);
}

Selection select(const Shape& shape, const std::vector<Subscript>& subscripts) {
  const int used =
      count_of<Size>(subscripts) + count_of<Slice>(subscripts) + count_of<Tensor>(subscripts);
  const int spare = static_cast<int>(shape.size()) - used;
  if (spare < 0) throw IndexError(message(used, " indices are too many for shape ", shape));
  if (count_of<Ellipsis>(subscripts) > 1) throw IndexError("a subscript may have only one `...`");

  Selection selection;
  const auto axis = [&] { return static_cast<int>(selection.ranges.size()); };
  const auto keep = [&](const Slice& slice) {
    selection.ranges.push_back(resolve(slice, shape[axis()]));
    selection.shape.push_back(selection.ranges.back().count);
  };
  for (const Subscript& subscript : subscripts) {
    if (const auto* position = std::get_if<Size>(&subscript)) {
      selection.ranges.push_back(resolve(*position, axis(), shape));
    } else if (const auto* slice = std::get_if<Slice>(&subscript)) {
      keep(*slice);
    } else if (const auto* indices = std::get_if<Tensor>(&subscript)) {
      selection.picks.push_back({static_cast<int>(selection.shape.size()), *indices});
      keep({});
    } else if (std::holds_alternative<NewAxis>(subscript)) {
      selection.shape.emplace_back(1);
    } else {
      for (int k = 0; k < spare; ++k) keep({});
    }
  }
  while (axis() < std::ssize(shape)) keep({});
  ops::check_shape("indexing", selection.shape);
  if (!selection.picks.empty() && indices_are_adjacent(subscripts)) {
    selection.position = selection.picks.front().axis;
  }
  return selection;
}

/// For each axis of a selection, the axis of the tensor that it is, or -1.
std::vector<int> sources_of(const std::vector<Subscript>& subscripts, int rank) {
  const int spare = rank - count_of<Size>(subscripts) - count_of<Slice>(subscripts) -
                    count_of<Tensor>(subscripts);
  std::vector<int> sources;
  int axis = 0;
  for (const Subscript& subscript : subscripts) {
    if (std::holds_alternative<Size>(subscript)) {
      ++axis;
    } else if (std::holds_alternative<Ellipsis>(subscript)) {
      for (int k = 0; k < spare; ++k) sources.push_back(axis++);
    } else {
      sources.push_back(std::holds_alternative<NewAxis>(subscript) ? -1 : axis++);
    }
  }
  while (axis < rank) sources.push_back(axis++);
  return sources;
}

Tensor flip_reversed(const Tensor& x, const std::vector<Range>& ranges) {
  std::vector<int> axes;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (ranges[axis].reversed) axes.push_back(axis);
  }
  return x.flip(axes);
}

}  // namespace

Tensor Tensor::operator[](const std::vector<Subscript>& subscripts) const {
  const Selection selection = select(shape(), subscripts);
  SizePairs box;
  for (const Range& range : selection.ranges) box.emplace_back(range.start, range.stop);
  Tensor view = primitives::move(*this, symbolic::Shrink{std::move(box)});
  for (int axis = 0; axis < ndim(); ++axis) {
    const Range& range = selection.ranges[axis];
    if (range.step == 1) continue;
    view = primitives::reshape(
        primitives::move(view, symbolic::Window{.axis = axis, .step = range.step}),
        ops::splice(view.shape(), axis, {range.count}));
  }
  const Tensor cells = flip_reversed(view, selection.ranges);
  view = primitives::reshape(cells, selection.shape);
  if (cells.roles()) view = roles::follow(view, cells, sources_of(subscripts, ndim()));
  return selection.picks.empty() ? view
                                 : ops::take_cells(view, selection.picks, selection.position);
}

void Tensor::set(const std::vector<Subscript>& subscripts, const Operand& values) & {
  constexpr std::string_view kName = "assignment";
  const Selection selection = select(shape(), subscripts);
  if (!selection.picks.empty()) {
    throw IndexError(
        "assignment takes integers and slices, not tensors of indices; write by a mask with "
        "`where`");
  }
  Tensor source = ops::to_tensor(kName, values, dtype(), device());
  runtime::common_device(kName, std::vector{*this, source});
  // NumPy drops leading axes of size 1.
  while (source.shape().size() > selection.shape.size() && source.shape(0) == 1) {
    source = primitives::reshape(source, ops::splice(source.shape(), 0, {}));
  }
  source = ops::checked_broadcast(kName, source, selection.shape);

  Shape counts;
  std::vector<Size> starts;
  std::vector<int64_t> steps;
  for (const Range& range : selection.ranges) {
    counts.push_back(range.count);
    starts.push_back(range.start);
    steps.push_back(range.step);
  }
  source = flip_reversed(primitives::reshape(source, counts), selection.ranges);
  *this = primitives::update(*this, source, std::move(starts), std::move(steps));
}

}  // namespace quorem
