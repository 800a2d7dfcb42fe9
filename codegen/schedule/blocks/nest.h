#pragma once

#include "codegen/schedule/strategies/blocking.h"
#include "codegen/schedule/workspace.h"

namespace quorem::codegen {

/// Writes the loops of `definition` over `domain`, just as `blocking` has them.
void write_nest(Workspace& workspace, const Definition& definition, const Domain& domain,
                const Blocking& blocking);

}  // namespace quorem::codegen
