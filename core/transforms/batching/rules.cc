#include "core/transforms/batching/rules.h"

#include <stdexcept>
#include <utility>
#include <variant>
#include <vector>

#include "codegen/ir/overloaded.h"
#include "core/ops/linalg/calls.h"
#include "core/runtime/graph/node.h"
#include "core/tensor/checks.h"
#include "core/tensor/primitives.h"
#include "core/transforms/autodiff/rules.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/manipulation.h"

namespace quorem::batching {
namespace {

template <class List>
List prepended(List list, typename List::value_type first) {
  list.insert(list.begin(), std::move(first));
  return list;
}

std::vector<int> shifted_axes(std::vector<int> axes) {
  for (int& axis : axes) ++axis;
  return axes;
}

symbolic::Reindex batched_map(const symbolic::Reindex& reindex, const Shape& shape) {
  symbolic::Reindex batched{.coordinates = gradients::coordinates_of(shape)};
  symbolic::Substitution renamed;
  for (size_t axis = 0; axis < reindex.coordinates.size(); ++axis) {
    renamed.emplace_back(reindex.coordinates[axis], batched.coordinates[axis + 1]);
  }
  batched.source = {{batched.coordinates[0]}, substitute(reindex.source.valid, renamed)};
  for (const Size& index : reindex.source.coordinates) {
    batched.source.coordinates.push_back(substitute(index, renamed));
  }
  return batched;
}

/// `shape` is that of the batched result.
symbolic::Movement batched_movement(const symbolic::Movement& movement, const Shape& shape) {
  using namespace symbolic;  // NOLINT(google-build-using-namespace)
  return std::visit(
      Overloaded{
          [&](const Reshape&) -> Movement { return Reshape{shape}; },
          [&](const Expand&) -> Movement { return Expand{shape}; },
          [](const Permute& x) -> Movement { return Permute{prepended(shifted_axes(x.axes), 0)}; },
          [](const Flip& x) -> Movement { return Flip{shifted_axes(x.axes)}; },
          [&](const Shrink& x) -> Movement { return Shrink{prepended(x.ranges, {0, shape[0]})}; },
          [](const Pad& x) -> Movement { return Pad{prepended(x.widths, {0, 0})}; },
          [](const Window& x) -> Movement {
            return Window{x.axis + 1, x.size, x.step, x.dilation};
          },
          [&](const Reindex& x) -> Movement { return batched_map(x, shape); },
      },
      movement);
}

/// `shape` is that of the batched result.
graph::Primitive batched_primitive(graph::Primitive primitive, const Shape& shape) {
  std::visit(Overloaded{
                 [&](graph::Move& move) { move.movement = batched_movement(move.movement, shape); },
                 [](graph::Reduce& reduce) { reduce.axes = shifted_axes(reduce.axes); },
                 [](graph::Gather& gather) { ++gather.axis; },
                 [](graph::Scatter& scatter) { ++scatter.axis; },
                 [](graph::Scan& scan) { ++scan.axis; },
                 [](graph::Argsort& sort) { ++sort.axis; },
                 [](graph::Sort& sort) { ++sort.axis; },
                 [](graph::Concat& concat) { ++concat.axis; },
                 [](graph::Update& update) {
                   update = {prepended(update.starts, 0), prepended(update.steps, 1)};
                 },
                 [](graph::Fourier& fourier) { ++fourier.axis; },
                 [](graph::Elementwise&) {},
                 [](graph::Complex&) {},
                 [](graph::Part&) {},
                 [](graph::LibraryCall&) {},
                 [](graph::Contiguous&) {},
                 [](graph::Decode&) {},
                 [](auto& other) {
                   throw std::logic_error("vmap: no rule for " +
                                          graph::to_string(graph::Primitive(other)));
                 },
             },
             primitive);
  return primitive;
}

/// A padding is 0-d, so one for each example is selected instead.
Tensor padded(const graph::Primitive& move, const Shape& shape, const Tensor& x,
              const Value& padding) {
  const auto pad = [&](const Tensor& inside, const Tensor& outside) {
    return primitives::make(move, inside.dtype(), shape, {inside, outside});
  };
  if (!padding.is_batched) return pad(x, padding.tensor);
  const Tensor is_inside =
      pad(ones(x.shape(), DType::Bool, x.device()), zeros({}, DType::Bool, x.device()));
  return where(is_inside, pad(x, zeros({}, x.dtype(), x.device())),
               along_batch(padding.tensor, static_cast<int>(shape.size())));
}

/// Gathers for all examples at once from a source that they share, such as a table of embeddings.
/// Repeating the source would give each example a gradient of its own, as large as the table.
Tensor gather_shared(const graph::Gather& gather, const Tensor& source, const Tensor& indices) {
  const Tensor beside = moveaxis(indices, {0}, {gather.axis});
  Shape merged = source.shape();
  merged[gather.axis] = indices.shape(0) * indices.shape(gather.axis + 1);
  const Tensor taken =
      primitives::gather(source, primitives::reshape(beside, merged), gather.axis, gather.checked);
  return moveaxis(primitives::reshape(taken, beside.shape()), {gather.axis}, {0});
}

/// What `x` repeats, or else `x`.
Tensor unexpanded(const Tensor& x) {
  graph::NodePointer source = x.node();
  if (gradients::broadcast_from(x)) {
    const auto lock = graph::lock_graphs();
    if (!source->is_realized()) source = x.node()->operands().front();
  }
  return Tensor(std::move(source));
}

}  // namespace

Tensor with_batch(const Value& value, const Size& size) {
  if (value.is_batched) return value.tensor;
  // A product's gradient is one contraction only if each factor is broadcast in one step.
  return primitives::broadcast(unexpanded(value.tensor), prepended(value.tensor.shape(), size));
}

Tensor along_batch(const Tensor& mask, int rank) {
  Shape shape(rank, 1);
  shape[0] = mask.shape(0);
  return primitives::reshape(mask, shape);
}

Tensor apply(const graph::Primitive& primitive, DType dtype, const Shape& shape,
             std::span<const Value> operands, const Size& size) {
  const Shape batched = prepended(shape, size);
  ops::check_shape("vmap", batched);
  if (size == 0) return zeros(batched, dtype, operands[0].tensor.device());
  const auto* gather = std::get_if<graph::Gather>(&primitive);
  if (gather != nullptr && !operands[0].is_batched) {
    return gather_shared(*gather, operands[0].tensor, operands[1].tensor);
  }
  const graph::Primitive rule = batched_primitive(primitive, batched);
  if (std::holds_alternative<graph::Move>(primitive) && operands.size() > 1) {
    return padded(rule, batched, with_batch(operands[0], size), operands[1]);
  }
  if (std::holds_alternative<graph::Fourier>(primitive)) {
    return primitives::make(rule, dtype, batched, {operands[0].tensor, operands[1].tensor});
  }
  const auto* call = std::get_if<graph::LibraryCall>(&primitive);
  if (call != nullptr && !operands[0].is_batched &&
      !(operands.size() > 2 && operands[2].is_batched)) {
    std::vector<Tensor> shared;
    for (const Value& operand : operands) shared.push_back(operand.tensor);
    return ops::call_on_shared_matrix(call->routine, std::move(shared));
  }
  std::vector<Tensor> tensors;
  tensors.reserve(operands.size());
  for (const Value& operand : operands) tensors.push_back(with_batch(operand, size));
  return primitives::make(rule, dtype, batched, tensors);
}

}  // namespace quorem::batching
