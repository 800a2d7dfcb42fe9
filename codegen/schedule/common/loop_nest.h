#pragma once

#include "codegen/schedule/common/blocking.h"
#include "codegen/schedule/common/workspace.h"

namespace quorem::codegen {

/// Emits the loop nest of `definition` over `domain`, ordered, vectorised and unrolled as
/// `blocking` says, with loop partitioning and unswitching.
void write_loop_nest(Workspace& workspace, const Definition& definition,
                     const IterationDomain& domain, const Blocking& blocking);

}  // namespace quorem::codegen
