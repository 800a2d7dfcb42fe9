#pragma once

#include <string>
#include <vector>

#include "core/io/export/routine.h"

namespace quorem::exporting {

/// Declares `<name>_run`, and describes its arguments.
std::string c_header(const Routine& routine, const std::string& name);

/// The heads of `<name>_run` and `<name>_workspace_bytes`, with these names for their parameters.
std::string c_run_head(const Routine& routine, const std::string& name,
                       const std::vector<std::string>& dims, const std::vector<std::string>& ports);
std::string c_workspace_head(const std::string& name, const std::vector<std::string>& dims);

}  // namespace quorem::exporting
