#pragma once

#include <vector>

#include "quorem/tensor.h"

namespace quorem {

// Reductions that are composed from the plain ones, and take axes as they do.

/// These two keep the dtype. Where there is nothing but NaN, they give NaN.
Tensor nanmax(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor nanmin(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// Counts NaN as zero.
Tensor nansum(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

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

/// The value that lies `share` of the way through the sorted elements, on the line between the two
/// nearest. NaN wins.
Tensor quantile(const Tensor& x, double share, const Axes& axes = {}, bool keepdims = false);
/// With a first axis for the shares, from one sort.
Tensor quantile(const Tensor& x, const std::vector<double>& shares, const Axes& axes = {},
                bool keepdims = false);
Tensor median(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

}  // namespace quorem
