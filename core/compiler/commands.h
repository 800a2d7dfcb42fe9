#pragma once

#include <variant>
#include <vector>

#include "core/ir/program.h"
#include "quorem/symbolic/index.h"

// The order in which a plan's kernels run: a tree, whose inner nodes are loops and branches.

namespace quorem::planning {

struct Command;
using Commands = std::vector<Command>;

namespace command {

/// Runs the kernels from `first` up to but not including `last`. Each kernel is in one Launch.
struct Launch {
  int first = 0;
  int last = 0;
};
/// Exchanges the buffers of two slots, which is how a carry is double buffered.
struct Swap {
  int first = -1;
  int second = -1;
};
/// Runs `body` with the scalar argument `counter` at each value below `count`.
struct For {
  int counter = -1;
  symbolic::Index count;
  bool reverse = false;
  /// The slots that keep their values from step to step.
  std::vector<int> carried;
  Commands body;
};
/// Runs `body` while the first carried slot, a bool, holds.
struct While {
  std::vector<int> carried;
  Commands body;
};
/// Branches on the bool in the slot `condition`.
struct If {
  int condition = -1;
  Commands taken;
  Commands otherwise;
};

/// Runs a routine of LAPACK on the host.
struct Call {
  graph::Routine routine{};
  DType dtype = DType::Float32;
  /// Of the operands, and then of the result.
  std::vector<int> slots;
  std::vector<symbolic::Shape> shapes;
};

}  // namespace command

struct Command {
  std::variant<command::Launch, command::Swap, command::For, command::While, command::If,
               command::Call>
      action;
};

}  // namespace quorem::planning
