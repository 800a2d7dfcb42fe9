#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/device.h"
#include "core/ir/program.h"

/// The oracle for everything that compiles. It computes each step in full, element by element, and
/// uses neither the simplifier nor generated arithmetic. Float sums and products are taken in long
/// double and rounded once.
namespace quorem::interpreter {

/// Takes and returns what CompiledPlan::run does, and never writes to an input. The results are on
/// the CPU.
std::vector<backends::BufferPointer> run(const graph::Program& program,
                                         std::span<const backends::BufferPointer> inputs,
                                         std::span<const uint64_t> parameters);

}  // namespace quorem::interpreter
