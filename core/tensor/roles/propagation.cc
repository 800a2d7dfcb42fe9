#include "core/tensor/roles/propagation.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "codegen/ir/overloaded.h"
#include "core/ir/message.h"
#include "core/ir/routines.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/roles/origin.h"

namespace quorem::roles {
namespace {

/// Within another op, the axes are those of an intermediate, which the user never saw.
std::string at_axis(std::string_view operation, int64_t position) {
  const std::string_view called = ops::called_operation(operation);
  return called == operation ? message(operation, ": axis ", position) : std::string(called);
}

/// The axis with `size` elements, no longer in blocks of any inner factor.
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

/// The axis with `size` elements, the first of them `shift` elements from where it began.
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

/// Whether `size` elements from `offset` on are certain to run from one block of a pack into the
/// next.
bool crosses_blocks(Factors pack, const Size& offset, const Size& size) {
  std::erase_if(pack, [](const Factor& factor) { return factor.size == 1; });
  const auto is_role = [](const Factor& x) {
    return x.is_known() && !x.is_fragment() && !x.is_cut();
  };
  if (pack.size() < 2 || !std::ranges::all_of(pack, is_role)) return false;
  const Size block = size_of(std::span(pack).subspan(1));
  return block.is_constant() && block != 0 && offset.is_constant() && size.is_constant() &&
         remainder(offset, block).offset() + size.offset() > block.offset();
}

/// The axis's origin, or else one that is the axis itself. An origin left by a roll is used only
/// for another roll.
Origin place_of(const Axis& axis, bool is_rolled = false) {
  const Origin* origin = origin_of(axis.factors);
  if (origin == nullptr || (origin->is_rolled && !is_rolled)) {
    return {.source = axis.factors, .is_rolled = is_rolled};
  }
  return {.source = origin->source, .offset = origin->offset, .is_rolled = is_rolled};
}

/// As `resized`, for an axis that is then `size` elements of `origin`. Where those are the whole
/// source, or whole blocks of it, the roles that an earlier slice or padding took come back.
Axis placed(const Axis& axis, const Size& shift, const Size& size, Origin origin) {
  if (origin.offset == 0 && size == size_of(origin.source)) return {origin.source, axis.history};
  Axis result = resized(axis, shift, size);
  if (is_scrambled(result.factors)) {
    result = resized({origin.source, axis.history}, origin.offset, size);
  }
  origin.is_misaligned =
      is_scrambled(result.factors) && crosses_blocks(origin.source, origin.offset, size);
  return {with_origin(std::move(result.factors), std::move(origin)), result.history};
}

/// A slice that begins at `start`, or if that is negative, a padding.
Axis sliced(Axis axis, const Size& start, const Size& size) {
  const Factor& only = axis.factors.front();
  const bool is_plain = axis.factors.size() == 1 && !only.is_cut();
  if (is_plain || (start == 0 && size == size_of(axis.factors))) {
    return resized(std::move(axis), start, size);
  }
  Origin origin = place_of(axis);
  origin.offset = origin.offset + start;
  return placed(axis, start, size, std::move(origin));
}

Axis strided(Axis axis, const Size& size) {
  if (size != 1) std::erase_if(axis.factors, [](const Factor& factor) { return factor.size == 1; });
  return axis.factors.empty() ? unknown_axis(size) : disordered(std::move(axis), size);
}

/// Reverses each digit in place. A cut's digits are not those of its roles, so it is scrambled.
void flip(Axis& axis) {
  axis.factors = without_origins(std::move(axis.factors));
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
                     return sliced(std::move(axis), shrink.ranges[k].first, shape[k]);
                   });
                 },
                 [&](const symbolic::Pad& pad) {
                   each_axis([&](Axis axis, size_t k) {
                     return sliced(std::move(axis), -pad.widths[k].first, shape[k]);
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
  if (!both) throw RoleError(conflict(at_axis(operation, position), expected, got));
  expected = std::move(*both);
}

bool any_origins(const Roles& roles) {
  return std::ranges::any_of(roles.axes,
                             [](const Axis& axis) { return has_origins(axis.factors); });
}

RolesPointer aligned(codegen::Operation operation, std::span<const Tensor> operands) {
  RolesPointer result;
  for (const Tensor& operand : operands) {
    if (result == nullptr) result = operand.roles();
    if (operand.roles() == nullptr || operand.roles() == result) continue;
    if (same(result, operand.roles()) && !any_origins(*result)) continue;
    std::vector<Axis> axes = result->axes;
    for (size_t k = 0; k < axes.size(); ++k) {
      merge(to_string(operation), k, axes[k], operand.roles()->axes[k]);
    }
    result = make_roles(std::move(axes));
  }
  return result;
}

/// Whether `parts` are slices of one source, each beginning where the last ends.
bool are_successive(const std::vector<Axis>& parts) {
  const Origin* first = origin_of(parts.front().factors);
  if (first == nullptr) return false;
  Size offset = first->offset;
  return std::ranges::all_of(parts, [&](const Axis& part) {
    const Origin* origin = origin_of(part.factors);
    const Size start = std::exchange(offset, offset + size_of(part.factors));
    return origin != nullptr && !origin->is_rolled && origin->offset == start &&
           same(origin->source, first->source);
  });
}

/// The axis along which `parts` are joined. Each is stretched to the whole, and they must agree.
Axis joined(std::vector<Axis> parts, int position, const Size& total) {
  if (are_successive(parts)) {
    const Origin origin = place_of(parts.front());
    return placed({origin.source, parts.front().history}, origin.offset, total, origin);
  }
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
  std::optional<Axis> cut;
  bool is_misaligned = false;
  Size start = 0;
  for (Axis& part : parts) {
    const Size shift = std::exchange(start, start + size_of(part.factors));
    if (!any_known(part.factors) || (!shares_leader && is_unit(part))) continue;
    const Axis whole = sliced(part, -shift, total);
    const Origin* origin = origin_of(whole.factors);
    is_misaligned = is_misaligned || (origin != nullptr && origin->is_misaligned);
    part.factors = without_origins(std::move(part.factors));
    while ((!shares_leader || !shares_block) && part.factors.size() > 1 &&
           part.factors.front().size == 1) {
      part.factors.erase(part.factors.begin());
    }
    const Axis stretched = resized(part, shift, total);
    if (!cut && is_scrambled(stretched.factors)) cut = stretched;
    std::optional<Axis> both = unify(result, stretched);
    if (!both) throw RoleError(conflict(at_axis("concat", position), *first_known, part));
    if (first_known == nullptr) first_known = &part;
    result = std::move(*both);
  }
  if (!cut) return result;
  // Joining it to other parts does not realign a part that is a cut.
  return {with_origin(cut->factors, {.source = cut->factors, .is_misaligned = is_misaligned}),
          cut->history};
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
        update.steps[k] == 1 ? sliced(whole, update.starts[k], count) : strided(whole, count);
    merge("assignment", k, part, values.roles()->axes[k]);
  }
}

Factors substituted(Factors factors, const symbolic::Substitution& values) {
  for (Factor& factor : factors) {
    factor.origin = nullptr;
    for (Size* size : {&factor.size, &factor.stride, &factor.whole})
      *size = substitute(*size, values);
    if (factor.parts != nullptr) {
      factor.parts = std::make_shared<const Factors>(substituted(*factor.parts, values));
    }
  }
  return factors;
}

/// The axes before the matrices must agree. Those of a factor are neither rows nor columns.
std::vector<Axis> batched(std::string_view operation, std::span<const Tensor> operands,
                          const Shape& shape) {
  std::vector<Axis> axes = axes_of(operands.front());
  for (const Tensor& operand : operands.subspan(1)) {
    const std::vector<Axis> own = axes_of(operand);
    for (size_t k = 0; k + 2 < axes.size(); ++k) merge(operation, k, axes[k], own[k]);
  }
  for (const int back : {1, 2}) axes.end()[-back] = unknown_axis(shape.end()[-back]);
  return axes;
}

RolesPointer reordered(const Tensor& x, int axis) {
  std::vector<Axis> axes = x.roles()->axes;
  axes[axis] = strided(axes[axis], x.shape(axis));
  return make_roles(std::move(axes));
}

}  // namespace

