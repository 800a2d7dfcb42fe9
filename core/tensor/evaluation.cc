#include "core/tensor/evaluation.h"

#include <utility>

#include "core/runtime/observer.h"
#include "core/runtime/plan_cache.h"
#include "core/runtime/realize.h"
#include "core/tensor/primitives.h"

namespace quorem::evaluation {

std::vector<Tensor> evaluate(std::span<const Tensor> tensors, const graph::Bindings& sizes) {
  if (tensors.empty()) return {};
  std::vector<graph::NodePointer> nodes;
  nodes.reserve(tensors.size());
  for (const Tensor& x : tensors)
    nodes.push_back((x.format() ? primitives::contiguous(x) : x).node());
  graph::FlatGraph flat = runtime::snapshot(nodes);
  const runtime::PlanPointer plan =
      runtime::PlanCache::shared().find(flat.program, nodes.front()->device());
  const std::vector<Size> dims = std::exchange(flat.program.sizes, {});
  for (size_t k = 0; k < dims.size(); ++k) flat.parameters[k] = graph::evaluate(dims[k], sizes);
  const planning::RunCheckScope unchecked(nullptr);
  std::vector<Tensor> results;
  for (backends::BufferPointer& buffer :
       plan->run(runtime::input_buffers(flat), flat.parameters, flat.origins)) {
    const Tensor& x = tensors[results.size()];
    results.push_back(primitives::input(std::move(buffer), x.dtype(), x.shape()));
  }
  return results;
}

codegen::Literal scalar_of(const Tensor& x, const graph::Bindings& sizes) {
  const Tensor stored = x.node()->is_realized() ? x : evaluate({&x, 1}, sizes).front();
  codegen::Literal value{.dtype = x.dtype()};
  stored.node()->buffer()->read(
      std::as_writable_bytes(std::span(&value.bits, 1)).first(itemsize(x.dtype())));
  return value;
}

Tensor pick(const Tensor& x, int axis, int64_t position) {
  Shape shape = x.shape();
  shape[axis] = 1;
  const Tensor index =
      primitives::parameter(codegen::Literal::from_integer(DType::Int64, position), x.device());
  return primitives::gather(x, primitives::broadcast(index, shape), axis, /*checked=*/false);
}

Tensor row_of(const Tensor& x, int64_t position) {
  return primitives::reshape(pick(x, 0, position), Shape(x.shape().begin() + 1, x.shape().end()));
}

std::vector<int64_t> shape_of(const Tensor& x, const graph::Bindings& sizes) {
  std::vector<int64_t> shape;
  shape.reserve(x.shape().size());
  for (const Size& size : x.shape()) shape.push_back(graph::evaluate(size, sizes));
  return shape;
}

int64_t count_of(const Shape& shape, const graph::Bindings& sizes) {
  int64_t count = 1;
  for (const Size& size : shape) count *= graph::evaluate(size, sizes);
  return count;
}

}  // namespace quorem::evaluation
