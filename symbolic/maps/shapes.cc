// The shape that each movement gives, and the errors of those that cannot apply.

#include <algorithm>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "quorem/errors.h"
#include "quorem/symbolic/movement.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/expression/integers.h"
#include "symbolic/rules/cases.h"

namespace quorem::symbolic {
namespace {

using Pairs = std::vector<std::pair<Index, Index>>;

/// Why a movement cannot apply. `moved_shape` adds the movement and the shape.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void check_rank(size_t given, const Shape& input) {
  if (given != input.size()) {
    throw Refusal(absl::StrCat("it needs ", input.size(), " entries, one an axis, not ", given));
  }
}

void check_axes(std::span<const int> axes, const Shape& input) {
  std::vector<bool> seen(input.size());
  for (const int axis : axes) {
    if (axis < 0 || std::cmp_greater_equal(axis, input.size())) {
      throw Refusal(absl::StrCat("there is no axis ", axis));
    }
    if (seen[axis]) throw Refusal(absl::StrCat("axis ", axis, " is repeated"));
    seen[axis] = true;
  }
}

void check_sizes(const Shape& shape) {
  // An axis of size zero does not excuse the others, whose strides must still fit.
  int64_t count = 1;
  for (const Index& size : shape) {
    const Interval range = bounds(size);
    if (range.lower < 0) {
      throw Refusal(absl::StrCat("the size ", to_string(size),
                                 size.is_constant() ? " is negative" : " may be negative"));
    }
    if (__builtin_mul_overflow(count, std::max<int64_t>(range.upper, 1), &count) ||
        (range.upper == kUnbounded && !size.is_constant())) {
      throw Refusal("the element count of shape " + to_string(shape) + " overflows 64 bits");
    }
  }
}

Shape shape_after(const Reshape& reshape, const Shape& input) {
  check_sizes(reshape.shape);
  const Index before = element_count(input);
  const Index after = element_count(reshape.shape);
  if (!always_equal(before, after)) {
    throw Refusal(absl::StrCat("it has ", to_string(before), " elements, and shape ",
                               to_string(reshape.shape), " has ", to_string(after)));
  }
  return reshape.shape;
}

Shape shape_after(const Permute& permute, const Shape& input) {
  check_rank(permute.axes.size(), input);
  check_axes(permute.axes, input);
  Shape output;
  output.reserve(input.size());
  for (const int axis : permute.axes) output.push_back(input[axis]);
  return output;
}

Shape shape_after(const Shrink& shrink, const Shape& input) {
  check_rank(shrink.ranges.size(), input);
  Shape output;
  output.reserve(input.size());
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const auto& [start, stop] = shrink.ranges[axis];
    if (!never_negative(start) || !never_negative(stop - start) ||
        !never_negative(input[axis] - stop)) {
      throw Refusal(
          absl::StrCat("axis ", axis, " needs 0 <= start <= stop <= ", to_string(input[axis])));
    }
    output.push_back(simplify(stop - start));
  }
  return output;
}

Shape shape_after(const Pad& pad, const Shape& input) {
  check_rank(pad.widths.size(), input);
  Shape output;
  output.reserve(input.size());
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const auto& [before, after] = pad.widths[axis];
    if (!never_negative(before) || !never_negative(after)) {
      throw Refusal(absl::StrCat("the widths of axis ", axis, " must not be negative"));
    }
    output.push_back(before + input[axis] + after);
  }
  check_sizes(output);
  return output;
}

Shape shape_after(const Expand& expand, const Shape& input) {
  if (expand.shape.size() != input.size()) {
    throw Refusal("shape " + to_string(expand.shape) + " has another rank");
  }
  check_sizes(expand.shape);
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (input[axis] != 1 && !always_equal(input[axis], expand.shape[axis])) {
      throw Refusal(absl::StrCat("only axes of size 1 can grow to shape ", to_string(expand.shape),
                                 ", and axis ", axis, " has size ", to_string(input[axis])));
    }
  }
  return expand.shape;
}

Shape shape_after(const Flip& flip, const Shape& input) {
  check_axes(flip.axes, input);
  return input;
}

Shape shape_after(const Window& window, const Shape& input) {
  check_axes({&window.axis, 1}, input);
  if (window.step < 1 || window.dilation < 1 || !never_negative(window.size - 1)) {
    throw Refusal("the size, step and dilation must be at least 1");
  }
  const Index slack = input[window.axis] - 1 - window.dilation * (window.size - 1);
  Shape output = input;
  output[window.axis] = simplify(maximum(floor_divide(slack, window.step) + 1, 0));
  output.push_back(window.size);
  check_sizes(output);
  return output;
}

Shape shape_after(const Reindex& reindex, const Shape& input) {
  check_rank(reindex.source.coordinates.size(), input);
  Shape output;
  for (const Index& coordinate : reindex.coordinates) {
    if (coordinate.kind() != Index::Kind::Variable || coordinate.lower() != 0) {
      throw Refusal("each coordinate must be a variable that starts at 0");
    }
    output.push_back(coordinate.upper() + 1);
  }
  check_sizes(output);
  return output;
}

std::string join(const Shape& shape) {
  return absl::StrJoin(shape, ", ", [](std::string* out, const Index& x) { *out += to_string(x); });
}

std::string join(const Pairs& pairs) {
  return absl::StrJoin(pairs, ", ", [](std::string* out, const auto& pair) {
    *out += to_string(Shape{pair.first, pair.second});
  });
}

std::string describe(const Reshape& reshape) { return "reshape(" + join(reshape.shape) + ")"; }
std::string describe(const Permute& x) { return "permute(" + absl::StrJoin(x.axes, ", ") + ")"; }
std::string describe(const Shrink& shrink) { return "shrink([" + join(shrink.ranges) + "])"; }
std::string describe(const Pad& pad) { return "pad([" + join(pad.widths) + "])"; }
std::string describe(const Expand& expand) { return "expand(" + join(expand.shape) + ")"; }
std::string describe(const Flip& flip) { return "flip(" + absl::StrJoin(flip.axes, ", ") + ")"; }
std::string describe(const Window& window) {
  return absl::StrCat("window(axis=", window.axis, ", size=", to_string(window.size),
                      ", step=", window.step, ", dilation=", window.dilation, ")");
}

std::string describe(const Reindex& reindex) {
  const Predicate& valid = reindex.source.valid;
  return absl::StrCat("reindex([", join(reindex.coordinates), "] from [",
                      join(reindex.source.coordinates), "]",
                      valid.is_true() ? "" : " where " + to_string(valid), ")");
}

}  // namespace

Shape moved_shape(const Movement& movement, const Shape& input) {
  try {
    return std::visit([&](const auto& move) { return shape_after(move, input); }, movement);
  } catch (const std::runtime_error& reason) {  // A refusal or an overflow.
    throw ShapeError(absl::StrCat("cannot apply ", to_string(movement), " to shape ",
                                  to_string(input), ": ", reason.what()));
  }
}

Index element_count(std::span<const Index> shape) {
  if (std::ranges::find(shape, Index(0)) != shape.end()) return 0;
  Index count = 1;
  for (const Index& size : shape) count = count * size;
  return count;
}

std::string to_string(const Shape& shape) {
  return "(" + join(shape) + (shape.size() == 1 ? ",)" : ")");
}

std::string to_string(const Movement& movement) {
  return std::visit([](const auto& move) { return describe(move); }, movement);
}

}  // namespace quorem::symbolic
