#include "quorem/sorting.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <stdexcept>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/indexing/indices.h"
#include "core/ops/indexing/scatter.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"
#include "quorem/symbolic/simplify.h"

namespace quorem {
namespace {

/// Up to this many candidates, comparing with each costs less than sorting and searching them.
constexpr int64_t kFewCandidates = 32;
/// Top-k selection on shorter lines, or by smaller blocks, saves less than its extra kernels cost.
constexpr int64_t kShortestSelection = 512;
constexpr int64_t kSmallestBlock = 8;
/// Up to this length, ranking a line and gathering costs less than a sorting network's padding
/// does.
constexpr int64_t kLongestRankedLine = 8;

/// Radix sort keys: unsigned integers that order as `x` does, with NaN last and both zeros equal.
Tensor sort_keys(const Tensor& x) {
  primitives::require_real("searchsorted", x);
  const DType dtype = codegen::unsigned_integer(itemsize(x.dtype()));
  if (x.dtype() == DType::Bool || x.dtype() == dtype) return x.astype(dtype);
  const auto constant = [&](uint64_t bits) {
    return primitives::constant({dtype, bits}, x.device());
  };
  const uint64_t sign_bit = uint64_t{1} << (8 * itemsize(dtype) - 1);
  const Tensor sign = constant(sign_bit);
  const Tensor bits = bitcast(x, dtype);
  if (is_integer(x.dtype())) return bits ^ sign;
  const uint64_t infinity =
      codegen::Literal::from_double(x.dtype(), std::numeric_limits<double>::infinity()).bits;
  const Tensor magnitude = bits & constant(sign_bit - 1);
  return where(magnitude > constant(infinity), constant(sign_bit + infinity + 1),
               where(bits >= sign, sign - magnitude, sign + magnitude));
}

/// `axis` is resolved.
Tensor order_of(const Tensor& x, int axis, bool descending) {
  if (is_complex(x.dtype())) {
    // NumPy's order: by real parts and then by imaginary ones, with those that have a NaN last.
    const Tensor nans = (2 * isnan(real(x)).astype(DType::UInt8)) + isnan(imag(x));
    Tensor order = order_of(imag(x), axis, descending);
    for (const Tensor& keys : {real(x), nans}) {
      const Tensor next =
          order_of(primitives::gather(keys.unnamed(), order, axis, false), axis, descending);
      order = primitives::gather(order, next, axis, false);
    }
    return order;
  }
  const Tensor keys = sort_keys(x);
  return primitives::argsort(descending ? ~keys : keys, axis);
}

/// The size of the blocks by which to find the first `count` of `length` keys, unless sorting all
/// would be about as quick.
std::optional<int64_t> selection_block(const Size& length, const Size& count) {
  if (!length.is_constant() || !graph::provably_at_most(1, count)) return std::nullopt;
  const int64_t all = length.offset();
  const int64_t wanted = symbolic::bounds(count).upper;
  const auto balanced = static_cast<uint64_t>(std::sqrt(all / wanted));
  const auto block = static_cast<int64_t>(std::bit_floor(balanced));
  if (all < kShortestSelection || block < kSmallestBlock) return std::nullopt;
  return block;
}

/// Top-k selection: the first `count` of the argsort of `keys`. They lie in the `count` blocks with
/// the least minima, since any other key has that many before it. Only those blocks are sorted.
Tensor first_ranks(const Tensor& keys, const Size& count, int axis, int64_t block) {
  const auto first = [&](const Tensor& among) {
    return primitives::narrow(primitives::argsort(among, axis), axis, 0, count);
  };
  const auto resized = [&](const Shape& sizes) {
    Shape shape = keys.shape();
    shape.insert(shape.erase(shape.begin() + axis), sizes.begin(), sizes.end());
    return shape;
  };
  // The sort is stable, so padding comes after any key that it equals.
  const int64_t length = keys.shape(axis).offset();
  const int64_t blocks = (length + block - 1) / block;
  SizePairs widths(keys.ndim(), {0, 0});
  widths[axis].second = blocks * block - length;
  const Tensor padded = primitives::pad(
      keys, widths,
      primitives::constant(identity(codegen::Operation::Minimum, keys.dtype()), keys.device()));

  const Tensor best =
      first(primitives::reduce(codegen::Operation::Minimum,
                               primitives::reshape(padded, resized({blocks, block})), {axis + 1}));
  const Tensor chosen = primitives::gather(best, order_of(best, axis, false), axis, false);
  const Tensor offsets = primitives::coordinate(resized({count, block}), axis + 1, keys.device());
  const Tensor positions = primitives::reshape(chosen * block + offsets, resized({count * block}));
  return primitives::gather(positions, first(primitives::gather(padded, positions, axis, false)),
                            axis, false);
}

/// Both in the dtype in which they are compared, and on one device.
std::pair<Tensor, Tensor> promoted(std::string_view name, const Operand& x1, const Operand& x2) {
  const DType dtype = ops::comparison_type(name, x1, x2);
  const Tensor* any = x1.tensor() != nullptr ? x1.tensor() : x2.tensor();
  const Device device = any != nullptr ? any->device() : Device();
  const std::vector both = {ops::to_tensor(name, x1, dtype, device),
                            ops::to_tensor(name, x2, dtype, device)};
  ops::common_device(name, both);
  return {both[0], both[1]};
}

}  // namespace

Tensor argsort(const Tensor& x, int axis, bool descending) {
  return order_of(x, ops::resolve_axis("argsort", axis, x.shape()), descending);
}

Tensor sort(const Tensor& x, int axis, bool descending) {
  axis = ops::resolve_axis("sort", axis, x.shape());
  if (!codegen::is_integer_or_float(x.dtype()) ||
      graph::provably_at_most(x.shape(axis), kLongestRankedLine)) {
    return primitives::gather(x, order_of(x, axis, descending), axis, false);
  }
  // The first flip keeps ties in their order.
  const Tensor rising =
      primitives::make(graph::Sort{axis}, x.dtype(), x.shape(), {descending ? x.flip(axis) : x});
  return descending ? rising.flip(axis) : rising;
}

TopK topk(const Tensor& x, const Size& k, int axis, bool largest) {
  primitives::require_real("topk", x);
  axis = ops::resolve_axis("topk", axis, x.shape());
  if (!graph::provably_at_most(0, k) || !graph::provably_at_most(k, x.shape(axis))) {
    throw ShapeError(message(ops::heading("topk"), "k is ", k,
                             ", but must lie from 0 to the size of axis ", axis, " of shape ",
                             x.shape()));
  }
  Tensor indices = primitives::narrow(order_of(x, axis, largest), axis, 0, k);
  if (const auto block = selection_block(x.shape(axis), k); block && !graph::is_empty(x.shape())) {
    const Tensor keys = sort_keys(x.unnamed());
    indices = Tensor(first_ranks(largest ? ~keys : keys, k, axis, *block).node(), indices.roles());
  }
  return {primitives::gather(x, indices, axis, false), indices};
}

// A binary search with a fixed number of steps, which fuse into one kernel.
Tensor searchsorted(const Tensor& x1, const Operand& x2, Side side,
                    const std::optional<Tensor>& sorter) {
  if (x1.ndim() != 1) {
    throw ShapeError(
        message(ops::heading("searchsorted"), "x1 must have one axis, but has shape ", x1.shape()));
  }
  if (sorter && !graph::provably_equal(sorter->shape(), x1.shape())) {
    throw ShapeError(message(ops::heading("searchsorted"), "the sorter has shape ", sorter->shape(),
                             ", but x1 has ", x1.shape()));
  }
  const auto [rising, sought] = promoted(
      "searchsorted", sorter ? take(x1, ops::as_indices("searchsorted", x1, *sorter)) : x1, x2);
  const Tensor keys = sort_keys(rising.unnamed());
  const Tensor wanted = sort_keys(sought.unnamed());
  const Size& size = x1.shape(0);
  Tensor passed = zeros_like(wanted, DType::Int64);
  const auto longest = static_cast<uint64_t>(symbolic::bounds(size).upper);
  for (auto stride = static_cast<int64_t>(std::bit_floor(longest)); stride > 0; stride /= 2) {
    const Tensor last = passed + (stride - 1);
    const Tensor key = ops::take_along(keys, last, 0, false);
    const Tensor precedes = side == Side::Left ? key < wanted : key <= wanted;
    passed = where(precedes & (last < Scalar(size)), last + 1, passed);
  }
  return Tensor(passed.node(), sought.roles());
}

Tensor isin(const Operand& x1, const Operand& x2, bool invert) {
  const ops::OperationScope scope("isin");
  const auto [x, given] = promoted("isin", x1, x2);
  const Tensor candidates = ravel(given.unnamed());
  const Size& count = candidates.shape(0);
  if (graph::provably_at_most(count, kFewCandidates)) {
    const Tensor found = any(expand_dims(x, -1) == candidates, -1);
    return invert ? ~found : found;
  }
  if (is_complex(x.dtype())) {
    // Sorted with the candidates first, an element is in a run of equals that starts with one.
    const Tensor all = concat({candidates, ravel(x.unnamed())});
    const Tensor order = argsort(all);
    const Tensor rising = ops::take_along(all, order, 0, false);
    const Tensor places = primitives::iota(0, all.shape(0), x.device());
    const Tensor is_first = rising != ops::take_along(rising, maximum(places - 1, 0), 0, false);
    const Tensor starts =
        primitives::scan(codegen::Operation::Maximum, where(is_first, places, 0), 0);
    const Tensor found = primitives::scatter(
        zeros_like(all, DType::Bool), order,
        ops::take_along(order, starts, 0, false) < Scalar(count), {.checked = false});
    const Tensor own = primitives::narrow(found, 0, count, all.shape(0)).reshape(x.shape());
    return Tensor((invert ? ~own : own).node(), x.roles());
  }
  const Tensor rising = sort(candidates);
  const Tensor place = searchsorted(rising, x);
  const Tensor found = (place < Scalar(count)) & (ops::take_along(rising, place, 0, false) == x);
  return invert ? ~found : found;
}

std::vector<Tensor> nonzero(const Tensor& x) {
  if (x.ndim() == 0)
    throw ShapeError(ops::heading("nonzero") +
                     "a tensor of shape () has no axes; reshape it to (1,)");
  ops::require_value("nonzero", x, "use `where` with three arguments");
  Tensor rest = ops::true_positions(x.astype(DType::Bool));
  std::vector<Tensor> coordinates(x.ndim(), rest);
  for (int axis = x.ndim() - 1; axis > 0; --axis) {
    coordinates[axis] = rest % Scalar(x.shape(axis));
    coordinates[0] = rest = floor_divide(rest, Scalar(x.shape(axis)));
  }
  return coordinates;
}

Tensor argwhere(const Tensor& x) {
  ops::require_value("argwhere", x, "use `where` with three arguments");
  if (x.ndim() == 0) return zeros({flatnonzero(x).size(), 0}, DType::Int64, x.device());
  return stack(nonzero(x), 1);
}

Tensor flatnonzero(const Tensor& x) {
  ops::require_value("flatnonzero", x, "use `where` with three arguments");
  return ops::true_positions(x.astype(DType::Bool));
}

Tensor bincount(const Tensor& x, const std::optional<Tensor>& weights, int64_t minlength) {
  const ops::OperationScope scope("bincount");
  if (x.ndim() != 1) {
    throw ShapeError(
        message(ops::heading("bincount"), "takes a vector, not shape ", x.shape(), "; ravel it"));
  }
  if (weights && !graph::provably_equal(weights->shape(), x.shape())) {
    throw ShapeError(message(ops::heading("bincount"), "the weights have shape ", weights->shape(),
                             ", but need one for each cell of ", x.shape()));
  }
  ops::require_value("bincount", x, "use scatter_add into zeros");
  const Tensor bins =
      ops::as_indices("bincount", x, x.dtype() == DType::Bool ? x.astype(DType::Int64) : x);
  // As unsigned integers negative values are the greatest, so one pass checks both ends.
  const int64_t highest =
      x.size() == 0 ? 0 : static_cast<int64_t>(max(bitcast(bins, DType::UInt64)).item<uint64_t>());
  if (const int64_t least = std::min(highest, minlength); least < 0) {
    throw std::invalid_argument(
        message("bincount: the values and minlength must not be negative, but one is ", least));
  }
  ops::check_shape("bincount", {std::max(highest, minlength)});
  const Tensor terms = weights ? weights->unnamed() : ones_like(bins.unnamed());
  const DType dtype = is_inexact(terms.dtype()) ? terms.dtype() : DType::Int64;
  ops::common_device("bincount", std::vector{x, terms});
  // An unsigned type tells the kernel that no bin counts from the end.
  const DType narrow = highest >> 32 == 0 ? DType::UInt32 : DType::Int64;
  return ops::scatter_sum(
      zeros({std::max(x.size() == 0 ? 0 : highest + 1, minlength)}, dtype, x.device()),
      bins.unnamed().astype(narrow).astype(DType::Int64), terms.astype(dtype), 0, false);
}

Unique unique_all(const Tensor& x) {
  ops::require_value("unique", x, "use sort, and compare neighbours");
  const Tensor line = ravel(x.unnamed());
  const int64_t size = line.size();
  if (size == 0) {
    const Tensor none = zeros_like(line, DType::Int64);
    return {line, none, zeros_like(x, DType::Int64), none};
  }
  const Tensor order = argsort(line).realize();
  const Tensor rising = ops::take_along(line, order, 0, false);
  const Tensor is_first =
      (primitives::narrow(rising, 0, 1, size) != primitives::narrow(rising, 0, 0, size - 1))
          .pad({{1, 0}}, true);
  const Tensor starts = ops::true_positions(is_first);
  const Tensor ends = primitives::narrow(starts, 0, 1, starts.shape(0)).pad({{0, 1}}, size);
  const Tensor indices = ops::take_along(order, starts, 0, false);
  const Tensor numbers =
      primitives::scan(codegen::Operation::Add, is_first.astype(DType::Int64), 0);
  const Tensor inverse =
      primitives::scatter(zeros_like(order), order, numbers - 1, {.checked = false});
  return {ops::take_along(line, indices, 0, false), indices,
          Tensor(primitives::reshape(inverse, x.shape()).node(), x.roles()), ends - starts};
}

}  // namespace quorem
