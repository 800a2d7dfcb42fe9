#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "quorem/tensor.h"

// Sorting, searching and sets. In every order here NaN is the largest value, the two zeros are
// equal, and equal values keep their order. Positions are int64.

namespace quorem {

Tensor sort(const Tensor& x, int axis = -1, bool descending = false);
Tensor argsort(const Tensor& x, int axis = -1, bool descending = false);

struct TopK {
  Tensor values;
  Tensor indices;
};

/// The `k` largest values along an axis, the largest first; or the smallest, the smallest first.
TopK topk(const Tensor& x, const Size& k, int axis = -1, bool largest = true);

enum class Side : uint8_t { Left, Right };

/// Where each of `x2` would go in the rising vector `x1`: on which `side` of the values equal to
/// it. If `x1` does not rise, `sorter` is its argsort.
Tensor searchsorted(const Tensor& x1, const Operand& x2, Side side = Side::Left,
                    const std::optional<Tensor>& sorter = {});

/// Whether each of `x1` equals any of `x2`; or with `invert`, none.
Tensor isin(const Operand& x1, const Operand& x2, bool invert = false);

// The rest have shapes that depend on values. They compute their argument at once, and under `jit`
// throw std::logic_error.

/// For each axis, the coordinates of the elements that are not zero, in row-major order.
std::vector<Tensor> nonzero(const Tensor& x);
/// The same, as a row for each element.
Tensor argwhere(const Tensor& x);
/// The same, in the flattened tensor.
Tensor flatnonzero(const Tensor& x);

/// How often each integer from 0 up occurs in a vector, or the sum of its weights.
Tensor bincount(const Tensor& x, const std::optional<Tensor>& weights = {}, int64_t minlength = 0);

struct Unique {
  /// Rising. Every NaN is a value of its own.
  Tensor values;
  /// Where each first occurs in the flattened tensor.
  Tensor indices;
  /// For each element, which of the values it has.
  Tensor inverse_indices;
  Tensor counts;
};

/// The parts that are never read cost nothing.
Unique unique_all(const Tensor& x);
inline Tensor unique_values(const Tensor& x) { return unique_all(x).values; }

}  // namespace quorem
