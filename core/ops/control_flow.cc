#include "quorem/control_flow.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/runtime/graph/node.h"
#include "core/tensor/checks.h"
#include "core/tensor/control.h"
#include "core/tensor/effects.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "core/tensor/roles/roles.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"

namespace quorem {
namespace {

using Tensors = std::vector<Tensor>;
using ControlKind = graph::Control::Kind;

/// Checks that two lists of tensors have the same types, as a carry before and after a step must.
struct SameTypes {
  /// Returns the roles that each pair has together.
  std::vector<roles::RolesPointer> check(const Tensors& ones, const Tensors& others) const {
    if (ones.size() != others.size()) {
      throw ShapeError(message(operation, ": the ", noun, " has ", ones.size(), " tensors ", first,
                               ", but ", others.size(), " ", second));
    }
    std::vector<roles::RolesPointer> found;
    for (size_t k = 0; k < ones.size(); ++k) {
      const Tensor& one = ones[k];
      const Tensor& other = others[k];
      if (!graph::provably_equal(one.shape(), other.shape())) {
        throw ShapeError(difference(k, "shape", one.shape(), other.shape()));
      }
      if (one.dtype() != other.dtype()) {
        throw DTypeError(difference(k, "dtype", one.dtype(), other.dtype()) + "; cast one of them");
      }
      ops::common_device(operation, std::vector{one, other});
      found.push_back(unified(k, one.roles(), other.roles()));
    }
    return found;
  }

  roles::RolesPointer unified(size_t k, const roles::RolesPointer& one,
                              const roles::RolesPointer& other) const {
    if (one == nullptr || other == nullptr) return one != nullptr ? one : other;
    std::vector<roles::Axis> axes;
    for (size_t axis = 0; axis < one->axes.size(); ++axis) {
      std::optional<roles::Axis> both = roles::unify(one->axes[axis], other->axes[axis]);
      if (!both) throw RoleError(difference(k, "the roles", to_string(*one), to_string(*other)));
      axes.push_back(*std::move(both));
    }
    return roles::make_roles(std::move(axes));
  }

  std::string difference(size_t k, std::string_view what, const auto& one,
                         const auto& other) const {
    return message(operation, ": ", k < names.size() ? names[k] : message(noun, " ", k), " has ",
                   what, " ", one, " ", first, ", but ", other, " ", second);
  }

