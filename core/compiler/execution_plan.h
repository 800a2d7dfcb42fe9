#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/device.h"
#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/target.h"
#include "codegen/passes/layout/hoister.h"
#include "core/compiler/commands.h"
#include "core/compiler/gather_checks.h"
#include "core/compiler/parts/part.h"
#include "core/compiler/slots.h"
#include "core/ir/program.h"

namespace quorem::planning {

/// Straight-line code of a plan that has control flow: a body, or what is around the loops.
struct Section {
  graph::Program program;
  /// When it runs, for people to read. Empty for the outermost.
  std::string place;
  /// The positions of its kernels among the plan's.
  std::vector<int> kernels;
  /// As in its Target.
  bool is_in_loop = false;
  /// Whether it is the body of a FusedLoop, and so was fused whole.
  bool is_one_kernel = false;
};

/// A program as kernels and the buffers that they run on. It belongs to no device.
struct ExecutionPlan {
  std::vector<codegen::Kernel> kernels;
  /// Without control flow, at most one Launch.
  Commands commands;
  /// Empty without control flow.
  std::vector<Section> sections;
  /// How many scalar arguments a run inserts after the sizes, for the counters of its loops.
  int counters = 0;
  Slots slots;
  /// What is computed before the kernels, from frozen inputs. Their arrays are numbered by slots.
  std::vector<codegen::Preparation> preparations;
  std::vector<GatherCheck> checks;
  /// For a plan in parts, the scalar arguments that its kernels take in place of the program's.
  std::optional<std::vector<ScalarArgument>> scalars;
};

/// `device`, if given, is where the plan will run, and `target` must be its target. Only with a
/// device is a long chain cut into parts that share kernels, or a schedule autotuned.
ExecutionPlan make_execution_plan(const graph::Program& program, const codegen::Target& target,
                                  backends::Device* device = nullptr);

}  // namespace quorem::planning
