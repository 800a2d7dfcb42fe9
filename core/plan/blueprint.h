#pragma once

#include <optional>
#include <vector>

#include "backends/device.h"
#include "codegen/kernel/kernel.h"
#include "codegen/target.h"
#include "core/graph/program.h"
#include "core/plan/gather_checks.h"
#include "core/plan/parts/part.h"
#include "core/plan/slots.h"

namespace quorem::planning {

/// A program as kernels and the buffers that they run on. It belongs to no device.
struct Blueprint {
  std::vector<codegen::Kernel> kernels;
  Slots slots;
  /// Their results are the last outputs.
  std::vector<GatherCheck> checks;
  /// If it is in parts, the words that its kernels take in place of the program's.
  std::optional<std::vector<Word>> words;
};

/// `device`, whose target it must be, is where it will run. Only then is a long chain cut into
/// parts that share their kernels, and can a search time schedules.
Blueprint make_blueprint(const graph::Program& program, const codegen::Target& target,
                         backends::Device* device = nullptr);

}  // namespace quorem::planning
