// `vmap`: its axes and their roles. The function is traced for one example, and then batched.

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/runtime/graph/view_writes.h"
#include "core/tensor/checks.h"
#include "core/tensor/control.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/reads.h"
#include "core/tensor/roles/roles.h"
#include "core/transforms/batching/batcher.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/transforms.h"

namespace quorem {
namespace batching {
namespace {

const MappedAxis& axis_for(const std::vector<MappedAxis>& axes, size_t k, size_t count,
                           const char* option) {
  if (axes.size() != 1 && axes.size() != count) {
    throw ShapeError(message("vmap: ", option, " has ", axes.size(), " entries for ", count,
                             " tensors; give one for each, or one for all"));
  }
  return axes[axes.size() == 1 ? 0 : k];
}

/// The axis that is mapped, as the arguments have it.
struct Mapped {
  /// For each argument.
  std::vector<std::optional<int>> positions;
  Size size;
  roles::Axis roles;
};

Mapped find_mapped(const std::vector<Tensor>& arguments, const VmapOptions& options) {
  const ops::OperationScope scope("vmap");
  std::optional<Size> size = options.axis_size;
  std::optional<roles::Axis> named;
  std::vector<std::optional<int>> positions(arguments.size());
  for (size_t k = 0; k < arguments.size(); ++k) {
    const Tensor& x = arguments[k];
    const MappedAxis& given = axis_for(options.in_axes, k, arguments.size(), "in_axes");
    if (!given) continue;
    const auto* role = std::get_if<std::string>(&*given);
    const int axis = role != nullptr ? x.axis(*role)
                                     : ops::resolve_axis("vmap", std::get<int>(*given), x.shape());
    if (size && !graph::provably_equal(*size, x.shape(axis))) {
      throw ShapeError(message("vmap: the mapped axis has size ", *size, ", but tensor ", k,
                               " of the arguments has shape ", x.shape(), " and maps axis ", axis));
    }
    const roles::Axis own = roles::axes_of(x)[axis];
    const std::optional<roles::Axis> both = named ? roles::unify(*named, own) : own;
    if (!both) throw RoleError(roles::conflict("vmap: the mapped axis", *named, own));
    named = both;
    size = x.shape(axis);
    positions[k] = axis;
  }
  if (!size) throw ShapeError("vmap: no argument is mapped; map one, or give axis_size");
  ops::check_shape("vmap", {*size});
  return {std::move(positions), *size, named.value_or(roles::unknown_axis(*size))};
}

/// Result `k`, with the mapped axis where `wanted` says, and the roles of `example`.
Tensor placed(const Value& value, const Tensor& example, const MappedAxis& wanted,
              const Mapped& mapped, size_t k) {
  if (!wanted) {
    if (!value.is_batched) return Tensor(value.tensor.node(), example.roles());
    throw ShapeError(message("vmap: out_axes has no axis for tensor ", k,
                             " of the result, but it depends on a mapped argument"));
  }
  const ops::OperationScope scope("vmap");
  const Tensor all = with_batch(value, mapped.size);
  const auto* role = std::get_if<std::string>(&*wanted);
  const int axis =
      role != nullptr ? 0 : ops::resolve_axis("vmap", std::get<int>(*wanted), all.shape());
  roles::Axis own = mapped.roles;
  if (role != nullptr) {
    const Tensor line = control::placeholder(all.dtype(), {mapped.size}, all.device());
    own = roles::axes_of(line.named(*role)).front();
  }
  std::vector<roles::Axis> axes = roles::axes_of(example);
  axes.insert(axes.begin() + axis, std::move(own));
  return roles::with_roles(moveaxis(all, {0}, {axis}), std::move(axes));
}

}  // namespace
}  // namespace batching

std::vector<Tensor> detail::vmap(const TensorFunction& function,
                                 const std::vector<Tensor>& arguments, const VmapOptions& options) {
  const batching::Mapped mapped = batching::find_mapped(arguments, options);
  const graph::BodyScope scope;
  const auto batcher = std::make_shared<batching::Batcher>(batching::Batch{mapped.size},
                                                           scope.epoch(), /*is_body=*/false);
  std::vector<batching::TapeLink> links = batching::link_open_tapes();
  std::vector<Tensor> examples = arguments;
  for (size_t k = 0; k < arguments.size(); ++k) {
    const std::optional<int> axis = mapped.positions[k];
    if (!axis) continue;
    const batching::Value value{moveaxis(arguments[k].unnamed(), {*axis}, {0}), true};
    std::vector<roles::Axis> axes = roles::axes_of(arguments[k]);
    axes.erase(axes.begin() + *axis);
    examples[k] = roles::with_roles(batching::example_of(value, links), std::move(axes));
    batcher->define(examples[k], value);
  }

  effects::Effects emitted;
  std::vector<Tensor> results = effects::collect(emitted, [&] { return function(examples); });
  graph::refuse_lost_writes(reads::nodes_of(results));
  const std::vector<batching::Value> values =
      batcher->run(results, std::move(links), std::move(emitted));
  for (size_t k = 0; k < results.size(); ++k) {
    const MappedAxis& axis = batching::axis_for(options.out_axes, k, results.size(), "out_axes");
    results[k] = batching::placed(values[k], results[k], axis, mapped, k);
  }
  return results;
}

}  // namespace quorem
