#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "quorem/tensor.h"

namespace quorem {

/// An op made a NaN or an infinity while a `DebugNans` was on.
struct FloatingPointError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// While one lives, a read or a jitted call on this thread throws FloatingPointError if its result
/// holds a NaN that was made from numbers, or an infinity that was made from finite ones. The error
/// gives the operation that made it, the element and the operands. They nest.
class DebugNans {
 public:
  /// Without `enabled`, it exempts what is made while it lives. Without `infinities`, only NaN is
  /// an error.
  explicit DebugNans(bool enabled = true, bool infinities = true);
  DebugNans(const DebugNans&) = delete;
  DebugNans& operator=(const DebugNans&) = delete;
  ~DebugNans();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Names the ops that this thread makes while it lives, for profiles and errors. Scopes nest, and
/// a `/` in a name starts a nested one.
class NamedScope {
 public:
  /// An empty name adds no scope.
  explicit NamedScope(std::string_view name);
  NamedScope(const NamedScope&) = delete;
  NamedScope& operator=(const NamedScope&) = delete;
  ~NamedScope();

 private:
  const std::string* outer_;
};

/// Calls `callback` with the values of `tensors`: at once, or in traced code at each call, each
/// step of a loop and each example of `vmap`. It changes no result and no kernel.
void debug_callback(std::function<void(std::span<const Tensor>)> callback,
                    std::vector<Tensor> tensors);

}  // namespace quorem
