#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

// A container's CPU and memory limits. Each is the tightest on this process's cgroup or one above
// it, in version 1 or 2. `root` is the folder that holds `proc` and `sys`.

namespace quorem::backends::cpu {

/// In cores, rounded up.
std::optional<int> cgroup_quota(const std::filesystem::path& root);

/// In bytes, without swap.
std::optional<int64_t> cgroup_memory(const std::filesystem::path& root);

}  // namespace quorem::backends::cpu
