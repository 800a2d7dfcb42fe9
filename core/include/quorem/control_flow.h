#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "quorem/tensor.h"

// Loops and branches that are part of the graph, as in `jax.lax`. Each function is called once, on
// tensors that have no values, and may capture others. See docs/loops.md.

namespace quorem {

/// What one step of `scan` returns, and what the whole scan does.
struct Scanned {
  std::vector<Tensor> carry;
  /// Of a step, one row of each result. Of the scan, those rows stacked along a new first axis.
  std::vector<Tensor> ys;
};

struct LoopOptions {
  /// The number of steps of a scan. It must be given if there are no `xs`.
  std::optional<Size> length;
  /// Whether a scan goes from the last row to the first.
  bool reverse = false;
  /// What errors call each tensor of the carry. If empty, they are numbered.
  std::vector<std::string> names;
};

/// Calls `f(carry, x)` for each row `x` along the first axis of `xs`, starting from the carry
/// `init`. A carry keeps its shapes, dtypes and roles.
Scanned scan(
    const std::function<Scanned(const std::vector<Tensor>&, const std::vector<Tensor>&)>& f,
    const std::vector<Tensor>& init, const std::vector<Tensor>& xs,
    const LoopOptions& options = {});

/// Replaces the carry by `body_fun(carry)` while `cond_fun(carry)`, a bool of shape (), holds. It
/// has no reverse-mode gradient.
std::vector<Tensor> while_loop(
    const std::function<Tensor(const std::vector<Tensor>&)>& cond_fun,
    const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& body_fun,
    const std::vector<Tensor>& init_val, const LoopOptions& options = {});

/// Replaces the carry by `body_fun(i, carry)` for each `i` from `lower` up to but not including
/// `upper`. With sizes for bounds it is a scan, and `i` is an int64 of shape ().
std::vector<Tensor> fori_loop(
    const Size& lower, const Size& upper,
    const std::function<std::vector<Tensor>(const Tensor&, const std::vector<Tensor>&)>& body_fun,
    const std::vector<Tensor>& init_val, const LoopOptions& options = {});
/// With integers of shape () for bounds it is a `while_loop`, and `i` has their common dtype.
std::vector<Tensor> fori_loop(
    const Tensor& lower, const Tensor& upper,
    const std::function<std::vector<Tensor>(const Tensor&, const std::vector<Tensor>&)>& body_fun,
    const std::vector<Tensor>& init_val, const LoopOptions& options = {});

/// `true_fun(operands)` if `pred`, of shape (), is not zero, and else `false_fun(operands)`. Only
/// that one is computed. Both return the same shapes, dtypes and roles.
std::vector<Tensor> cond(
    const Tensor& pred,
    const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& true_fun,
    const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& false_fun,
    const std::vector<Tensor>& operands = {}, const std::vector<std::string>& names = {});

}  // namespace quorem
