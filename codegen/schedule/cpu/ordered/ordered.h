#pragma once

#include <functional>
#include <string>

#include "codegen/schedule/common/lines.h"

// The CPU's scans (prefix sums), sorts and scatters. Loops must be normalised.

namespace quorem::codegen {

// Each writes a whole kernel, whose tasks take whole lines.
void write_scan(Workspace& workspace, const Definition& definition);
void write_scatter(Workspace& workspace, const Definition& definition);
void write_argsort(Workspace& workspace, const Definition& definition);

/// Takes each kernel once it is written, with the stem of its name.
using KernelFinisher = std::function<void(Workspace&, const std::string&)>;

/// May write several kernels, so that threads share a long line.
void write_sort(Pipeline& pipeline, const Target& target, const Definition& definition,
                const KernelFinisher& finish);

}  // namespace quorem::codegen
