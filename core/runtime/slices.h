#pragma once

#include <span>
#include <vector>

#include "backends/device.h"
#include "core/ir/program.h"

namespace quorem::runtime {

/// If each output of `program` is a slice of an input in the CPU's memory, copies them with no
/// kernel. Returns no buffers for any other program, or for a slice so large that a kernel's
/// threads and vectors would be faster. Throws FormatError if an input's file has changed.
std::vector<backends::BufferPointer> copy_slices(const graph::Program& program,
                                                 std::span<const backends::BufferPointer> inputs);

}  // namespace quorem::runtime
