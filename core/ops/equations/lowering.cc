#include "core/ops/equations/lowering.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/tensor/checks.h"
#include "core/tensor/primitives.h"
#include "quorem/elementwise.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/expression/traversal.h"
#include "symbolic/ranges.h"

namespace quorem::equations {
namespace {

using graph::provably_at_most;
using symbolic::Position;

bool uses(const Position& element, const Index& coordinate) {
  return depends_on(element.valid, coordinate) ||
         std::ranges::any_of(element.coordinates,
                             [&](const Index& index) { return depends_on(index, coordinate); });
}

Position substituted(Position element, const symbolic::Substitution& substitution) {
  for (Index& index : element.coordinates) index = simplify(substitute(index, substitution));
  element.valid = simplify(substitute(element.valid, substitution));
  return element;
}

/// Each axis's affine index. Nothing unless each is affine, no two share a coordinate, and the
/// element is valid exactly where it is in bounds.
std::optional<std::vector<Affine>> separate(const Position& element,
                                            std::span<const Index> coordinates,
                                            const Shape& shape) {
  if (!simplify(element.valid, inside(element.coordinates, shape)).is_true()) return std::nullopt;
  std::vector<Affine> axes;
  std::vector<Index> seen;
  for (const Index& index : element.coordinates) {
    std::optional<Affine> affine = Affine::of(index, coordinates);
    if (!affine) return std::nullopt;
    for (const Affine::Digit& digit : affine->digits) {
      if (std::ranges::count(seen, digit.coordinate) > 0) return std::nullopt;
      seen.push_back(digit.coordinate);
    }
    const auto fits_a_window = [](const Affine::Digit& digit) {
      return digit.stride.is_constant() && provably_at_most(1, extent_of(digit.coordinate));
    };
    if (!affine->order_as_packing() && !std::ranges::all_of(affine->digits, fits_a_window)) {
      return std::nullopt;
    }
    axes.push_back(std::move(*affine));
  }
  return axes;
}

/// Pads and shrinks each axis to the elements from the lowest that is read to the highest.
std::optional<Tensor> frame(const Tensor& x, const std::vector<Affine>& axes,
                            const Tensor& padding) {
  const auto positive_part = [](const Size& size) -> std::optional<Size> {
    if (provably_at_most(size, 0)) return 0;
    return provably_at_most(0, size) ? std::optional(size) : std::nullopt;
  };
  SizePairs widths;
  SizePairs ranges;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const Size start = axes[axis].lowest();
    const Size stop = axes[axis].highest() + 1;
    const std::optional<Size> before = positive_part(-start);
    const std::optional<Size> after = positive_part(stop - x.shape()[axis]);
    if (!before || !after || !provably_at_most(start, stop)) return std::nullopt;
    widths.emplace_back(*before, *after);
    ranges.emplace_back(start + *before, stop + *before);
  }
  return primitives::move(primitives::pad(x, widths, padding), symbolic::Shrink{std::move(ranges)});
}

/// Gives each digit an axis of its own, and each of `coordinates` that is no digit one of size 1.
Tensor spread(Tensor x, std::vector<Affine> axes, std::span<const Index> coordinates) {
  std::vector<Affine::Digit> digits;
  std::vector<Affine::Digit> in_windows;
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    std::vector<Affine::Digit>& own = axes[axis].digits;
    if (!axes[axis].order_as_packing()) {
      const int64_t step = own.front().stride.offset();
      if (own.size() == 1) x = primitives::move(x, symbolic::Window{.axis = axis, .step = step});
      for (; own.size() > 1; own.pop_back()) {
        x = primitives::move(x, symbolic::Window{.axis = axis,
                                                 .size = extent_of(own.back().coordinate),
                                                 .step = own.size() == 2 ? step : 1,
                                                 .dilation = own.back().stride.offset()});
        in_windows.push_back(own.back());
      }
    }
    digits.insert(digits.end(), own.begin(), own.end());
  }
  digits.insert(digits.end(), in_windows.begin(), in_windows.end());

  Shape shape;
  symbolic::Flip flip;
  for (const Affine::Digit& digit : digits) {
    if (digit.is_reversed) flip.axes.push_back(static_cast<int>(shape.size()));
    shape.push_back(extent_of(digit.coordinate));
  }
  x = primitives::move(primitives::reshape(x, shape), flip);
  symbolic::Permute permute;
  shape.clear();
  for (const Index& coordinate : coordinates) {
    const auto digit = std::ranges::find(digits, coordinate, &Affine::Digit::coordinate);
    if (digit != digits.end()) permute.axes.push_back(static_cast<int>(digit - digits.begin()));
    shape.push_back(digit != digits.end() ? extent_of(coordinate) : 1);
  }
  return primitives::reshape(primitives::move(x, permute), shape);
}

