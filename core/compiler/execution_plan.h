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

/// Straight-line code as fusion is given it: a whole program, a part of a long one, a body, or what
/// is around the loops.
struct Section {
  /// One more use of a part, with kernels of its own that share their bodies with the first's.
  struct Repeat {
    int first_kernel = 0;
    /// For each step.
    std::vector<graph::Provenance> provenances;
  };

  graph::Program program;
  /// When it runs, for people to read. Empty for the outermost.
  std::string place;
  /// The positions of its kernels among the plan's.
  std::vector<int> kernels;
  /// As in its Target.
  bool is_in_loop = false;
  /// Whether it is the body of a FusedLoop, and so was fused whole.
  bool is_one_kernel = false;
  std::vector<Repeat> repeats = {};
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

/// Plans the program again for the device, and returns its sections, with or without control flow.
std::vector<Section> sections_of(const graph::Program& program, backends::Device& device);

}  // namespace quorem::planning
