#include <cmath>
#include <limits>

#include "core/graph/sizes.h"
#include "core/message.h"
#include "core/nn/precision.h"
#include "core/ops/checks.h"
#include "core/ops/primitives.h"
#include "core/roles/roles.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/nn.h"
#include "quorem/reductions.h"

namespace quorem::nn {
namespace {

constexpr std::string_view kName = "scaled_dot_product_attention";
constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// Repeats each head of keys or values for the query heads that it serves.
Tensor share_heads(const Tensor& query, const Tensor& x) {
  const bool has_heads = query.ndim() >= 3 && x.ndim() >= 3 && query.shape(-3).is_constant() &&
                         x.shape(-3).is_constant() && x.shape(-3) != 0;
  if (!has_heads || query.shape(-3).offset() % x.shape(-3).offset() != 0) {
    throw ShapeError(message(kName, ": with enable_gqa, the heads at axis -3 of ", x.shape(),
                             " must divide those of the query, ", query.shape()));
  }
  const Tensor repeated = repeat(x, query.shape(-3).offset() / x.shape(-3).offset(), -3);
  // Query heads with one role are grouped by this very option, so no role of the keys can be wrong.
  const bool is_one_role = query.roles() && query.roles()->axes.end()[-3].factors.size() == 1;
  return is_one_role && repeated.shape(-3) != x.shape(-3) ? roles::forget(repeated, x.ndim() - 3)
                                                          : repeated;
}

void check(const Tensor& query, const Tensor& key, const Tensor& value) {
  if (query.ndim() < 2 || key.ndim() < 2 || value.ndim() < 2 ||
      !graph::provably_equal(query.shape(-1), key.shape(-1)) ||
      !graph::provably_equal(key.shape(-2), value.shape(-2))) {
    throw ShapeError(message(kName, ": shapes ", query.shape(), ", ", key.shape(), " and ",
                             value.shape(), " must be (..., queries, features), ",
                             "(..., keys, features) and (..., keys, outputs)",
                             roles::note({query, key, value})));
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
    throw DTypeError(message(kName, ": the mask is ", mask.dtype(),
                             "; give bools to select keys, or floats to add to the scores"));
  }
  return mask.dtype() == DType::Bool ? where(mask, scores, kHidden)
                                     : scores + mask.astype(scores.dtype());
}

/// Everything is in one float dtype.
Tensor attend(const Tensor& scores, const Tensor& value, const AttentionOptions& options) {
  const int keys = scores.ndim() - 1;
  std::optional<Tensor> visible;
  if (options.is_causal) {
    visible = primitives::coordinate(scores.shape(), keys, scores.device()) <=
              primitives::coordinate(scores.shape(), keys - 1, scores.device());
  }
  const bool may_see_nothing = options.attn_mask || !graph::provably_at_most(1, scores.shape(-1));

  // The mask wraps each reduction's whole term, which lets it become the loop's bound.
  Tensor peak = primitives::reduce(codegen::Operation::Maximum,
                                   visible ? where(*visible, scores, kHidden) : scores, {keys});
  if (may_see_nothing) peak = where(peak == kHidden, 0, peak);
  const Tensor weights = exp(scores - peak);
  Tensor total = sum(visible ? where(*visible, weights, 0) : weights, -1, true);
  if (may_see_nothing) total = where(total == 0, 1, total);
  const Tensor terms = expand_dims(weights, -1) * expand_dims(value, -3);
  return sum(visible ? where(expand_dims(*visible, -1), terms, 0) : terms, -2) / total;
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const Tensor keys = options.enable_gqa ? share_heads(query, key) : key;
  const Tensor values = options.enable_gqa ? share_heads(query, value) : value;
  check(query, keys, values);
  const Precision precision(
      ops::promote(kName, ops::promote(kName, query.dtype(), key.dtype()), value.dtype()));
  const Tensor scores = scores_of(precision.widen(query), precision.widen(keys), options);
  return precision.round(attend(scores, precision.widen(values), options));
}

}  // namespace quorem::nn
