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
  /// For a plan in parts, the scalar arguments that its kernels take in place of the program's.
  std::optional<std::vector<ScalarArgument>> scalars;
};

/// `device`, if given, is where the plan will run, and `target` must be its target. Only with a
/// device is a long chain cut into parts that share kernels, or a schedule autotuned.
ExecutionPlan make_execution_plan(const graph::Program& program, const codegen::Target& target,
                                  backends::Device* device = nullptr);

}  // namespace quorem::planning
