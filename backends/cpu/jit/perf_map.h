#pragma once

#include <cstddef>
#include <string_view>

namespace quorem::backends::cpu {

/// Appends a function to /tmp/perf-PID.map, from which `perf report` names generated code. It does
/// nothing if that cannot be written, or is not this user's own file.
void add_to_perf_map(const void* start, size_t bytes, std::string_view name);

}  // namespace quorem::backends::cpu
