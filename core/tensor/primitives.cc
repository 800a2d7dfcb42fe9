#include "core/tensor/primitives.h"

#include <algorithm>
#include <utility>

#include "core/ir/complex.h"
#include "core/ir/lapack/drivers.h"
#include "core/ir/message.h"
#include "core/ir/routines.h"
#include "core/ir/sizes.h"
#include "core/runtime/graph/node.h"
#include "core/tensor/operands.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/reads.h"
#include "core/tensor/roles/propagation.h"
#include "core/tensor/tape.h"
#include "quorem/errors.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::primitives {
namespace {

using graph::is_empty;

bool changes_nothing(const symbolic::Movement& movement, const Shape& before, const Shape& after) {
  if (before != after) return false;
  if (const auto* permute = std::get_if<symbolic::Permute>(&movement)) {
    return std::ranges::is_sorted(permute->axes);
  }
  const auto* flip = std::get_if<symbolic::Flip>(&movement);
  return flip == nullptr || flip->axes.empty();
}

void require_elements(const Tensor& x, const Tensor& indices, int axis) {
  if (is_empty(x.shape()) && !is_empty(indices.shape())) {
    throw IndexError(message(ops::heading({}), "every index is out of range for axis ", axis,
                             " of shape ", x.shape(), ", which is empty"));
  }
}

}  // namespace

Tensor make(graph::Primitive primitive, DType dtype, Shape shape,
            const std::vector<Tensor>& operands) {
  std::shared_ptr<roles::Annotation> annotation;
  if (std::ranges::any_of(operands, [](const Tensor& x) { return x.roles() != nullptr; })) {
    annotation = std::make_shared<roles::Annotation>();
    annotation->result = roles::propagate(primitive, operands, shape);
    for (const Tensor& operand : operands) annotation->operands.push_back(operand.roles());
  }
  const bool is_eager = reads::is_cheaper_than_snapshot(primitive, shape, operands);
  std::vector<graph::NodePointer> nodes = reads::nodes_of(operands);
  for (size_t k = is_eager ? 1 : 0; k < nodes.size(); ++k) nodes[k] = reads::as_operand(nodes[k]);
  auto node = std::make_shared<graph::Node>(std::move(primitive), dtype, std::move(shape),
                                            operands.front().node()->device(), std::move(nodes));
  gradients::record(node);
  node->annotate(annotation);
  Tensor result(std::move(node), annotation ? annotation->result : nullptr);
  if (!is_eager) return result;
  // A slice may start at a Dim, and then has no value yet.
  if (reads::has_value(result)) return reads::computed(result);
  std::vector<Tensor> fixed = operands;
  fixed.front() = reads::unshared(fixed.front());
  return make(result.node()->primitive(), dtype, result.shape(), fixed);
}

Tensor input(backends::BufferPointer buffer, DType dtype, Shape shape) {
  return Tensor(std::make_shared<graph::Node>(std::move(buffer), dtype, std::move(shape)));
}

Tensor constant(const Literal& literal, const Device& device) {
  return Tensor(std::make_shared<graph::Node>(graph::Constant{literal}, literal.dtype, Shape(),
                                              device.backend()));
}

Tensor parameter(const Literal& literal, const Device& device) {
  return Tensor(std::make_shared<graph::Node>(graph::Parameter{}, literal.dtype, Shape(),
                                              device.backend(), std::vector<graph::NodePointer>(),
                                              literal.bits));
}

Tensor constant_like(const Tensor& like, double value) {
  const Literal literal = Literal::from_double(real_dtype(like.dtype()), value);
  const Tensor element = constant(literal, like.device()).astype(like.dtype());
  return Tensor(broadcast(element, like.shape()).node(), like.roles());
}

Tensor iota(const Size& start, const Size& count, const Device& device) {
  return Tensor(std::make_shared<graph::Node>(graph::Iota{start}, DType::Int64, Shape{count},
                                              device.backend()));
}

