#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/runtime/graph/flatten.h"
#include "quorem/inspect.h"
#include "quorem/jit.h"

namespace quorem::exporting {

/// A tensor whose memory the caller of an export supplies.
struct Port {
  enum class Role : uint8_t {
    Input,
    /// An input whose memory may be given for an output too.
    Donated,
    /// An input that gets a new value.
    Updated,
    Output,
  };

  /// As the user gave it, so not yet safe as an identifier.
  std::string name;
  Role role = Role::Input;
  DType dtype = DType::Float32;
  Shape shape;
  std::optional<BlockFormat> format;

  Size bytes() const;
};

/// The program to export and its ports, independent of any target.
struct ExportedGraph {
  std::vector<Size> dims;
  /// The outputs come last.
  std::vector<Port> ports;
  graph::FlatGraph graph;
  /// For each input of the program its port, or -1 if its value is embedded.
  std::vector<int> input_ports;
  std::vector<int> output_ports;
};

/// What a traced function computes.
struct Results {
  /// The new values of the `updated` arguments, and then what it returns.
  std::vector<Tensor> tensors;
  std::vector<size_t> updated;
  /// The names of the returned tensors. If empty, they are numbered.
  std::vector<std::string> names;
};

/// A call of a jitted function.
struct Example {
  std::span<const Tensor> arguments;
  /// The arguments' names. If empty, they are numbered. An argument whose name is empty has no
  /// elements and only carries a Dim, so it gets no port.
  std::vector<std::string> names;
  ArgumentShapes shapes;
  std::span<const size_t> donated;
};

ExportedGraph record(const std::function<Results(std::span<const Tensor>)>& function,
                     const Example& example);

ExportedGraph record(const Plan& plan, std::span<const Tensor> inputs,
                     const std::vector<std::string>& input_names,
                     const std::vector<std::string>& output_names);

}  // namespace quorem::exporting
