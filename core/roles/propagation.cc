#include "core/roles/propagation.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "codegen/overloaded.h"
#include "core/message.h"

namespace quorem::roles {
namespace {

/// The axis with `size` cells, no longer in blocks of any inner factor.
Axis disordered(Axis axis, const Size& size) {
  const Factor& only = axis.factors.front();
  if (axis.factors.size() == 1 && !only.is_cut()) {
    // Part of a fragment is no digit of its role.
    axis.factors = {{.name = only.is_fragment() ? "" : only.name, .size = size}};
  } else {
    axis.factors = {scramble(axis.factors, size)};
    axis.history.record("cut");
  }
  return axis;
}

/// The axis with `size` cells, the first of them `shift` cells from where it began.
Axis resized(Axis axis, const Size& shift, const Size& size) {
  Factors& factors = axis.factors;
  if (shift == 0 && size == size_of(factors)) return axis;
  // Factors of size 1 at the front are passed over only where a whole block does not fit.
  for (size_t outer = 0; outer < factors.size(); ++outer) {
    const Size block = size_of(std::span(factors).subspan(outer + 1));
    const std::optional<Size> count = quotient(size, block);
    if (count && quotient(shift, block)) {
      const Axis changed = disordered({{factors[outer]}, axis.history}, *count);
      factors[outer] = changed.factors.front();
      return {rejoin(factors), changed.history};
    }
    if (factors[outer].size != 1) break;
  }
  return disordered(std::move(axis), size);
}

Axis strided(Axis axis, const Size& size) {
  if (size != 1) std::erase_if(axis.factors, [](const Factor& factor) { return factor.size == 1; });
  return axis.factors.empty() ? unknown_axis(size) : disordered(std::move(axis), size);
}

/// Each digit is reversed where it stands, but the digits of a cut are not its roles' own.
void flip(Axis& axis) {
  for (Factor& factor : axis.factors) {
    if (factor.is_cut()) factor = scramble({factor}, factor.size);
  }
}

std::vector<Axis> moved(const symbolic::Movement& movement, const Tensor& x, const Shape& shape) {
  if (std::holds_alternative<symbolic::Reshape>(movement)) return regroup(x.roles()->axes, shape);
  std::vector<Axis> axes = x.roles()->axes;
  const auto each_axis = [&](const auto& change) {
    for (size_t k = 0; k < axes.size(); ++k) axes[k] = change(std::move(axes[k]), k);
  };
  std::visit(Overloaded{
                 [&](const symbolic::Permute& permute) {
                   for (int k = 0; k < x.ndim(); ++k) {
                     if (permute.axes[k] == k) continue;
                     axes[k] = x.roles()->axes[permute.axes[k]];
                     axes[k].history.record("moved");
                   }
                 },
                 [&](const symbolic::Shrink& shrink) {
                   each_axis([&](Axis axis, size_t k) {
                     return resized(std::move(axis), shrink.ranges[k].first, shape[k]);
                   });
                 },
                 [&](const symbolic::Pad& pad) {
                   each_axis([&](Axis axis, size_t k) {
                     return resized(std::move(axis), pad.widths[k].first, shape[k]);
                   });
                 },
                 [&](const symbolic::Expand&) {
                   each_axis([&](Axis axis, size_t k) {
                     const bool grows = x.shape()[k] == 1 && shape[k] != 1;
                     return grows ? unknown_axis(shape[k]) : std::move(axis);
                   });
                 },
                 [&](const symbolic::Flip& flipped) {
                   for (const int k : flipped.axes) flip(axes[k]);
                 },
                 [&](const symbolic::Window& window) {
                   axes[window.axis] = strided(axes[window.axis], shape[window.axis]);
                   axes.push_back(unknown_axis(shape.back()));
                 },
                 [&](const auto&) { axes.clear(); },
             },
             movement);
  return axes;
}

void merge(std::string_view operation, size_t position, Axis& expected, const Axis& got) {
  std::optional<Axis> both = unify(expected, got);
  if (!both) throw RoleError(conflict(message(operation, ": axis ", position), expected, got));
  expected = std::move(*both);
}

RolesPointer aligned(codegen::Operation operation, std::span<const Tensor> operands) {
  RolesPointer result;
  for (const Tensor& operand : operands) {
    if (result == nullptr) result = operand.roles();
    if (operand.roles() == nullptr || same(result, operand.roles())) continue;
    std::vector<Axis> axes = result->axes;
    for (size_t k = 0; k < axes.size(); ++k) {
      merge(to_string(operation), k, axes[k], operand.roles()->axes[k]);
    }
    result = make_roles(std::move(axes));
  }
  return result;
}

/// The axis along which `parts` are joined. Each is stretched to the whole, and they must agree.
Axis joined(std::vector<Axis> parts, int position, const Size& total) {
  const auto is_unit = [](const Axis& part) { return size_of(part.factors) == 1; };
  const auto leader = [](const Axis& part) { return part.factors.front().name; };
  // (b:1 t:5) beside (b:2 t:5) adds to b, and beside t:3 to t.
  const bool shares_leader = std::ranges::all_of(parts, [&](const Axis& part) {
    return !any_known(part.factors) || leader(part) == leader(parts.front());
  });
  if (!shares_leader && std::ranges::all_of(parts, is_unit)) return unknown_axis(total);
  const auto block = [](const Axis& part) { return size_of(std::span(part.factors).subspan(1)); };
  const bool shares_block = std::ranges::all_of(
      parts, [&](const Axis& part) { return block(part) == block(parts.front()); });

  Axis result = unknown_axis(total);
  const Axis* first_known = nullptr;
  Size start = 0;
  for (Axis& part : parts) {
    const Size shift = std::exchange(start, start + size_of(part.factors));
    if (!any_known(part.factors) || (!shares_leader && is_unit(part))) continue;
    while ((!shares_leader || !shares_block) && part.factors.size() > 1 &&
           part.factors.front().size == 1) {
      part.factors.erase(part.factors.begin());
    }
    std::optional<Axis> both = unify(result, resized(part, shift, total));
    if (!both) throw RoleError(conflict(message("concat: axis ", position), *first_known, part));
    if (first_known == nullptr) first_known = &part;
    result = std::move(*both);
  }
  return result;
}

std::vector<Axis> concatenated(int along, std::span<const Tensor> operands, const Shape& shape) {
  std::vector<Axis> axes = axes_of(operands.front());
  std::vector<Axis> parts;
  for (const Tensor& operand : operands) {
    const std::vector<Axis> own = axes_of(operand);
    parts.push_back(own[along]);
    for (int k = 0; k < operand.ndim(); ++k) {
      if (k != along) merge("concat", k, axes[k], own[k]);
    }
  }
  axes[along] = joined(std::move(parts), along, shape[along]);
  return axes;
}

std::vector<Axis> gathered(int along, const Tensor& source, const Tensor& indices) {
  std::vector<Axis> axes = axes_of(source);
  const std::vector<Axis> given = axes_of(indices);
  axes[along] = given[along];
  for (size_t k = 0; k < axes.size(); ++k) merge("take", k, axes[k], given[k]);
  return axes;
}

/// Only the base's roles are kept. The values and the indices must agree with them off the axis.
void check_scatter(int along, const Tensor& base, const Tensor& indices, const Tensor& values) {
  std::vector<Axis> axes = gathered(along, base, indices);
  const std::vector<Axis> given = axes_of(values);
  for (size_t k = 0; k < axes.size(); ++k) merge("assignment", k, axes[k], given[k]);
}

void check_update(const graph::Update& update, const Tensor& base, const Tensor& values) {
  if (base.roles() == nullptr || values.roles() == nullptr) return;
  for (size_t k = 0; k < base.shape().size(); ++k) {
    const Axis& whole = base.roles()->axes[k];
    const Size& count = values.shape()[k];
    Axis part =
        update.steps[k] == 1 ? resized(whole, update.starts[k], count) : strided(whole, count);
    merge("assignment", k, part, values.roles()->axes[k]);
  }
}

Factors substituted(Factors factors, const symbolic::Substitution& values) {
  for (Factor& factor : factors) {
    for (Size* size : {&factor.size, &factor.stride, &factor.whole})
      *size = substitute(*size, values);
    if (factor.parts != nullptr) {
      factor.parts = std::make_shared<const Factors>(substituted(*factor.parts, values));
    }
  }
  return factors;
}

}  // namespace

RolesPointer propagate(const graph::Primitive& primitive, std::span<const Tensor> operands,
                       const Shape& shape) {
  const Tensor& first = operands.front();
  return std::visit(
      Overloaded{
          [&](const graph::Move& move) { return make_roles(moved(move.movement, first, shape)); },
          [&](const graph::Elementwise& map) { return aligned(map.operation, operands); },
          [&](const graph::Reduce& reduce) {
            std::vector<Axis> axes = first.roles()->axes;
            for (const int axis : reduce.axes) axes[axis] = unknown_axis(1);
            return make_roles(std::move(axes));
          },
          [&](const graph::Gather& gather) {
            return make_roles(gathered(gather.axis, first, operands[1]));
          },
          [&](const graph::Scatter& scatter) {
            check_scatter(scatter.axis, first, operands[1], operands[2]);
            return first.roles();
          },
          [&](const graph::Argsort& sort) {
            std::vector<Axis> axes = first.roles()->axes;
            axes[sort.axis] = strided(axes[sort.axis], shape[sort.axis]);
            return make_roles(std::move(axes));
          },
          [&](const graph::Concat& concat) {
            return make_roles(concatenated(concat.axis, operands, shape));
          },
          [&](const graph::Update& update) {
            check_update(update, first, operands[1]);
            return first.roles();
          },
          // Any other primitive that keeps its operand's shape keeps its axes.
          [&](const auto&) { return first.shape() == shape ? first.roles() : nullptr; },
      },
      primitive);
}

Tensor follow(const Tensor& view, const Tensor& x, const std::vector<int>& sources) {
  std::vector<Axis> axes;
  axes.reserve(sources.size());
  for (const int source : sources) {
    axes.push_back(source < 0 ? unknown_axis(1) : x.roles()->axes[source]);
  }
  return with_roles(view, std::move(axes));
}

Tensor follow_insertion(const Tensor& view, const Tensor& x, int position) {
  std::vector<int> sources(x.ndim());
  std::iota(sources.begin(), sources.end(), 0);
  sources.insert(sources.begin() + position, view.ndim() - x.ndim(), -1);
  return follow(view, x, sources);
}

Tensor follow_removal(const Tensor& view, const Tensor& x, const std::vector<int>& removed) {
  std::vector<int> sources;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (x.shape()[axis] != 1 || std::ranges::count(removed, axis) == 0) sources.push_back(axis);
  }
  return follow(view, x, sources);
}

