#pragma once

#include <optional>
#include <vector>

#include "backends/device.h"
#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/target.h"
#include "core/compiler/gather_checks.h"
#include "core/compiler/parts/part.h"
#include "core/compiler/slots.h"
#include "core/ir/program.h"

namespace quorem::planning {

/// A program as kernels and the buffers that they run on. It belongs to no device.
struct ExecutionPlan {
  std::vector<codegen::Kernel> kernels;
  Slots slots;
  std::vector<GatherCheck> checks;
  /// If it is in parts, the words that its kernels take in place of the program's.
  std::optional<std::vector<Word>> words;
};

/// `device`, whose target it must be, is where it will run. Only then is a long chain cut into
/// parts that share their kernels, and can a search time schedules.
ExecutionPlan make_execution_plan(const graph::Program& program, const codegen::Target& target,
                                  backends::Device* device = nullptr);

}  // namespace quorem::planning
