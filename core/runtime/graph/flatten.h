#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/runtime/graph/node.h"

namespace quorem::graph {

/// A program, and the data that a run of it needs.
struct FlatGraph {
  Program program;
  /// The node behind each Input: realised, empty, or a placeholder.
  std::vector<NodePointer> inputs;
  /// The scalar arguments. Those of the sizes come first, and are left at 0.
  std::vector<uint64_t> parameters;
  /// The `origins_of` the program, if it may fail or there is an OriginRequest.
  std::vector<const Origin*> origins;
  /// The roles of each step, if there is an OriginRequest: `b:2 (h:4 d:8)`, or empty.
  std::vector<std::string> roles;
  /// Whether another run is computing one of its nodes in place. The program must then not run.
  bool reads_claimed_node = false;
  /// Whether an earlier read computed some of its steps. Set for Purpose::Realize.
  bool repeats_work = false;
};

enum class Purpose : uint8_t {
  Inspect,
  /// The caller will realise every output, so inputs that nothing else sees are donated.
  Realize,
  /// The scalar arguments will never change, so equal ones are merged, and with them the common
  /// subexpressions that use them.
  Replay,
};

/// Linearises a graph in depth-first order, with common subexpression elimination by hash-consing,
/// so graphs of one structure give one program. A node with no elements becomes an Input, whose
/// operands are the steps behind it that check their indices. Each of `inputs` becomes an Input
/// too, as does any node that stands for one. Needs `lock_graphs`.
FlatGraph flatten(std::span<const NodePointer> outputs, Purpose purpose,
                  std::span<const NodePointer> inputs = {});

/// As `flatten`, for the body of a Control that was traced in `epoch`. Older nodes and scalar
/// arguments become Inputs too, and StopGradient steps are kept. Needs `lock_graphs`.
FlatGraph flatten_body(std::span<const NodePointer> outputs, uint64_t epoch,
                       std::span<const NodePointer> inputs);

/// The buffer of a node that is realised or empty.
backends::BufferPointer input_buffer(const Node& node);

}  // namespace quorem::graph
