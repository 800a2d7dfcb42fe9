#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/indexing/indices.h"
#include "core/tensor/checks.h"
#include "core/tensor/forwarding.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "core/tensor/roles/propagation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/symbolic/simplify.h"
#include "quorem/tensor.h"

namespace quorem {
namespace {

using graph::provably_at_most;
using symbolic::simplify;

/// Every `step`th of the elements from `start` up to `stop`, perhaps counted from the last.
struct Range {
  Size lowest() const { return reversed ? simplify(stop - 1 - (count - 1) * step) : start; }

  Size start;
  Size stop;
  Size count;
  int64_t step = 1;
  bool reversed = false;
};

/// A tensor in a subscript, and the axes of a selection that it stands for.
struct Pick {
  Tensor tensor;
  int axis;
  /// How many axes it covers: one, unless it is a mask with several.
  int axes;

  bool is_mask() const { return tensor.dtype() == DType::Bool; }
};

/// A subscript resolved against a shape.
struct Selection {
  /// One for each axis of the tensor. Indices in a tensor leave theirs whole.
  std::vector<Range> ranges;
  /// Without the axes that integers drop, and with those that NewAxis and a 0-d mask add.
  Shape shape;
  /// For each axis of `shape`, the axis of the tensor that it is, or -1.
  std::vector<int> sources;
  std::vector<Pick> picks;
  /// Where the axes of the indices go in the result.
  int position = 0;
};

/// Counted from zero, but not yet limited to the axis.
Size from_start(const Size& position, const Size& size) {
  if (provably_at_most(0, position)) return position;
  if (provably_at_most(position, -1)) return position + size;
  throw ShapeError(
      message(ops::heading("indexing"), position, " may or may not be negative; narrow its Dim"));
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

/// Replaces a `size` of the form `max(rest, 0)` by `rest` in `length`, so that a slice of a slice
/// has as simple a size as one slice. Where the two differ, the slice is empty either way.
Size without_inner_clamp(const Size& length, const Size& size) {
  if (size.kind() != Size::Kind::Maximum || size.operands()[1] != 0) return length;
  Size result = length.offset();
  for (const auto& [coefficient, atom] : length.terms()) {
    result = result + coefficient * (atom == size ? size.operands()[0] : atom);
  }
  return result;
}

/// The part from `first` to `last` of an axis. Its length is written the same way wherever the part
/// lies, so that `x[2:]` and `x[:-2]` have one shape even if a Dim may be less than 2.
std::pair<Size, Size> overlap(const Size& first, const Size& last, const Size& size) {
  const Size low = clamp(first, 0, size);
  const Size high = clamp(last, 0, size);
  if (provably_at_most(high, low)) return {0, 0};
  const auto plain = [&](const Size& length) { return without_inner_clamp(length, size); };
  const Size most =
      lesser(lesser(plain(last - first), plain(last)), lesser(plain(size - first), plain(size)));
  const Size length = provably_at_most(0, most) ? most : symbolic::maximum(most, 0);
  if (provably_at_most(low + length, size)) return {low, low + length};
  if (provably_at_most(length, high)) return {high - length, high};
  return {low, provably_at_most(low, high) ? high : symbolic::maximum(low, high)};
}

Range resolve(const Slice& slice, const Size& size) {
  if (slice.step == 0) throw ShapeError(ops::heading("indexing") + "a slice's step cannot be 0");
  // Nothing larger selects more, and the arithmetic below cannot overflow.
  constexpr int64_t kFar = int64_t{1} << 60;
  const bool reversed = slice.step < 0;
  const int64_t step = std::abs(std::clamp(slice.step, -kFar, kFar));
  // A reversed slice covers the elements after its stop, up to and including its start.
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
  return {low, high, count, step, reversed};
}

Range resolve(const Size& position, int axis, const Shape& shape) {
  const Size start = from_start(position, shape[axis]);
  if (!provably_at_most(0, start) || !provably_at_most(start, shape[axis] - 1)) {
    const bool is_certain = position.is_constant() && shape[axis].is_constant();
    throw IndexError(message(ops::heading({}), "index ", position, is_certain ? " is" : " may be",
                             " out of range for axis ", axis, " of shape ", shape));
  }
  return {start, start + 1, 1};
}

int axes_used_by(const Subscript& subscript) {
  if (const auto* tensor = std::get_if<Tensor>(&subscript)) {
    return tensor->dtype() == DType::Bool ? tensor->ndim() : 1;
  }
  return std::holds_alternative<Size>(subscript) || std::holds_alternative<Slice>(subscript) ? 1
                                                                                             : 0;
}

/// The mask's axes must be those of `x` from `first`. As in NumPy, an empty one fits any.
void check_mask(const Tensor& mask, const Tensor& x, int first) {
  ops::common_device("indexing", std::vector{x, mask});
  for (int axis = 0; axis < mask.ndim(); ++axis) {
    if (mask.shape(axis) == 0) continue;
    if (!graph::provably_equal(mask.shape(axis), x.shape(first + axis))) {
      throw IndexError(message("a mask of shape ", mask.shape(), " does not match shape ",
                               x.shape(), " from axis ", first));
    }
    if (mask.roles() == nullptr || x.roles() == nullptr) continue;
    const roles::Axis& expected = x.roles()->axes[first + axis];
    if (!roles::unify(expected, mask.roles()->axes[axis])) {
      throw RoleError(
          roles::conflict(message("a mask: axis ", axis), expected, mask.roles()->axes[axis]));
    }
  }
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

Selection select(const Tensor& x, const std::vector<Subscript>& subscripts) {
  const Shape& shape = x.shape();
  int used = 0;
  int ellipses = 0;
  for (const Subscript& subscript : subscripts) {
    used += axes_used_by(subscript);
    ellipses += std::holds_alternative<Ellipsis>(subscript) ? 1 : 0;
  }
  if (used > x.ndim()) throw IndexError(message(used, " indices are too many for shape ", shape));
  if (ellipses > 1) throw IndexError("a subscript may have only one `...`");

  Selection selection;
  const auto axis = [&] { return static_cast<int>(selection.ranges.size()); };
  const auto keep = [&](const Slice& slice) {
    selection.sources.push_back(axis());
    selection.ranges.push_back(resolve(slice, shape[axis()]));
    selection.shape.push_back(selection.ranges.back().count);
  };
  const auto insert = [&] {
    selection.sources.push_back(-1);
    selection.shape.emplace_back(1);
  };
  for (const Subscript& subscript : subscripts) {
    if (const auto* position = std::get_if<Size>(&subscript)) {
      selection.ranges.push_back(resolve(*position, axis(), shape));
    } else if (const auto* slice = std::get_if<Slice>(&subscript)) {
      keep(*slice);
    } else if (const auto* tensor = std::get_if<Tensor>(&subscript)) {
      const int count = axes_used_by(subscript);
      selection.picks.push_back(
          {*tensor, static_cast<int>(selection.shape.size()), std::max(count, 1)});
      if (selection.picks.back().is_mask()) check_mask(*tensor, x, axis());
      if (count == 0) insert();
      for (int k = 0; k < count; ++k) keep({});
    } else if (std::holds_alternative<NewAxis>(subscript)) {
      insert();
    } else {
      for (int k = used; k < x.ndim(); ++k) keep({});
    }
  }
  while (axis() < x.ndim()) keep({});
  ops::check_shape("indexing", selection.shape);
  if (!selection.picks.empty() && indices_are_adjacent(subscripts)) {
    selection.position = selection.picks.front().axis;
  }
  return selection;
}

Tensor flip_reversed(const Tensor& x, const std::vector<Range>& ranges) {
  std::vector<int> axes;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (ranges[axis].reversed) axes.push_back(axis);
  }
  return x.flip(axes);
}

/// The elements that integers and slices leave.
Tensor view_of(const Tensor& x, const Selection& selection) {
  SizePairs box;
  for (const Range& range : selection.ranges) box.emplace_back(range.start, range.stop);
  const symbolic::Shrink shrink{std::move(box)};
  Tensor view = primitives::move(x, shrink);
  if (const std::optional<Tensor> origin = gradients::forwarded_slice(x, shrink)) {
    view = Tensor(origin->node(), view.roles());
  }
  view = flip_reversed(view, selection.ranges);
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const Range& range = selection.ranges[axis];
    if (range.step == 1) continue;
    view = primitives::reshape(
        primitives::move(view, symbolic::Window{.axis = axis, .step = range.step}),
        ops::splice(view.shape(), axis, {range.count}));
  }
  const Tensor shaped = primitives::reshape(view, selection.shape);
  return view.roles() ? roles::follow(shaped, view, selection.sources) : shaped;
}

/// `shape`, with the axes of `pick` replaced by one.
Shape with_one_axis(Shape shape, const Pick& pick, int first, const Size& size) {
  shape.erase(shape.begin() + first + 1, shape.begin() + first + pick.axes);
  shape[first] = size;
  return shape;
}

/// Merges the axes of `view` that each mask covers, and gives the mask as positions along them.
std::vector<ops::AxisIndices> as_indices(Tensor& view, const std::vector<Pick>& picks) {
  std::vector<ops::AxisIndices> found;
  int merged = 0;
  for (const Pick& pick : picks) {
    const int axis = pick.axis - merged;
    if (!pick.is_mask()) {
      found.push_back({axis, pick.tensor});
      continue;
    }
    ops::require_value("indexing by a mask", pick.tensor, "use `where`");
    found.push_back({axis, ops::true_positions(pick.tensor), false});
    const auto first = view.shape().begin() + axis;
    const Size elements = symbolic::element_count(Shape(first, first + pick.axes));
    view = primitives::reshape(view, with_one_axis(view.shape(), pick, axis, elements));
    merged += pick.axes - 1;
  }
  return found;
}

/// An assignment by one mask as a `where`, which needs no value of the mask. Nothing unless all the
/// elements that the mask picks get the same values.
std::optional<Tensor> blend(const Tensor& view, const Selection& selection, const Tensor& values) {
  const Pick& pick = selection.picks.front();
  if (selection.picks.size() > 1 || !pick.is_mask() || graph::is_empty(pick.tensor.shape())) {
    return std::nullopt;
  }
  const Shape unit = with_one_axis(view.shape(), pick, pick.axis, 1);
  Shape taken = ops::splice(unit, pick.axis, {});
  taken.insert(taken.begin() + selection.position, 1);
  const int aligned = selection.position + values.ndim() - static_cast<int>(taken.size());
  if (aligned >= 0 && values.shape(aligned) != 1) return std::nullopt;

  const Tensor same =
      primitives::insert_units(squeeze(ops::as_assigned(values, taken), selection.position),
                               pick.axis, ops::splice(unit, pick.axis, Shape(pick.axes, 1)));
  Shape mask_shape = pick.tensor.shape();
  mask_shape.resize(view.ndim() - pick.axis, 1);
  return where(primitives::insert_units(pick.tensor, pick.tensor.ndim(), mask_shape), same, view);
}

/// What an assignment leaves in the elements of `view_of`.
Tensor assigned(const Tensor& x, const Selection& selection, const Tensor& values) {
  if (selection.picks.empty()) return ops::as_assigned(values, selection.shape);
  Tensor view = view_of(x, selection);
  if (std::optional<Tensor> blended = blend(view, selection, values)) return *std::move(blended);
  std::vector<ops::AxisIndices> picks = as_indices(view, selection.picks);
  return ops::put_elements(view, std::move(picks), selection.position, values).unnamed();
}

}  // namespace

Tensor Tensor::operator[](const std::vector<Subscript>& subscripts) const {
  const Selection selection = select(*this, subscripts);
  Tensor view = view_of(*this, selection);
  if (selection.picks.empty()) return view;
  std::vector<ops::AxisIndices> picks = as_indices(view, selection.picks);
  return ops::take_elements(view, std::move(picks), selection.position);
}

void Tensor::set(const std::vector<Subscript>& subscripts, const Operand& values) & {
  constexpr std::string_view kName = "assignment";
  const Selection selection = select(*this, subscripts);
  Tensor source = ops::to_tensor(kName, values, dtype(), device());
  ops::common_device(kName, std::vector{*this, source});
  source = assigned(*this, selection, source);

  Shape counts;
  std::vector<Size> starts;
  std::vector<int64_t> steps;
  for (const Range& range : selection.ranges) {
    counts.push_back(range.count);
    starts.push_back(range.lowest());
    steps.push_back(range.step);
  }
  source = flip_reversed(primitives::reshape(source, counts), selection.ranges);
  *this = primitives::update(*this, source, std::move(starts), std::move(steps));
}

}  // namespace quorem