RolesPointer propagate(const graph::Primitive& primitive, std::span<const Tensor> operands,
                       const Shape& shape) {
  const Tensor& first = operands.front();
  return std::visit(
      Overloaded{
          [&](const graph::Move& move) { return make_roles(moved(move.movement, first, shape)); },
          [&](const graph::Elementwise& map) { return aligned(map.operation, operands); },
          [&](const graph::Complex&) { return aligned(codegen::Operation::Add, operands); },
          [&](const graph::LibraryCall& call) {
            return make_roles(batched(to_string(call.routine), operands, shape));
          },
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
          [&](const graph::Argsort& sort) { return reordered(first, sort.axis); },
          [&](const graph::Sort& sort) { return reordered(first, sort.axis); },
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
  const Size& size = x.shape()[axis];
  Origin origin = place_of(axes[axis], /*is_rolled=*/true);
  origin.offset = origin.offset + start;
  if (size == size_of(origin.source) && size.is_constant() && size != 0) {
    origin.offset = remainder(origin.offset, size);
    axes[axis] = placed(axes[axis], start, size, std::move(origin));
  } else {
    axes[axis] = resized({without_origins(axes[axis].factors), axes[axis].history}, start, size);
  }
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
    throw RoleError(conflict(ops::heading("matmul") + "the contracted axis", rows[0], columns[1]));
  }
  const int rank = std::max(left.ndim(), right.ndim());
  for (int back = 2; back < std::min(left.ndim(), right.ndim()); ++back) {
    if (!unify(rows[back], columns[back])) {
      throw RoleError(conflict(at_axis("matmul", rank - 1 - back), rows[back], columns[back]));
    }
  }
}

RolesPointer generalize(const RolesPointer& roles, const Shape& shape) {
  if (roles == nullptr) return roles;
  if (std::ranges::all_of(shape, &Size::is_constant) && !any_origins(*roles)) return roles;
  std::vector<Axis> axes = roles->axes;
  for (size_t k = 0; k < axes.size(); ++k) {
    // Origins are dropped, so that one trace serves slices from any offset.
    axes[k] = resized({without_origins(axes[k].factors), axes[k].history}, 0, shape[k]);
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