/// Lowers a read to the movements that a user would write, whose gradients are movements too.
/// Coordinates are first split into digits wherever that removes a div or a mod.
std::optional<Tensor> read_by_movements(const Tensor& x, const std::vector<Index>& coordinates,
                                        const Position& element, const Tensor& padding) {
  symbolic::LoopNest nest{.loops = coordinates};
  for (const Index& index : element.coordinates) nest.accesses.push_back({index, {}});
  int count = 0;
  const symbolic::RangeChange split = split_loops(nest, [&count](const Size& extent) {
    return make_coordinate(message("#", count++), extent);
  });
  const auto axes = separate(substituted(element, split.substitution), split.loops, x.shape());
  const std::optional<Tensor> framed = axes ? frame(x, *axes, padding) : std::nullopt;
  if (!framed) return std::nullopt;
  Shape shape;
  for (const Index& loop : split.loops) shape.push_back(extent_of(loop));
  return primitives::broadcast(spread(*framed, *axes, split.loops), shape);
}

Tensor reindex(Tensor x, std::span<const Index> coordinates, Position element,
               const Tensor& padding) {
  if (x.ndim() == 0) {
    x = primitives::reshape(x, {1});
    element.coordinates = {0};
  }
  // Coordinates get canonical names, so that equations that differ only in names share a plan.
  symbolic::Reindex movement;
  symbolic::Substitution renaming;
  for (const Index& coordinate : coordinates) {
    movement.coordinates.push_back(
        make_coordinate(message("i", renaming.size()), extent_of(coordinate)));
    renaming.emplace_back(coordinate, movement.coordinates.back());
  }
  movement.source = simplify(substituted(std::move(element), renaming));
  if (movement.source.valid.is_false()) movement.source.coordinates.assign(x.ndim(), 0);
  return primitives::reindex(x, movement, padding);
}

}  // namespace

Tensor read_elements(const Tensor& x, std::span<const Index> coordinates, const Position& element,
                     const Tensor& padding) {
  const Position simple = substituted(element, {});
  std::vector<Index> used;
  Shape shape;
  for (const Index& coordinate : coordinates) {
    const bool is_used = extent_of(coordinate) != 1 && uses(simple, coordinate);
    if (is_used) used.push_back(coordinate);
    shape.push_back(is_used ? extent_of(coordinate) : 1);
  }
  ops::check_shape("let", shape);
  if (graph::is_empty(x.shape())) return primitives::broadcast(padding, shape);
  std::optional<Tensor> view = read_by_movements(x, used, simple, padding);
  return primitives::reshape(view ? *view : reindex(x, used, simple, padding), shape);
}

Tensor values_of(const Index& index, std::span<const Index> coordinates, const Device& device) {
  const Shape units(coordinates.size(), 1);
  const auto atom_values = [&](const Index& atom) {
    if (atom.kind() == Index::Kind::Variable) {
      const auto found = std::ranges::find(coordinates, atom);
      if (found == coordinates.end())
        return primitives::reshape(primitives::iota(atom, 1, device), units);
      Shape shape = units;
      shape[found - coordinates.begin()] = extent_of(atom);
      return primitives::reshape(primitives::iota(0, extent_of(atom), device), shape);
    }
    if (const auto plain = symbolic::lowered(atom)) return values_of(*plain, coordinates, device);
    const Tensor left = values_of(atom.operands()[0], coordinates, device);
    const Tensor right = values_of(atom.operands()[1], coordinates, device);
    switch (atom.kind()) {
      case Index::Kind::Quotient:
        return quorem::floor_divide(left, right);
      case Index::Kind::Product:
        return left * right;
      case Index::Kind::Minimum:
        return quorem::minimum(left, right);
      default:
        return quorem::maximum(left, right);
    }
  };
  Tensor total = primitives::reshape(
      primitives::constant(codegen::Literal::from_integer(DType::Int64, index.offset()), device),
      units);
  for (const auto& [coefficient, atom] : index.terms()) {
    total = total + (coefficient == 1 ? atom_values(atom) : atom_values(atom) * coefficient);
  }
  return total;
}

Tensor truth_of(const Predicate& predicate, std::span<const Index> coordinates,
                const Device& device) {
  std::optional<Tensor> all;
  for (const Index& condition : predicate.conditions()) {
    const Tensor holds = values_of(condition, coordinates, device) >= 0;
    all = all ? *all & holds : holds;
  }
  return all ? *all : values_of(0, coordinates, device) >= 0;
}

}  // namespace quorem::equations
