#pragma once

#include "codegen/schedule/common/blocking.h"
#include "codegen/schedule/common/workspace.h"

namespace quorem::codegen {

/// Writes the loops of `definition` over `domain`, just as `blocking` has them.
void write_loop_nest(Workspace& workspace, const Definition& definition,
                     const IterationDomain& domain, const Blocking& blocking);

}  // namespace quorem::codegen