Tensor coordinate(const Shape& shape, int axis, const Device& device) {
  Shape line(shape.size(), 1);
  line[axis] = shape[axis];
  return broadcast(primitives::reshape(iota(0, shape[axis], device), line), shape);
}

Tensor move(const Tensor& x, const symbolic::Movement& movement) {
  Shape shape = symbolic::moved_shape(movement, x.shape());
  if (changes_nothing(movement, x.shape(), shape)) return x;
  return make(graph::Move{movement}, x.dtype(), std::move(shape), {x});
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : move(x, symbolic::Reshape{shape});
}

Tensor identity(const Tensor& x) {
  const graph::Move same{symbolic::Reshape{x.shape()}};
  return Tensor(make(same, x.dtype(), x.shape(), {x.unnamed()}).node(), x.roles());
}

Tensor insert_units(const Tensor& x, int position, const Shape& shape) {
  if (x.roles() == nullptr) return primitives::reshape(x, shape);
  return roles::follow_insertion(primitives::reshape(x, shape), x, position);
}

Tensor broadcast(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  Shape aligned = shape;
  const size_t added = shape.size() - x.shape().size();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis < added || x.shape()[axis - added] == 1) aligned[axis] = 1;
  }
  return move(insert_units(x, 0, aligned), symbolic::Expand{shape});
}

Tensor narrow(const Tensor& x, int axis, const Size& start, const Size& stop) {
  SizePairs ranges;
  for (const Size& size : x.shape()) ranges.emplace_back(0, size);
  ranges[axis] = {start, stop};
  return move(x, symbolic::Shrink{std::move(ranges)});
}

Tensor pad(const Tensor& x, const SizePairs& widths, const Tensor& value) {
  const symbolic::Pad movement{widths};
  Shape shape = symbolic::moved_shape(movement, x.shape());
  if (shape == x.shape()) return x;
  if (is_empty(x.shape())) return broadcast(value, shape);
  return make(graph::Move{movement}, x.dtype(), std::move(shape), {x, value});
}

Tensor reindex(const Tensor& x, const symbolic::Reindex& movement, const Tensor& padding) {
  return make(graph::Move{movement}, x.dtype(), symbolic::moved_shape(movement, x.shape()),
              symbolic::pads(movement) ? std::vector{x, padding} : std::vector{x});
}

Tensor elementwise(Operation operation, const std::vector<Tensor>& operands) {
  const Tensor& last = operands.back();
  if (is_complex(last.dtype()) && !graph::takes_complex(operation)) {
    require_real(to_string(operation), last);
  }
  return make(graph::Elementwise{operation}, is_comparison(operation) ? DType::Bool : last.dtype(),
              last.shape(), operands);
}

Tensor convert(Operation operation, const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (is_complex(x.dtype()) && dtype == DType::Bool) {
    return elementwise(Operation::Or, {part(x, false).astype(dtype), part(x, true).astype(dtype)});
  }
  if (is_complex(x.dtype()) && !is_complex(dtype)) {
    throw DTypeError(message(ops::heading("astype"), "a cast of ", x.dtype(), " to ", dtype,
                             " would drop the imaginary parts; take real or abs first"));
  }
  return make(graph::Elementwise{operation}, dtype, x.shape(), {x});
}

Tensor complex(const Tensor& real, const Tensor& imaginary) {
  return make(graph::Complex{}, complex_dtype(real.dtype()), real.shape(), {real, imaginary});
}

Tensor part(const Tensor& x, bool is_imaginary) {
  return make(graph::Part{is_imaginary}, real_dtype(x.dtype()), x.shape(), {x});
}

void require_real(std::string_view operation, DType dtype) {
  if (!is_complex(dtype)) return;
  throw DTypeError(message(ops::heading(operation), "takes real numbers, not ", dtype,
                           "; take real, imag or abs first"));
}

