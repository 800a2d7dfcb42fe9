#pragma once

#include <concepts>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "quorem/inspect.h"
#include "quorem/jit.h"
#include "quorem/tensor.h"

// Code that runs without Quorem. See docs/export.md.

namespace quorem {

struct ExportOptions {
  /// What the C functions' names start with, or the JSON's `name`. By default it is what C allows
  /// of the file's own name, without its ending.
  std::string name;
  /// For C: `sse2`, `avx2`, `avx512`, `neon`, or by default `cpu`, which is this processor. For
  /// SPIR-V: a Vulkan device to suit, or by default the limits that all devices meet.
  std::string target;
  /// A name for each input and for each output, or none to have them numbered.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

namespace detail {

void export_function(const std::filesystem::path& path, const Traces::Function& function,
                     const ArgumentShapes& shapes, std::span<const Tensor> examples,
                     const ExportOptions& options);

}  // namespace detail

/// Writes a plan as C with a header beside it, if `path` ends in `.c`, or as a description of its
/// launches with SPIR-V modules beside it, if that ends in `.json`.
///
/// `inputs` are realised tensors that the plan reads, and become its arguments. The others that it
/// reads are embedded. Throws std::invalid_argument for what cannot be exported, and
/// filesystem_error if a file cannot be written, which leaves the old files as they were.
void export_(const std::filesystem::path& path, const Plan& plan,
             const std::vector<Tensor>& inputs = {}, const ExportOptions& options = {});

/// The same for a function of a vector of tensors, traced for arguments like `examples`. Its Dims
/// become arguments too, and what it captures is embedded.
template <class Function>
void export_(const std::filesystem::path& path, const Jitted<Function>& function,
             const std::vector<Tensor>& examples, const ExportOptions& options = {}) {
  const auto call = [&](std::span<const Tensor> traced) {
    return std::vector{function(std::vector<Tensor>(traced.begin(), traced.end()))};
  };
  detail::export_function(path, call, function.shapes(), examples, options);
}

/// The same for a function of so many tensors: `export_("model.c", forward, {x, w})`.
template <class Function, size_t Count>
void export_(const std::filesystem::path& path, const Jitted<Function>& function,
             const Tensor (&examples)[Count], const ExportOptions& options = {}) {
  [&]<size_t... Positions>(std::index_sequence<Positions...> /*positions*/) {
    if constexpr (std::invocable<const Function&, decltype(examples[Positions])...>) {
      const auto call = [&](std::span<const Tensor> traced) {
        return std::vector{function(traced[Positions]...)};
      };
      detail::export_function(path, call, function.shapes(), examples, options);
    } else {
      export_(path, function, std::vector<Tensor>{examples[Positions]...}, options);
    }
  }(std::make_index_sequence<Count>());
}

}  // namespace quorem
