#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "quorem/tensor.h"

namespace quorem {

// Reductions that are composed from the plain ones, and take axes as they do.

/// These two keep the dtype. Where there is nothing but NaN, they give NaN.
Tensor nanmax(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor nanmin(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// These two give the first position of that number, or 0 where there is nothing but NaN.
Tensor nanargmax(const Tensor& x, std::optional<int> axis = {}, bool keepdims = false);
Tensor nanargmin(const Tensor& x, std::optional<int> axis = {}, bool keepdims = false);
/// Counts NaN as zero.
Tensor nansum(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// Counts NaN as one.
Tensor nanprod(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

// The rest give float32 for integers and bools.

/// These three leave NaN out.
Tensor nanmean(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor nanvar(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);
Tensor nanstd(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);

/// `log(sum(exp(x)))`, with no overflow on the way.
Tensor logsumexp(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// `sum(abs(x)^order)^(1/order)`. The infinite orders give the largest and the least magnitude, and
/// order 0 counts what is not zero.
Tensor vector_norm(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double order = 2);

/// What a quantile is when it falls between two elements: a point on the line between them, one of
/// them, or their mean. Of two that are equally near, `Nearest` takes the one of even rank.
/// Those that pick an element keep the dtype.
enum class QuantileMethod : uint8_t { Linear, Lower, Higher, Nearest, Midpoint };

/// The value that lies `share` of the way through the sorted elements. NaN wins.
Tensor quantile(const Tensor& x, double share, const Axes& axes = {}, bool keepdims = false,
                QuantileMethod method = QuantileMethod::Linear);
/// With a first axis for the shares, from one sort.
Tensor quantile(const Tensor& x, const std::vector<double>& shares, const Axes& axes = {},
                bool keepdims = false, QuantileMethod method = QuantileMethod::Linear);
Tensor median(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// These three leave NaN out. Where there is nothing else, they give NaN.
Tensor nanquantile(const Tensor& x, double share, const Axes& axes = {}, bool keepdims = false,
                   QuantileMethod method = QuantileMethod::Linear);
Tensor nanquantile(const Tensor& x, const std::vector<double>& shares, const Axes& axes = {},
                   bool keepdims = false, QuantileMethod method = QuantileMethod::Linear);
Tensor nanmedian(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// The mean with `weights`, which have the shape of `x`, or that of its `axes` in their order.
Tensor average(const Tensor& x, const Tensor& weights, const Axes& axes = {},
               bool keepdims = false);

/// The covariances of the rows of a matrix, each a variable, or the variance of a vector. Divides
/// by the number of observations less `correction`. `fweights` counts each observation, and
/// `aweights` gives its importance.
Tensor cov(const Tensor& x, double correction = 1, const std::optional<Tensor>& fweights = {},
           const std::optional<Tensor>& aweights = {});
/// Pearson's correlations of the same variables.
Tensor corrcoef(const Tensor& x);

struct Histogram {
  /// int64, or the sums of the weights, or densities.
  Tensor hist;
  Tensor bin_edges;
};

/// Counts the elements between each two of the rising `edges`. A bin has its lower edge, and the
/// last its upper one too. Other elements, and NaN, count nowhere. With `density`, the result
/// integrates to 1.
Histogram histogram(const Tensor& x, const Tensor& edges, const std::optional<Tensor>& weights = {},
                    bool density = false);
/// With equal bins over `range`, which defaults to that of the finite elements.
Histogram histogram(const Tensor& x, int64_t bins = 10,
                    const std::optional<std::pair<double, double>>& range = {},
                    const std::optional<Tensor>& weights = {}, bool density = false);

}  // namespace quorem