Tensor call(graph::Routine routine, const std::vector<Tensor>& operands) {
  std::vector<Shape> shapes;
  shapes.reserve(operands.size());
  for (const Tensor& operand : operands) shapes.push_back(operand.shape());
  Shape shape = result_shape(routine, shapes);
  const auto least = [](const Size& size) { return symbolic::bounds(size).lower; };
  lapack::check_sizes(routine, least(shapes[0].end()[-2]), least(shapes[0].back()),
                      least(shape.back()));
  return make(graph::LibraryCall{routine}, operands[0].dtype(), std::move(shape), operands);
}

Tensor reduce(Operation operation, const Tensor& x, std::vector<int> axes) {
  if (operation != Operation::Add) require_real(to_string(operation), x);
  std::erase_if(axes, [&x](int axis) { return x.shape()[axis] == 1; });
  if (axes.empty()) return x;
  std::ranges::sort(axes);
  Shape shape = x.shape();
  for (const int axis : axes) shape[axis] = 1;
  if (is_empty(x.shape())) {
    const Literal start = codegen::identity(operation, real_dtype(x.dtype()));
    Tensor neutral = broadcast(constant(start, x.device()).astype(x.dtype()), shape);
    if (x.roles() == nullptr) return neutral;
    return Tensor(neutral.node(), roles::propagate(graph::Reduce{operation, axes}, {&x, 1}, shape));
  }
  return make(graph::Reduce{operation, std::move(axes)}, x.dtype(), std::move(shape), {x});
}

Tensor gather(const Tensor& source, const Tensor& indices, int axis, bool checked) {
  require_elements(source, indices, axis);
  return make(graph::Gather{axis, checked}, source.dtype(), indices.shape(), {source, indices});
}

Tensor scatter(const Tensor& base, const Tensor& indices, const Tensor& values,
               const graph::Scatter& how) {
  require_elements(base, indices, how.axis);
  // An empty result still leads to its indices, which may have checks of their own.
  if (is_empty(indices.shape()) && !is_empty(base.shape())) return base;
  return make(how, base.dtype(), base.shape(), {base, indices, values});
}

Tensor scan(Operation operation, const Tensor& x, int axis) {
  if (operation != Operation::Add) require_real(to_string(operation), x);
  return x.shape(axis) == 1 ? x : make(graph::Scan{operation, axis}, x.dtype(), x.shape(), {x});
}

Tensor argsort(const Tensor& keys, int axis) {
  return make(graph::Argsort{axis}, DType::Int64, keys.shape(), {keys});
}

Tensor concat(const std::vector<Tensor>& parts, int axis) {
  std::vector<Tensor> kept;
  Size total = 0;
  for (const Tensor& part : parts) {
    if (part.shape()[axis] != 0) kept.push_back(part);
    total = total + part.shape()[axis];
  }
  if (kept.size() <= 1) return kept.empty() ? parts.front() : kept.front();
  Shape shape = parts.front().shape();
  shape[axis] = total;
  return make(graph::Concat{axis}, parts.front().dtype(), std::move(shape), kept);
}

Tensor update(const Tensor& base, const Tensor& values, std::vector<Size> starts,
              std::vector<int64_t> steps) {
  if (is_empty(values.shape()) && values.shape() != base.shape()) return base;
  if (values.shape() == base.shape()) {
    graph::NodePointer whole = reads::as_operand(values.node());
    if (base.roles() == nullptr) return Tensor(std::move(whole));
    return Tensor(std::move(whole), roles::propagate(graph::Update{starts, steps},
                                                     std::vector{base, values}, base.shape()));
  }
  return make(graph::Update{std::move(starts), std::move(steps)}, base.dtype(), base.shape(),
              {base, values});
}

Tensor contiguous(const Tensor& x) {
  if (x.node()->is_realized()) return reads::unshared(x);
  return make(graph::Contiguous{}, x.dtype(), x.shape(), {x});
}

Tensor decode(const Tensor& blocks, BlockFormat format) {
  Shape shape = blocks.shape();
  shape.back() = symbolic::floor_divide(shape.back(), block_bytes(format)) * block_size(format);
  return make(graph::Decode{format}, DType::Float32, std::move(shape), {blocks.unnamed()});
}

}  // namespace quorem::primitives
