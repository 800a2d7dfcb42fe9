#pragma once

#include "codegen/schedule/common/lines.h"

// The CPU's schedules for scans, sorts and scatters.

namespace quorem::codegen {

// Each writes a whole kernel, whose tasks take whole lines. Loops must be normalised.
void write_scan(Workspace& workspace, const Definition& definition);
void write_scatter(Workspace& workspace, const Definition& definition);
void write_argsort(Workspace& workspace, const Definition& definition);

}  // namespace quorem::codegen
