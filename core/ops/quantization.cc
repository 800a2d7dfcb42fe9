#include "quorem/quantization.h"

#include <cmath>
#include <string_view>
#include <vector>

#include "codegen/ir/block_layout.h"
#include "core/ir/message.h"
#include "core/runtime/graph/node.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"

namespace quorem {
namespace {

using codegen::Layout;

/// How many blocks of `length` the last axis holds.
int64_t count_blocks(std::string_view name, const Tensor& x, BlockFormat format, int length,
                     std::string_view unit) {
  if (x.ndim() == 0 || !x.shape(-1).is_constant() || x.shape(-1).offset() % length != 0) {
    throw ShapeError(message(ops::heading(name), "a ", to_string(format), " block is ", length, " ",
                             unit, ", so the last axis of shape ", x.shape(),
                             " must be a fixed multiple of that; reshape or pad it"));
  }
  return x.shape(-1).offset() / length;
}

Tensor with_last_axis(const Tensor& x, const Shape& sizes) {
  return x.reshape(ops::splice(x.shape(), x.ndim() - 1, sizes));
}

/// A compiled-in constant, not a scalar argument, since the format fixes its value.
Tensor number(const Tensor& like, double value) { return primitives::constant_like(like, value); }

Tensor reciprocal_or_zero(const Tensor& x) {
  return where(x == number(x, 0), number(x, 0), number(x, 1) / x);
}

/// The last axis has one float, which becomes the two bytes of a float16.
Tensor half_bytes(const Tensor& x) {
  const Tensor bits = bitcast(x.astype(DType::Float16), DType::UInt16);
  return concat({bits, bits >> number(bits, 8)}, -1).astype(DType::UInt8);
}

/// Lays fields of `count` bits in `run` bytes, a plane at a time.
Tensor pack_planes(const Tensor& fields, int count, int run) {
  const int planes = 8 / count;
  const int64_t runs = fields.shape(-1).offset() / planes / run;
  const Tensor split = with_last_axis(fields, {runs, planes, run});
  Tensor bytes = split[{Ellipsis(), Size(0), Slice()}];
  for (int plane = 1; plane < planes; ++plane) {
    bytes |= split[{Ellipsis(), Size(plane), Slice()}] << number(bytes, plane * count);
  }
  return flatten(bytes, -2, -1);
}

// The rounding below is that of GGUF's reference, step for step, so that the bytes are the same.

std::vector<Tensor> encode_signed(const Tensor& groups) {
  const Tensor largest = max(abs(groups), -1, true);
  const Tensor scale = largest / number(largest, 127);
  const Tensor steps = groups * reciprocal_or_zero(scale);
  // Rounds half away from zero. Adding exactly 0.5 would round up the float just below 0.5.
  const Tensor rounded = steps + copysign(number(steps, std::nextafter(0.5F, 0.0F)), steps);
  return {half_bytes(scale), bitcast(rounded.astype(DType::Int8), DType::UInt8)};
}

std::vector<Tensor> encode_unsigned(const Tensor& groups, const Layout& layout) {
  const int top = (1 << layout.quant.width()) - 1;
  std::vector<Tensor> fields;
  Tensor steps = groups;
  if (layout.offset) {
    const Tensor least = min(groups, -1, true);
    const Tensor scale = (max(groups, -1, true) - least) / number(least, top);
    steps = (groups - least) * reciprocal_or_zero(scale);
    fields = {half_bytes(scale), half_bytes(least)};
  } else {
    const Tensor furthest = take_along_axis(groups, argmax(abs(groups), -1, true));
    const Tensor scale = furthest / number(furthest, -layout.quant.zero);
    steps = groups * reciprocal_or_zero(scale);
    fields = {half_bytes(scale)};
  }
  const Tensor quants = minimum(steps + number(steps, layout.quant.zero + 0.5), number(steps, top))
                            .astype(DType::UInt8);
  if (top > 15) fields.push_back(pack_planes(quants >> number(quants, 4), 1, 1));
  fields.push_back(pack_planes(quants & number(quants, 15), 4, 16));
  return fields;
}

}  // namespace

Tensor from_blocks(const Tensor& blocks, BlockFormat format) {
  if (blocks.dtype() != DType::UInt8) {
    throw DTypeError(message(ops::heading("from_blocks"), "blocks are uint8, not ", blocks.dtype(),
                             "; to round floats to a format, use quantize"));
  }
  const int64_t count = count_blocks("from_blocks", blocks, format, block_bytes(format), "bytes");
  ops::check_shape(
      "from_blocks",
      ops::splice(blocks.shape(), blocks.ndim() - 1, {Size(count) * block_size(format)}),
      {blocks.shape()});
  return primitives::decode(blocks, format);
}

Tensor to_blocks(const Tensor& x) {
  if (!x.format()) {
    throw DTypeError(message(ops::heading("to_blocks"), "this ", x.dtype(), " tensor of shape ",
                             x.shape(), " has no block format, and no view has one; use quantize"));
  }
  return Tensor(graph::storage(x.node()));
}

Tensor quantize(const Tensor& x, BlockFormat format) {
  if (x.format() == format) return x;
  const Layout& layout = codegen::layout_of(format);
  if (!layout.is_writable()) {
    throw DTypeError(message(ops::heading("quantize"), layout.name,
                             " can be read but not written; use ",
                             codegen::list_writable_formats("or")));
  }
  if (!is_floating(x.dtype())) {
    throw DTypeError(
        message(ops::heading("quantize"), "takes floats, not ", x.dtype(), "; cast with astype"));
  }
  const int64_t count = count_blocks("quantize", x, format, layout.size, "elements");
  const Tensor groups = with_last_axis(x.unnamed().astype(DType::Float32), {count, layout.size});
  const Tensor blocks =
      concat(layout.quant.is_signed ? encode_signed(groups) : encode_unsigned(groups, layout), -1);
  return Tensor(primitives::decode(flatten(blocks, -2, -1), format).node(), x.roles());
}

}  // namespace quorem
