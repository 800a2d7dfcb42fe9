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
  /// The words of the sizes are left at 0.
  std::vector<uint64_t> parameters;
  /// For each step, while there is a LineRequest.
  std::vector<const SourceLine*> lines;
  /// Likewise: `b:2 (h:4 d:8)`, or empty.
  std::vector<std::string> roles;
  /// If it reads a claimed node, the program must not run.
  bool reads_claimed_node = false;
  /// Whether an earlier read computed some of its steps. Set for Purpose::Realize.
  bool repeats_work = false;
};

enum class Purpose : uint8_t {
  Inspect,
  /// The caller will realise every output, so inputs that nothing else sees are donated.
  Realize,
  /// The parameters will never change, so equal ones are one, as is all that is made of them alike.
  Replay,
};

/// Steps come in the order of a depth-first walk, and equal ones are merged, so graphs of one
/// structure give one program. A node with no elements becomes an Input, whose operands are the
/// steps behind it that check their indices. So does each of `inputs`, and whatever stands for it.
/// Needs `lock_graphs`.
FlatGraph flatten(std::span<const NodePointer> outputs, Purpose purpose,
                  std::span<const NodePointer> inputs = {});

/// The buffer of a node that is realised or empty.
backends::BufferPointer input_buffer(const Node& node);

}  // namespace quorem::graph
