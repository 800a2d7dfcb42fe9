#pragma once

#include <string>

#include "backends/cpu/cgroup.h"
#include "codegen/ir/target.h"

// Detects the host CPU: its SIMD instruction sets, cache sizes and usable cores.

namespace quorem::backends::cpu {

/// Whether this processor, and the system on it, can run `instructions`.
bool can_run(codegen::InstructionSet instructions);

/// This processor's extensions, as opaque text for the keys of the kernel cache.
std::string processor_features();

/// This processor, as QUOREM_CPU and QUOREM_THREADS amend it. Throws DeviceError if QUOREM_CPU
/// names instructions that it cannot run.
codegen::Target detect_target();

}  // namespace quorem::backends::cpu
