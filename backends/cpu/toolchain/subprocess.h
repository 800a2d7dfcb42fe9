#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"

// Runs a subprocess, such as the C compiler, in a way that can be interrupted.

namespace quorem::backends::cpu {

/// Polled during a wait. It throws to end the wait.
using WaitCheck = absl::FunctionRef<void()>;

/// Runs `command` with no shell, with all of its output in `log`, and with the folder of that as
/// its TMPDIR. Returns how it failed, if it did. If `check` throws, the program is killed.
std::optional<std::string> run_program(std::vector<std::string> command,
                                       const std::filesystem::path& log, WaitCheck check);

}  // namespace quorem::backends::cpu
