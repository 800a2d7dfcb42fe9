#pragma once

#include <string>

#include "backends/cpu/cgroup.h"
#include "codegen/ir/target.h"

namespace quorem::backends::cpu {

/// Whether this processor, and the system on it, can run `instructions`.
bool can_run(codegen::InstructionSet instructions);

/// The extensions that this processor has, as text that is only good for comparing.
std::string processor_features();

/// This processor, as QUOREM_CPU and QUOREM_THREADS amend it. Throws DeviceError if QUOREM_CPU
/// names instructions that it cannot run.
codegen::Target detect_target();

}  // namespace quorem::backends::cpu
