// Infers the ranges that an equation does not state, by the rules of docs/roles.md in order.

#include <algorithm>
#include <utility>

#include "core/ir/sizes.h"
#include "core/ops/equations/scope/scope.h"
#include "core/tensor/checks.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::equations {

using Form = Syntax::Form;

void Scope::infer() {
  infer_from_bare_indices();
  const auto solve_targets = [this] {
    bool progress = false;
    for (size_t k = 0; k < targets_.size(); ++k) {
      progress |= !targets_[k].is_solved && solve(targets_[k], result_[k]);
    }
    return progress;
  };
  while (infer_from_packings() || solve_targets() || infer_guard_sizes() || infer_from_bounds() ||
         infer_from_strides()) {
  }
  for (const Coordinate& known : coordinates_) {
    if (known.has_range) continue;
    for (const Reading& reading : readings_) {
      if (!is_known(*reading.syntax)) build(*reading.syntax);  // Throws, naming the likelier cause.
    }
    const std::string& name = known.introduction->name;
    text_.fail<ShapeError>(known.introduction->position, "the range of ", name,
                           " cannot be inferred; give it as ", name, "=...");
  }
}

void Scope::set_range(Coordinate& known, const Size& extent) {
  const Syntax& name = *known.introduction;
  try {
    ops::check_shape(message("the range of ", name.name), {extent});
  } catch (const ShapeError& error) {
    text_.fail<ShapeError>(name.position, error.what());
  }
  known.variable = make_coordinate(name.name, extent);
  known.has_range = true;
}

std::vector<Scope::Coordinate*> Scope::unknown_coordinates(const Syntax& syntax) {
  std::vector<Coordinate*> found;
  for (Coordinate& known : coordinates_) {
    if (!known.has_range && syntax.mentions(known.introduction->name)) found.push_back(&known);
  }
  return found;
}

void Scope::infer_from_bare_indices() {
  for (const Reading& reading : readings_) {
    Coordinate* known = reading.syntax->form == Form::Name ? find(reading.syntax->name) : nullptr;
    if (known == nullptr || known->is_stated) continue;
    if (!known->has_range) set_range(*known, reading.size());
    if (!graph::provably_equal(extent_of(known->variable), reading.size())) {
      text_.fail<ShapeError>(reading.syntax->position, reading.syntax->name, " ranges over ",
                             extent_of(known->variable), " elsewhere, but axis ", reading.axis,
                             " of shape ", reading.tensor->shape(), " has size ", reading.size(),
                             roles::note({*reading.tensor}));
    }
  }
}

bool Scope::infer_from_packings() {
  for (const Reading& reading : readings_) {
    const std::vector<Coordinate*> unknown = unknown_coordinates(*reading.syntax);
    if (unknown.empty()) continue;
    const roles::Factors factors = roles::axes_of(*reading.tensor)[reading.axis].factors;
    for (Coordinate* known : unknown) {
      const auto factor =
          std::ranges::find(factors, role_of(known->introduction->name), &roles::Factor::name);
      if (factors.size() > 1 && factor != factors.end() && factor->is_known()) {
        set_range(*known, factor->size);
        return true;
      }
    }
    if (unknown.size() > 1 || !is_packing(*reading.syntax)) continue;
    Size others = 1;
    for (const Syntax* factor : factors_of(*reading.syntax)) {
      const Coordinate& known = *find(factor->name);
      if (known.has_range) others = others * extent_of(known.variable);
    }
    const std::optional<Size> extent = roles::quotient(reading.size(), others);
    if (!extent) {
      text_.fail<ShapeError>(reading.syntax->position, "an axis of size ", reading.size(),
                             " does not divide into groups of ", others);
    }
    set_range(*unknown.front(), *extent);
    return true;
  }
  return false;
}

