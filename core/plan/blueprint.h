#pragma once

#include <vector>

#include "codegen/kernel/kernel.h"
#include "codegen/target.h"
#include "core/graph/program.h"
#include "core/plan/gather_checks.h"
#include "core/plan/slots.h"

namespace quorem::planning {

/// A program as kernels and the buffers that they run on. It belongs to no device.
struct Blueprint {
  std::vector<codegen::Kernel> kernels;
  Slots slots;
  /// Their results are the last outputs.
  std::vector<GatherCheck> checks;
};

Blueprint make_blueprint(const graph::Program& program, const codegen::Target& target);

}  // namespace quorem::planning
