// Scaled dot-product attention, composed of primitives. There is no flash attention kernel here:
// fusion derives one, on the CPU with codegen/schedule/cpu/fused/online_softmax.h.

#include <cmath>
#include <limits>
#include <stdexcept>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/nn/precision.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/roles/roles.h"
#include "core/tensor/tape.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/gradients.h"
#include "quorem/manipulation.h"
#include "quorem/nn.h"
#include "quorem/reductions.h"

namespace quorem::nn {
namespace {

constexpr std::string_view kName = "scaled_dot_product_attention";
constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// Grouped-query attention: repeats each head of keys or values for the query heads that it serves.
Tensor share_heads(const Tensor& query, const Tensor& x) {
  const bool has_heads = query.ndim() >= 3 && x.ndim() >= 3 && query.shape(-3).is_constant() &&
                         x.shape(-3).is_constant() && x.shape(-3) != 0;
  if (!has_heads || query.shape(-3).offset() % x.shape(-3).offset() != 0) {
    throw ShapeError(message(ops::heading(kName), "with enable_gqa, the heads at axis -3 of ",
                             x.shape(), " must divide those of the query, ", query.shape()));
  }
  const Tensor repeated = repeat(x, query.shape(-3).offset() / x.shape(-3).offset(), -3);
  // If the query's head axis has a single role, `enable_gqa` itself defines the grouping, so the
  // roles of the keys' heads cannot conflict with it, and are dropped.
  const bool is_one_role = query.roles() && query.roles()->axes.end()[-3].factors.size() == 1;
  return is_one_role && repeated.shape(-3) != x.shape(-3) ? roles::forget(repeated, x.ndim() - 3)
                                                          : repeated;
}

bool is_zero(const Operand& offset) {
  const Scalar* scalar = offset.scalar();
  return scalar != nullptr && scalar->value() == Scalar(0).value();
}

void check(const AttentionOptions& options) {
  const auto refuse = [](std::string_view reason) {
    return std::invalid_argument(message(kName, ": ", reason));
  };
  if (!options.is_causal && (options.window || !is_zero(options.query_offset))) {
    throw refuse("query_offset and window shape the causal mask, so need is_causal");
  }
  if (options.window && *options.window < 1) throw refuse("the window must be at least 1");
  if (!(options.dropout_p >= 0 && options.dropout_p <= 1)) {
    throw refuse("dropout_p is a probability, so must be from 0 to 1");
  }
  if (options.dropout_p > 0 && !options.dropout_key) {
    throw refuse("dropout_p needs a dropout_key; make one with random.split or random.fold_in");
  }
}

void check(const Tensor& query, const Tensor& key, const Tensor& value) {
  if (query.ndim() < 2 || key.ndim() < 2 || value.ndim() < 2 ||
      !graph::provably_equal(query.shape(-1), key.shape(-1)) ||
      !graph::provably_equal(key.shape(-2), value.shape(-2))) {
    throw ShapeError(message(ops::heading(kName), "shapes ", query.shape(), ", ", key.shape(),
                             " and ", value.shape(), " must be (..., queries, features), ",
                             "(..., keys, features) and (..., keys, outputs)",
                             roles::note({query, key, value})));
  }
  if (query.ndim() > 2 && key.ndim() > 2 && graph::provably_at_most(2, key.shape(-3)) &&
      graph::provably_at_most(key.shape(-3) + 1, query.shape(-3))) {
    throw ShapeError(message(ops::heading(kName), "the query ", query.shape(),
                             " has more heads than the key ", key.shape(),
                             " at axis -3; to share them, set enable_gqa"));
  }
  ops::broadcast_shapes(kName, query.shape(), key.shape(), 2);
  ops::broadcast_shapes(kName, query.shape(), value.shape(), 2);
  ops::broadcast_shapes(kName, key.shape(), value.shape(), 2);
}

Tensor scores_of(const Tensor& query, const Tensor& key, const AttentionOptions& options) {
  const Size& features = query.shape(-1);
  Tensor scores = matmul(query, matrix_transpose(key));
  if (options.scale) {
    scores = scores * *options.scale;
  } else if (!features.is_constant()) {
    scores = scores * rsqrt(ops::to_tensor(kName, features, scores.dtype(), scores.device()));
  } else if (features != 0) {
    scores = scores * primitives::constant_like(scores, 1 / std::sqrt(features.offset()));
  }
  if (!options.attn_mask) return scores;

  const Tensor mask =
      ops::checked_broadcast(message(kName, "'s mask"), *options.attn_mask, scores.shape());
  if (is_integer(mask.dtype())) {
    throw DTypeError(message(ops::heading(kName), "the mask is ", mask.dtype(),
                             "; give bools to select keys, or floats to add to the scores"));
  }
  if (mask.dtype() == DType::Bool) return where(mask, scores, kHidden);
  const Tensor bias = mask.astype(scores.dtype());
  return where(bias == kHidden, kHidden, scores + bias);
}

/// The position among the keys of each query, for `positions` of shape (..., queries, keys).
Tensor with_offset(const Tensor& positions, const AttentionOptions& options) {
  const Tensor* offsets = options.query_offset.tensor();
  if (!is_integer(offsets != nullptr ? offsets->dtype()
                                     : ops::default_dtype(*options.query_offset.scalar()))) {
    throw DTypeError(
        message(ops::heading(kName), "query_offset counts keys, so must be an integer"));
  }
  if (offsets == nullptr) {
    return is_zero(options.query_offset) ? positions : add(positions, options.query_offset);
  }
  const Shape leading(positions.shape().begin(), positions.shape().end() - 2);
  const Tensor each = ops::checked_broadcast(message(kName, "'s query_offset"), *offsets, leading);
  return positions + expand_dims(expand_dims(each.astype(DType::Int64), -1), -1);
}

/// Which keys each query sees under `is_causal`. Unless the offset is a tensor, fusion reads this
/// as a condition on coordinates.
Tensor causal_mask(const Tensor& scores, const AttentionOptions& options) {
  const int keys = scores.ndim() - 1;
  const Tensor latest =
      with_offset(primitives::coordinate(scores.shape(), keys - 1, scores.device()), options);
  const Tensor positions = primitives::coordinate(scores.shape(), keys, scores.device());
  const Tensor is_past = positions <= latest;
  return options.window ? is_past & (latest - positions < *options.window) : is_past;
}

/// The keys, with zeros for those that `attn_mask` hides from every query, such as padding.
Tensor without_masked(const Tensor& key, const Tensor& query, const Tensor& mask) {
  Shape scores = ops::broadcast_shapes(kName, query.shape(), key.shape(), 2);
  scores.insert(scores.end(), {query.shape(-2), key.shape(-2)});
  ops::checked_broadcast(message(kName, "'s mask"), mask, scores);
  Tensor is_seen = mask.dtype() == DType::Bool ? mask.unnamed() : mask.unnamed() != kHidden;
  if (is_seen.ndim() > 1) is_seen = any(is_seen, -2);
  return where(expand_dims(is_seen, -1), key, 0);
}

/// The keys, with zeros for those that no query sees, such as the unused slots of a cache. The
/// gradient of a query is a product with all the keys, which one that is NaN would spoil.
Tensor without_unseen(Tensor key, const Tensor& query, const AttentionOptions& options) {
  if (!gradients::is_recorded(query)) return key;
  if (options.attn_mask) key = without_masked(key, query, *options.attn_mask);
  const Size& queries = query.shape(-2);
  if (!options.is_causal ||
      (is_zero(options.query_offset) && graph::provably_at_most(key.shape(-2), queries))) {
    return key;
  }
  Shape shape = ops::broadcast_shapes(kName, query.shape(), key.shape(), 2);
  shape.insert(shape.end(), {key.shape(-2), 1});
  const Tensor first = with_offset(zeros(shape, DType::Int64, key.device()), options);
  const Tensor positions = primitives::coordinate(shape, first.ndim() - 2, key.device());
  Tensor is_seen = positions < first + Scalar(queries);
  if (options.window) is_seen = is_seen & (first - positions < *options.window);
  return where(is_seen, key, 0);
}

/// `softmax(scores) @ value` under the causal mask, all in one float dtype.
Tensor attend(Tensor scores, const Tensor& value, const AttentionOptions& options) {
  std::optional<Tensor> visible;
  if (options.is_causal) visible = causal_mask(scores, options);
  const bool has_tensor_offset = options.query_offset.tensor() != nullptr;
  if (has_tensor_offset) {
    // A mask that depends on a tensor cannot become a loop bound, and would only slow the products.
    scores = where(*visible, scores, kHidden);
    visible.reset();
  }
  const auto if_visible = [&](const Tensor& x, double otherwise) {
    return visible ? where(*visible, x, otherwise) : x;
  };
  const bool may_see_nothing = options.attn_mask || options.window ||
                               !is_zero(options.query_offset) ||
                               !graph::provably_at_most(1, scores.shape(-1));

  // The mask wraps each reduction's whole term, which lets it become the loop's bound.
  Tensor peak = primitives::reduce(codegen::Operation::Maximum,
                                   if_visible(stop_gradient(scores), kHidden), {scores.ndim() - 1});
  if (may_see_nothing) peak = where(peak == kHidden, 0, peak);
  const Tensor weights = exp(scores - peak);
  Tensor total = sum(if_visible(weights, 0), -1, true);
  if (may_see_nothing) total = where(total == 0, 1, total);
  // The weights are normalised before the sum, which then cannot overflow. The derivative of the
  // total is taken after the sum, where it needs only the result and not each weight's cotangent.
  const Tensor fixed_total = stop_gradient(total);
  const Tensor kept =
      dropout(weights * reciprocal(fixed_total), options.dropout_p, true, options.dropout_key);
  const std::vector<Tensor> factors =
      broadcast_arrays({expand_dims(kept, -1), expand_dims(value, -3)});
  Tensor terms = factors[0] * factors[1];
  // A hidden value may be infinite or NaN, which a weight of zero alone would not remove.
  if (has_tensor_offset || options.attn_mask) terms = where(factors[0] != 0, terms, 0);
  if (visible) terms = where(expand_dims(*visible, -1), terms, 0);
  const Tensor mean = sum(terms, -2);
  return gradients::is_recorded(total) ? mean * (fixed_total / total) : mean;
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const ops::OperationScope scope(kName);
  check(options);
  const Tensor keys = options.enable_gqa ? share_heads(query, key) : key;
  const Tensor values = options.enable_gqa ? share_heads(query, value) : value;
  check(query, keys, values);
  const Precision precision(common_dtype(kName, query, {key, value}));
  const Tensor scores = scores_of(precision.widen(query),
                                  precision.widen(without_unseen(keys, query, options)), options);
  return precision.round(attend(scores, precision.widen(values), options));
}

}  // namespace quorem::nn