bool Scope::infer_guard_sizes() {
  for (const Syntax* chain : comparisons_) {
    for (size_t k = 0; k < chain->relations.size(); ++k) {
      const Syntax& limit = chain->operands[k + 1];
      if (chain->relations[k] != "<" || limit.form != Form::Name || is_known(limit)) continue;
      // Against a bare coordinate the default limit would guard nothing, so the name is likely a
      // typo.
      if (chain->operands[k].form == Form::Name) continue;
      for (const Reading& reading : readings_) {
        if (!same_text(*reading.syntax, chain->operands[k])) continue;
        sizes_.emplace_back(limit.name, reading.size());
        return true;
      }
    }
  }
  return false;
}

std::optional<Size> Scope::widest_range(const Reading& reading, const Coordinate& unknown) const {
  const std::string& name = unknown.introduction->name;
  const Index read = index(*reading.syntax);
  if (!depends_on(read, unknown.variable)) return std::nullopt;
  if (std::optional<Affine> rest = Affine::of(read, coordinates())) {
    const auto place =
        std::ranges::find(rest->digits, unknown.variable, &Affine::Digit::coordinate);
    const Affine::Digit digit = std::move(*place);
    rest->digits.erase(place);
    if (!graph::provably_at_most(1, digit.stride)) return std::nullopt;
    const bool is_guarded = std::ranges::any_of(
        comparisons_, [&name](const Syntax* chain) { return chain->mentions(name); });
    const Size room = is_guarded          ? reading.size() - 1
                      : digit.is_reversed ? rest->lowest()
                                          : reading.size() - 1 - rest->highest();
    // At least one, so that an index that is never in bounds is reported.
    const Size least = graph::provably_at_most(1, reading.size()) ? 1 : 0;
    return simplify(maximum(floor_divide(room, digit.stride) + 1, least));
  }
  if (!reading.size().is_constant()) return std::nullopt;
  const auto fits = [&](int64_t extent) {
    const auto [lower, upper] =
        symbolic::bounds(substitute(read, {{unknown.variable, make_coordinate(name, extent)}}));
    return lower >= 0 && upper < reading.size().offset();
  };
  int64_t fitting = 1;
  int64_t too_wide = extent_of(unknown.variable).offset();
  if (!fits(fitting) || fits(too_wide)) return std::nullopt;
  while (too_wide - fitting > 1) {
    const int64_t middle = fitting + (too_wide - fitting) / 2;
    (fits(middle) ? fitting : too_wide) = middle;
  }
  return fitting;
}

bool Scope::infer_from_bounds() {
  for (Coordinate& known : coordinates_) {
    std::optional<Size> narrowest;
    for (const Reading& reading : readings_) {
      if (known.has_range || !is_known(*reading.syntax) ||
          unknown_coordinates(*reading.syntax) != std::vector{&known}) {
        continue;
      }
      if (const std::optional<Size> extent = widest_range(reading, known)) {
        narrowest = simplify(minimum(*extent, narrowest.value_or(*extent)));
      }
    }
    if (narrowest) {
      set_range(known, *narrowest);
      return true;
    }
  }
  return false;
}

bool Scope::infer_from_strides() {
  for (const Reading& reading : readings_) {
    const std::vector<Coordinate*> unknown = unknown_coordinates(*reading.syntax);
    if (unknown.size() < 2 || !is_known(*reading.syntax) || is_packing(*reading.syntax)) continue;
    std::optional<Affine> affine = Affine::of(index(*reading.syntax), coordinates());
    if (!affine ||
        !std::ranges::all_of(affine->digits, &Size::is_constant, &Affine::Digit::stride)) {
      continue;
    }
    std::vector<Affine::Digit>& digits = affine->digits;
    std::ranges::sort(digits, {}, [](const Affine::Digit& digit) { return digit.stride.offset(); });
    for (size_t k = 0; k + 1 < digits.size(); ++k) {
      Coordinate& known = *find(digits[k].coordinate.name());
      const std::optional<Size> extent = roles::quotient(digits[k + 1].stride, digits[k].stride);
      if (known.has_range || !extent || *extent == 1) continue;
      set_range(known, *extent);
      return true;
    }
  }
  return false;
}

}  // namespace quorem::equations