Tensor follow_roll(const Tensor& view, const Tensor& x, int axis, const Size& start) {
  std::vector<Axis> axes = x.roles()->axes;
  axes[axis] = resized(std::move(axes[axis]), start, x.shape()[axis]);
  return with_roles(view, std::move(axes));
}

Tensor follow_resampling(const Tensor& result, const Tensor& x, int count) {
  if (x.roles() == nullptr) return result;
  std::vector<Axis> axes = axes_of(result);
  for (int back = 1; back <= count; ++back) {
    axes.end()[-back] = strided(x.roles()->axes.end()[-back], result.shape(-back));
  }
  return with_roles(result, std::move(axes));
}

void check_matmul(const Tensor& left, const Tensor& right) {
  if (left.roles() == nullptr || right.roles() == nullptr) return;
  const auto rows = left.roles()->axes.rbegin();
  const auto columns = right.roles()->axes.rbegin();
  if (!unify(rows[0], columns[1])) {
    throw RoleError(conflict("matmul: the contracted axis", rows[0], columns[1]));
  }
  const int rank = std::max(left.ndim(), right.ndim());
  for (int back = 2; back < std::min(left.ndim(), right.ndim()); ++back) {
    if (!unify(rows[back], columns[back])) {
      throw RoleError(
          conflict(message("matmul: axis ", rank - 1 - back), rows[back], columns[back]));
    }
  }
}

RolesPointer generalize(const RolesPointer& roles, const Shape& shape) {
  if (roles == nullptr || std::ranges::all_of(shape, &Size::is_constant)) return roles;
  std::vector<Axis> axes = roles->axes;
  for (size_t k = 0; k < axes.size(); ++k) {
    axes[k] = resized(std::move(axes[k]), 0, shape[k]);
    // Which factor of a pack a Dim varies is not known, and that is no fault of the caller's.
    if (!shape[k].is_constant() && axes[k].factors.front().is_cut())
      axes[k] = unknown_axis(shape[k]);
  }
  return make_roles(std::move(axes), roles->declared);
}

RolesPointer specialize(const RolesPointer& roles, std::span<const Size> dims,
                        std::span<const uint64_t> values) {
  if (roles == nullptr) return nullptr;
  symbolic::Substitution bound;
  for (size_t k = 0; k < dims.size(); ++k)
    bound.emplace_back(dims[k], static_cast<int64_t>(values[k]));
  std::vector<Axis> axes = roles->axes;
  for (Axis& axis : axes) axis.factors = substituted(std::move(axis.factors), bound);
  return make_roles(std::move(axes));
}

}  // namespace quorem::roles