  std::string_view operation;
  const std::vector<std::string>& names;
  std::string_view noun = "carry";
  std::string_view first = "before a step";
  std::string_view second = "after it";
};

/// The tensors from `first` on, one for each of `roles`.
Tensors take_with_roles(const Tensors& all, size_t first,
                        const std::vector<roles::RolesPointer>& roles) {
  Tensors taken;
  taken.reserve(roles.size());
  for (const roles::RolesPointer& each : roles) taken.emplace_back(all[first++].node(), each);
  return taken;
}

std::vector<roles::RolesPointer> roles_of_each(const Tensors& tensors) {
  std::vector<roles::RolesPointer> all(tensors.size());
  std::ranges::transform(tensors, all.begin(), &Tensor::roles);
  return all;
}

Tensors concatenated(Tensors first, const Tensors& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Size scan_length(const Tensors& xs, std::optional<Size> length) {
  for (const Tensor& x : xs) {
    if (x.ndim() == 0) throw ShapeError("scan: a tensor of xs has shape (), and so no rows");
    if (!length) length = x.shape(0);
    if (!graph::provably_equal(*length, x.shape(0))) {
      throw ShapeError(message("scan: the length is ", *length, ", but a tensor of xs has shape ",
                               x.shape(), "; all must have as many rows"));
    }
  }
  if (!length) throw std::invalid_argument("scan: there are no xs, so give a length");
  if (!graph::provably_at_most(0, *length)) {
    throw ShapeError(message("scan: the length cannot be negative, as ", *length, " may be"));
  }
  return *length;
}

Scanned scan_as(std::string_view operation,
                const std::function<Scanned(const Tensors&, const Tensors&)>& f,
                const Tensors& init, const Tensors& xs, const LoopOptions& options) {
  const Size length = scan_length(xs, options.length);
  roles::Axis steps = roles::unknown_axis(length);
  std::vector<roles::RolesPointer> row_roles;
  for (const Tensor& x : xs) {
    const std::vector<roles::Axis> axes = roles::axes_of(x);
    const std::optional<roles::Axis> both = roles::unify(steps, axes.front());
    if (!both) throw RoleError(roles::conflict("scan: the first axis of xs", steps, axes.front()));
    steps = *both;
    row_roles.push_back(roles::make_roles({axes.begin() + 1, axes.end()}));
  }
  std::vector<roles::RolesPointer> carry_roles;
  std::vector<roles::RolesPointer> stack_roles;
  const auto body = [&](const Tensors& arguments) {
    const Scanned step = f(take_with_roles(arguments, 0, roles_of_each(init)),
                           take_with_roles(arguments, init.size(), row_roles));
    carry_roles = SameTypes{operation, options.names}.check(init, step.carry);
    for (const Tensor& y : step.ys) {
      std::vector<roles::Axis> axes = roles::axes_of(y);
      axes.insert(axes.begin(), steps);
      stack_roles.push_back(roles::make_roles(std::move(axes)));
    }
    return concatenated(step.carry, step.ys);
  };
  const Tensors results = control::apply({.kind = ControlKind::Scan,
                                          .carries = static_cast<int>(init.size()),
                                          .sliced = static_cast<int>(xs.size()),
                                          .length = length,
                                          .reverse = options.reverse},
                                         concatenated(init, xs), {body});
  return {take_with_roles(results, 0, carry_roles),
          take_with_roles(results, init.size(), stack_roles)};
}

Tensor as_condition(std::string_view subject, const Tensor& x) {
  if (x.ndim() != 0) {
    throw ShapeError(message(subject, " must have shape (), not ", x.shape(),
                             "; reduce it with any or all, or choose each element with where"));
  }
  return x.unnamed().astype(DType::Bool);
}

/// The While's first carry is the condition, which is computed before it and at each step's end.
Tensors while_as(const SameTypes& types, const std::function<Tensor(const Tensors&)>& cond_fun,
                 const control::Function& body_fun, const Tensors& init) {
  Tensors inputs;
  graph::Program condition;
  std::optional<Device> device;
  effects::Effects emitted;
  {
    const graph::BodyScope scope;
    for (const Tensor& x : init) {
      inputs.push_back(control::placeholder(x.dtype(), x.shape(), x.device()));
    }
    const Tensor holds = effects::collect(
        emitted, [&] { return cond_fun(take_with_roles(inputs, 0, roles_of_each(init))); });
    if (holds.dtype() != DType::Bool) {
      throw DTypeError(message("while_loop: cond_fun must return a bool, not ", holds.dtype()));
    }
    device = holds.device();
    condition = control::close(
        concatenated({as_condition("while_loop: what cond_fun returns", holds)}, emitted.operands),
        scope.epoch(), inputs);
  }
  const Tensors captured(inputs.begin() + std::ssize(init), inputs.end());
  const auto with_condition = [&](const Tensors& carry) {
    Tensors found = control::call(condition, concatenated(carry, captured), *device);
    effects::emit_from(emitted.list, found);
    return concatenated(std::move(found), carry);
  };
  std::vector<roles::RolesPointer> carry_roles;
  const auto body = [&](const Tensors& arguments) {
    const Tensors next = body_fun(take_with_roles(arguments, 1, roles_of_each(init)));
    carry_roles = types.check(init, next);
    return with_condition(next);
  };
  const Tensors results =
      control::apply({.kind = ControlKind::While, .carries = static_cast<int>(init.size()) + 1},
                     with_condition(init), {body});
  return take_with_roles(results, 1, carry_roles);
}

}  // namespace

Scanned scan(const std::function<Scanned(const Tensors&, const Tensors&)>& f, const Tensors& init,
             const Tensors& xs, const LoopOptions& options) {
  return scan_as("scan", f, init, xs, options);
}

Tensors while_loop(const std::function<Tensor(const Tensors&)>& cond_fun,
                   const std::function<Tensors(const Tensors&)>& body_fun, const Tensors& init_val,
                   const LoopOptions& options) {
  return while_as({"while_loop", options.names}, cond_fun, body_fun, init_val);
}

Tensors fori_loop(const Size& lower, const Size& upper,
                  const std::function<Tensors(const Tensor&, const Tensors&)>& body_fun,
                  const Tensors& init_val, const LoopOptions& options) {
  const Size count = upper - lower;
  const Size length = graph::provably_at_most(0, count) ? count : symbolic::maximum(count, 0);
  const Device device = init_val.empty() ? Device() : init_val.front().device();
  const auto step = [&](const Tensors& carry, const Tensors& x) {
    return Scanned{.carry = body_fun(x.front(), carry)};
  };
  return scan_as("fori_loop", step, init_val, {primitives::iota(lower, length, device)},
                 {.names = options.names})
      .carry;
}

Tensors fori_loop(const Tensor& lower, const Tensor& upper,
                  const std::function<Tensors(const Tensor&, const Tensors&)>& body_fun,
                  const Tensors& init_val, const LoopOptions& options) {
  for (const Tensor& bound : {lower, upper}) {
    if (!is_integer(bound.dtype())) {
      throw DTypeError(message("fori_loop: the bounds must be integers, not ", bound.dtype()));
    }
    if (bound.ndim() != 0) {
      throw ShapeError(message("fori_loop: the bounds must have shape (), not ", bound.shape()));
    }
  }
  const DType dtype = ops::promote("fori_loop", lower.dtype(), upper.dtype());
  const auto body = [&](Tensors carry) {
    const Tensor i = carry.back();
    carry.pop_back();
    return concatenated(body_fun(i, carry), {i + 1});
  };
  Tensors results = while_as(
      {"fori_loop", options.names}, [&](const Tensors& carry) { return carry.back() < upper; },
      body, concatenated(init_val, {lower.astype(dtype)}));
  results.pop_back();
  return results;
}

Tensors cond(const Tensor& pred, const std::function<Tensors(const Tensors&)>& true_fun,
             const std::function<Tensors(const Tensors&)>& false_fun, const Tensors& operands,
             const std::vector<std::string>& names) {
  Tensors if_true;
  std::vector<roles::RolesPointer> result_roles;
  const auto taken = [&](const Tensors&) { return if_true = true_fun(operands); };
  const auto otherwise = [&](const Tensors&) {
    Tensors if_false = false_fun(operands);
    result_roles =
        SameTypes{"cond", names, "result", "in true_fun", "in false_fun"}.check(if_true, if_false);
    return if_false;
  };
  const Tensors results = control::apply({.kind = ControlKind::Cond},
                                         {as_condition("cond: pred", pred)}, {taken, otherwise});
  return take_with_roles(results, 0, result_roles);
}

}  // namespace quorem
