#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "codegen/target.h"

namespace quorem::backends::cpu {

/// Whether this processor, and the system on it, can run `instructions`.
bool can_run(codegen::InstructionSet instructions);

/// The extensions that this processor has, as text that is only good for comparing.
std::string processor_features();

/// This processor, as QUOREM_CPU and QUOREM_THREADS amend it. Throws DeviceError if QUOREM_CPU
/// names instructions that it cannot run.
codegen::Target detect_target();

/// The tightest quota on this process's control group or one above it, in cores, rounded up.
/// `root` is the folder that holds `proc` and `sys`.
std::optional<int> cgroup_quota(const std::filesystem::path& root);

}  // namespace quorem::backends::cpu
