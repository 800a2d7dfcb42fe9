#pragma once

#include <string>
#include <vector>

#include "backends/device.h"
#include "core/compiler/execution_plan.h"
#include "core/io/export/exported_graph.h"

namespace quorem::exporting {

/// An execution plan bound to the caller's memory, for C or SPIR-V. Its slots, in kernels, commands
/// and checks, index `buffers`. A call runs the commands, makes the copies, and then reads the
/// checks.
struct Routine : planning::ExecutionPlan {
  struct Buffer {
    Size bytes;
    /// A constant's data. Null for a port or a temporary.
    backends::BufferPointer values;

    /// The bytes of a constant.
    std::string read() const;
  };
  struct Copy {
    int from = -1;
    int to = -1;
    Size bytes;
  };

  codegen::Target target;
  /// Renamed to safe identifiers, so that printing one emits none of the user's text.
  std::vector<Size> dims;
  /// A variable for each of the loops' counters, which are scalar arguments too.
  std::vector<Size> counter_variables;
  std::vector<Port> ports;
  /// An identifier for each port: distinct, and safe in C and C++.
  std::vector<std::string> identifiers;
  /// Those of the ports come first.
  std::vector<Buffer> buffers;
  /// The kernels' scalar arguments: Dims, counters, and the bits of scalars.
  std::vector<Size> arguments;
  std::vector<Copy> copies;

  /// The kernel's number of tasks. It may be negative where a Dim leaves nothing to do.
  Size tasks(const codegen::Kernel& kernel) const;
};

/// Throws ShapeError if the Dims' bounds allow more bytes than can be counted.
Routine make_routine(const ExportedGraph& exported, const codegen::Target& target);

}  // namespace quorem::exporting
