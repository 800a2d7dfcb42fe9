#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "backends/device.h"
#include "core/ir/program.h"
#include "quorem/tensor.h"

/// The only makers of graph nodes; every op is composed from them. Callers have checked the
/// primitives' contracts, and given users their errors. A step that changes nothing is left out,
/// and no tensor with elements is made from one without.
namespace quorem::primitives {

using codegen::Literal;
using codegen::Operation;

/// Any primitive that has operands and one result, with nothing left out.
Tensor make(graph::Primitive primitive, DType dtype, Shape shape,
            const std::vector<Tensor>& operands);

/// A realised tensor.
Tensor input(backends::BufferPointer buffer, DType dtype, Shape shape);
/// 0-d, and compiled in.
Tensor constant(const Literal& literal, const Device& device);
/// 0-d, and passed as a scalar argument, so that another value reuses the kernels.
Tensor parameter(const Literal& literal, const Device& device);
/// A tensor filled with a compiled-in constant, with the shape, roles and dtype of `like`.
Tensor constant_like(const Tensor& like, double value);
Tensor iota(const Size& start, const Size& count, const Device& device);
/// The position along `axis` of each element of `shape`.
Tensor coordinate(const Shape& shape, int axis, const Device& device);

/// Applies any movement that does not pad.
Tensor move(const Tensor& x, const symbolic::Movement& movement);
Tensor reshape(const Tensor& x, const Shape& shape);
/// The same value as a new node, which gradients pass through.
Tensor identity(const Tensor& x);
/// `shape` has more axes than `x`, of size 1, starting at `position`.
Tensor insert_units(const Tensor& x, int position, const Shape& shape);
/// Adds leading axes, and repeats those of size 1.
Tensor broadcast(const Tensor& x, const Shape& shape);
/// Shrinks one axis.
Tensor narrow(const Tensor& x, int axis, const Size& start, const Size& stop);
Tensor pad(const Tensor& x, const SizePairs& widths, const Tensor& value);
Tensor reindex(const Tensor& x, const symbolic::Reindex& movement, const Tensor& padding);

/// Applies any elementwise operation but a cast, for which there is `convert`.
Tensor elementwise(Operation operation, const std::vector<Tensor>& operands);
/// `operation` is Cast or Bitcast.
Tensor convert(Operation operation, const Tensor& x, DType dtype);
/// The parts have one shape, and are both float32 or both float64.
Tensor complex(const Tensor& real, const Tensor& imaginary);
Tensor part(const Tensor& x, bool is_imaginary);
/// Throws DTypeError if `x` is complex. `operation` is named unless a larger op is in scope.
void require_real(std::string_view operation, DType dtype);
inline void require_real(std::string_view operation, const Tensor& x) {
  require_real(operation, x.dtype());
}
/// The operands have one dtype, and shapes that the routine takes.
Tensor call(graph::Routine routine, const std::vector<Tensor>& operands);

Tensor reduce(Operation operation, const Tensor& x, std::vector<int> axes);
Tensor gather(const Tensor& source, const Tensor& indices, int axis, bool checked = true);
Tensor scatter(const Tensor& base, const Tensor& indices, const Tensor& values,
               const graph::Scatter& how);
Tensor scan(Operation operation, const Tensor& x, int axis);
Tensor argsort(const Tensor& keys, int axis);
Tensor concat(const std::vector<Tensor>& parts, int axis);
Tensor update(const Tensor& base, const Tensor& values, std::vector<Size> starts,
              std::vector<int64_t> steps);
Tensor contiguous(const Tensor& x);
Tensor decode(const Tensor& blocks, BlockFormat format);

}  // namespace quorem::primitives
