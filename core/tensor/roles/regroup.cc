// Propagates roles through a reshape, by regrouping the digits of a mixed-radix coordinate.

#include <algorithm>
#include <deque>
#include <utility>

#include "core/ir/sizes.h"
#include "core/tensor/roles/propagation.h"

namespace quorem::roles {
namespace {

/// A factor of size 1. Any axis that begins or ends where it stands could take it.
struct Unit {
  Factor factor;
  /// The product of the sizes before it.
  Size position;
  /// It followed a larger factor in its axis.
  bool trails = false;
};

/// Numbers the roles that occur twice, before any is split.
void number_instances(Factors& factors) {
  for (Factor& factor : factors) {
    if (!factor.is_known() || factor.is_fragment()) continue;
    factor.instance = 0;
    for (const Factor& other : factors) {
      if (other.name == factor.name && (&other < &factor || other.is_fragment())) {
        factor.instance = std::max(factor.instance, other.instance + 1);
      }
    }
  }
}

/// Fuses the fewest factors that leave `boundary` between two, or between two digits of one.
bool make_room(Factors& factors, const Size& boundary) {
  Size before = 1;
  auto first = factors.begin();
  while (first != factors.end() && quotient(boundary, before * first->size)) {
    before = before * first++->size;
  }
  auto last = first;
  while (!quotient(before, boundary)) {
    if (last == factors.end()) return false;
    before = before * last++->size;
  }
  if (last - first > 1) {
    *first = fuse({first, last});
    factors.erase(first + 1, last);
  }
  return true;
}

/// Deals the factors out to the axes. Those of size 1 get none.
std::optional<std::vector<Axis>> deal(Factors factors, const Shape& shape) {
  Size boundary = 1;
  for (const Size& size : shape) {
    boundary = boundary * size;
    if (!make_room(factors, boundary)) return std::nullopt;
  }
  number_instances(factors);
  std::vector<Axis> axes(shape.size());
  auto next = factors.begin();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (Size wanted = shape[axis]; wanted != 1;) {
      if (next == factors.end()) return std::nullopt;
      const std::optional<Size> rest = quotient(wanted, next->size);
      if (!rest && !quotient(next->size, wanted)) return std::nullopt;
      axes[axis].factors.push_back(rest ? *next++ : split_off(*next, wanted));
      wanted = rest.value_or(1);
    }
  }
  return axes;
}

/// Gives the units that stand at one position to the `empty` axes there, in order. Any left over
/// stay with the axis that they followed, or else lead the next.
void place_units(std::deque<Unit> units, Axis* previous, std::span<Axis> empty, Axis* next) {
  for (size_t k = units.size(); k-- > 0 && units.size() > empty.size();) {
    if (!units[k].factor.is_known()) units.erase(units.begin() + static_cast<ptrdiff_t>(k));
  }
  const bool is_last = next == nullptr && empty.empty();
  while (previous != nullptr && units.size() > empty.size() && (units.front().trails || is_last)) {
    previous->factors.push_back(units.front().factor);
    units.pop_front();
  }
  for (Axis& axis : empty) {
    axis.factors = {units.empty() ? Factor{.size = 1} : units.front().factor};
    if (!units.empty()) units.pop_front();
  }
  for (size_t k = 0; k < units.size(); ++k) {
    if (next != nullptr) {
      next->factors.insert(next->factors.begin() + static_cast<ptrdiff_t>(k), units[k].factor);
    } else if (!empty.empty()) {
      empty.back().factors.push_back(units[k].factor);
    }
  }
}

void restore_units(const std::vector<Unit>& units, const Shape& shape, std::vector<Axis>& axes) {
  const auto at = [&units](const Size& position) {
    std::deque<Unit> found;
    for (const Unit& unit : units) {
      if (unit.position == position) found.push_back(unit);
    }
    return found;
  };
  Size position = 1;
  for (size_t first = 0; first <= axes.size();) {
    size_t last = first;
    while (last < axes.size() && shape[last] == 1) ++last;
    const Size start = position;
    if (last < axes.size()) {
      Factors factors;
      for (Factor& factor : axes[last].factors) {
        if (!factors.empty()) {
          for (const Unit& unit : at(position)) {
            if (unit.factor.is_known()) factors.push_back(unit.factor);
          }
        }
        position = position * factor.size;
        factors.push_back(std::move(factor));
      }
      axes[last].factors = std::move(factors);
    }
    place_units(at(start), first > 0 ? &axes[first - 1] : nullptr,
                std::span(axes).subspan(first, last - first),
                last < axes.size() ? &axes[last] : nullptr);
    first = last + 1;
  }
}

/// Without elements there are no digits, so only the axes that stay at either end keep their roles.
std::vector<Axis> keep_ends(const std::vector<Axis>& axes, const Shape& shape) {
  std::vector<Axis> result;
  for (const Size& size : shape) result.push_back(unknown_axis(size));
  size_t shared = std::min(axes.size(), shape.size());
  for (size_t k = 0; shared > 0 && size_of(axes[k].factors) == shape[k]; ++k, --shared) {
    result[k] = axes[k];
  }
  for (size_t k = 1; k <= shared && size_of(axes.end()[-k].factors) == shape.end()[-k]; ++k) {
    result.end()[-k] = axes.end()[-k];
  }
  return result;
}

void inherit_history(Axis& axis, const std::vector<Axis>& sources) {
  const auto known = std::ranges::find_if(axis.factors, &Factor::is_known);
  if (known == axis.factors.end()) return;
  const Factor* wanted = &*known;
  const auto holds = [&wanted](const Axis& source) {
    return std::ranges::count(source.factors, wanted->name, &Factor::name) > 0;
  };
  auto source = std::ranges::find_if(sources, [&](const Axis& candidate) {
    return holds(candidate) && same(candidate.factors, axis.factors);
  });
  if (source != sources.end()) {
    axis.history = source->history;
    return;
  }
  if (std::ranges::none_of(sources, holds) && wanted->parts != nullptr) {
    wanted = &*std::ranges::find_if(*wanted->parts, &Factor::is_known);
  }
  source = std::ranges::find_if(sources, holds);
  if (source != sources.end()) axis.history = source->history;
  const bool is_cut = std::ranges::any_of(axis.factors, &Factor::is_cut);
  axis.history.record(is_cut ? "cut" : axis.factors.size() > 1 ? "packed" : "split");
}

}  // namespace

std::vector<Axis> regroup(const std::vector<Axis>& axes, const Shape& shape) {
  if (graph::is_empty(shape)) return keep_ends(axes, shape);
  Factors factors;
  std::vector<Unit> units;
  Size position = 1;
  for (const Axis& axis : axes) {
    const Size start = position;
    for (const Factor& factor : axis.factors) {
      if (factor.size == 1) {
        units.push_back({factor, position, position != start});
      } else {
        factors.push_back(factor);
        position = position * factor.size;
      }
    }
  }
  std::optional<std::vector<Axis>> result = deal(rejoin(factors), shape);
  if (!result) return keep_ends(axes, shape);
  if (!units.empty() || std::ranges::count(shape, Size(1)) > 0)
    restore_units(units, shape, *result);
  for (Axis& axis : *result) inherit_history(axis, axes);
  return std::move(*result);
}

}  // namespace quorem::roles
