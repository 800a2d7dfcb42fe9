#pragma once

#include <cstdint>
#include <string>

#include "codegen/ir/target.h"

// The parts of an exported C file that do not depend on its program.

namespace quorem::exporting {

/// Refuses a compiler or flags that would give wrong values, and includes the headers.
std::string c_requirements(const codegen::Target& target);

/// `kernels`, between pragmas that stand in for the flags that Quorem itself compiles them with.
std::string c_with_flags(const std::string& kernels, const codegen::Target& target);

/// Defines `<name>_status_text`, and what `<name>_run` is written in: `is_supported`, `are_usable`,
/// `needed_bytes`, `begin`, `launch`, `copy` and `is_outside`. Each thread has `scratch_bytes`.
std::string c_helpers(const std::string& name, const codegen::Target& target,
                      int64_t scratch_bytes);

}  // namespace quorem::exporting
