#pragma once

#include <optional>
#include <span>

#include "core/ops/equations/scope/scope.h"

// The sizes that the ranges `a..b` of statements name.

namespace quorem::equations {

/// The integers among `arguments`, and the Dims of their tensors by their own names.
NamedSizes sizes_of(const Arguments& arguments);

/// The value of an expression in numbers and `sizes`. Nothing if it has anything else.
std::optional<Size> size_of(const Syntax& syntax, const NamedSizes& sizes);

/// Adds to `arguments` each size that ends a range on the left and is not given, as `T` in `t in
/// 1..T`: the largest with which the statement's reads of `x[t + constant]` are in bounds.
void infer_range_ends(std::span<const Equation* const> statements, Arguments& arguments);

/// Rewrites each `sum[k in a..b](value)` as `sum[k](value) where a <= k < b`. If `b` is a size, it
/// is stated as the range of `k`.
void expand_reduction_ranges(Equation& statement, const Arguments& arguments);

/// Those of `arguments` that the statement uses.
Arguments used_by(const Equation& statement, const Arguments& arguments);

}  // namespace quorem::equations
