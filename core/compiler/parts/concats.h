#pragma once

#include <optional>

#include "core/ir/program.h"

namespace quorem::planning {

/// The program with each concatenation of very many pieces as a chain of assignments, whose parts
/// can share a kernel. Nothing if it has none.
std::optional<graph::Program> with_concats_as_chains(const graph::Program& program);

}  // namespace quorem::planning
