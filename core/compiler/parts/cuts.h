#pragma once

#include <vector>

#include "core/compiler/parts/part.h"

namespace quorem::planning {

/// The program as parts that run in order, or none if it is best planned whole.
///
/// Planning and compiling take about half a millisecond for each operation. A long chain is
/// therefore cut into parts of few kinds: long ones if it repeats itself, and else single
/// operations.
std::vector<Part> cut_into_parts(const graph::Program& program);

}  // namespace quorem::planning
