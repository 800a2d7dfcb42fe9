#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "quorem/symbolic/index_map.h"
#include "quorem/tensor.h"

namespace quorem {

namespace graph {
struct FlatGraph;
}

/// Which element of `source` each element of `view` reads. Runs and allocates nothing.
///
/// The source defaults to the nearest ancestor that is named, not a view, or was passed to
/// `realize`. Throws std::invalid_argument if `view` does not come from `source` by views alone.
symbolic::IndexMap index_map(const Tensor& view, const std::optional<Tensor>& source = {});

/// What realising some tensors would run. It keeps the tensors that they read alive.
struct Plan {
  struct Kernel {
    std::string name;
    /// The device's code: C for the CPU, and a disassembly for Vulkan.
    std::string source;
    /// The SPIR-V module. Empty for the CPU.
    std::vector<uint32_t> words;
  };

  std::vector<Kernel> kernels;
  /// The bytes allocated besides the results.
  int64_t temporary_bytes = 0;

  // For Quorem's own layers.
  std::shared_ptr<const graph::FlatGraph> graph;
};

/// Runs and compiles nothing.
Plan plan(std::span<const Tensor> tensors);
/// As if the tensors were on the named device. `vulkan` needs no device: without one, the plan is
/// for the limits that all devices meet.
Plan plan(std::span<const Tensor> tensors, std::string_view device);
template <std::same_as<Tensor>... Tensors>
Plan plan(const Tensor& first, const Tensors&... rest) {
  const Tensor tensors[] = {first, rest...};
  return plan(tensors);
}

}  // namespace quorem
