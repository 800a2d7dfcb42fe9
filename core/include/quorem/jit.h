#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "quorem/tensor.h"

namespace quorem {

namespace runtime {
class TraceCache;
}

/// For each argument, its shape with Dims for the sizes that vary and -1 for those that are taken
/// as they come; or nothing, to take them all as they come.
using ArgumentShapes = std::vector<std::optional<Shape>>;

namespace detail {

/// What `Jitted` does, apart from its types.
class Traces {
 public:
  using Function = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

  explicit Traces(ArgumentShapes shapes);
  const ArgumentShapes& shapes() const;
  std::vector<Tensor> call(std::span<const Tensor> arguments, const Function& function) const;

 private:
  std::shared_ptr<runtime::TraceCache> cache_;
};

}  // namespace detail

/// A function that `jit` has wrapped. Copies share their traces, and threads may call it at once.
template <class Function>
class Jitted {
 public:
  Jitted(Function function, ArgumentShapes shapes)
      : function_(std::move(function)), traces_(std::move(shapes)) {}

  /// As `jit` was given them.
  const ArgumentShapes& shapes() const { return traces_.shapes(); }

  template <std::same_as<Tensor>... Tensors>
  auto operator()(const Tensors&... tensors) const {
    const std::array<Tensor, sizeof...(Tensors)> arguments = {tensors...};
    return call(arguments, [this](std::span<const Tensor> traced) {
      return spread(traced, std::index_sequence_for<Tensors...>());
    });
  }

  auto operator()(const std::vector<Tensor>& tensors) const
    requires std::invocable<const Function&, std::vector<Tensor>>
  {
    return call(tensors, [this](std::span<const Tensor> traced) {
      return function_(std::vector<Tensor>(traced.begin(), traced.end()));
    });
  }

 private:
  template <size_t... Positions>
  auto spread([[maybe_unused]] std::span<const Tensor> tensors,
              std::index_sequence<Positions...> /*positions*/) const {
    return function_(tensors[Positions]...);
  }

  template <class Body>
  auto call(std::span<const Tensor> arguments, Body body) const {
    std::vector<Tensor> results = traces_.call(
        arguments, [&body](std::span<const Tensor> traced) { return std::vector{body(traced)}; });
    if constexpr (std::same_as<decltype(body(arguments)), Tensor>) {
      return std::move(results.front());
    } else {
      return results;
    }
  }

  Function function_;
  detail::Traces traces_;
};

/// Traces `function` once for each signature of shapes, dtypes and devices, and from then on
/// replays its plan. It takes tensors or one vector of them, and returns a tensor or a vector.
///
/// Results are realised, and no later call overwrites them. Assigning to a tensor that the function
/// captures makes the next call trace again. C++ cannot see a captured number change, so pass one
/// that varies as a tensor. Reading a value that depends on an argument throws std::logic_error.
/// Inside another jitted function, it is simply called.
///
/// With a Dim in `shapes`, one trace serves its whole range; a size outside the range, or one on
/// which two arguments disagree, throws ShapeError.
template <class Function>
Jitted<Function> jit(Function function, ArgumentShapes shapes = {}) {
  return {std::move(function), std::move(shapes)};
}

}  // namespace quorem
