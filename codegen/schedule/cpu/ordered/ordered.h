#pragma once

#include "codegen/schedule/common/lines.h"

// The CPU's scans (prefix sums), sorts (radix sort) and scatters. Each function emits a whole
// kernel, whose tasks take whole lines. Loops must be normalised.

namespace quorem::codegen {

// Each writes a whole kernel, whose tasks take whole lines. Loops must be normalised.
void write_scan(Workspace& workspace, const Definition& definition);
void write_scatter(Workspace& workspace, const Definition& definition);
void write_argsort(Workspace& workspace, const Definition& definition);

}  // namespace quorem::codegen
