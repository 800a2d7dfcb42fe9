#pragma once

#include <filesystem>
#include <string>

#include "core/io/export/exported_graph.h"
#include "core/io/export/routine.h"

namespace quorem::exporting {

/// In the format that the ending of `path` stands for. `name` and `target` are as in ExportOptions.
void write(const std::filesystem::path& path, const ExportedGraph& exported,
           const std::string& name, const std::string& target);

// Neither of these replaces a file before all are written. `name` has been checked.

/// The C file at `path`, and its header.
void write_c(const std::filesystem::path& path, const Routine& routine, const std::string& name);

/// The description at `path`, and beside it the modules and the constants.
void write_spirv(const std::filesystem::path& path, const Routine& routine,
                 const std::string& name);

}  // namespace quorem::exporting
