#include "backends/cpu/cgroup.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace quorem::backends::cpu {
namespace {

namespace fs = std::filesystem;

/// Version 2 keeps both numbers in one file, and version 1 in two. No limit is `max` or -1.
std::optional<int64_t> quota_of_group(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream file(group / "cpu.max"); file) {
    file >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return std::min<int64_t>(((quota - 1) / period) + 1, std::numeric_limits<int>::max());
}

/// No limit is `max` in version 2, and a number near 2^63 in version 1.
std::optional<int64_t> memory_of_group(const fs::path& group) {
  constexpr int64_t kUnlimited = int64_t{1} << 62;
  int64_t least = kUnlimited;
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    int64_t bytes = 0;
    if (std::ifstream(group / name) >> bytes && bytes > 0) least = std::min(least, bytes);
  }
  return least < kUnlimited ? std::optional(least) : std::nullopt;
}

std::optional<int64_t> tightest_limit(const fs::path& root, const std::string& controller,
                                      std::optional<int64_t> (*limit_of)(const fs::path&)) {
  std::optional<int64_t> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // Each line is `id:controllers:path`, and version 2 names no controller.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    fs::path mount = root / "sys/fs/cgroup";
    if (absl::StrContains(absl::StrCat(",", fields[1], ","), absl::StrCat(",", controller, ","))) {
      mount /= controller;
    } else if (!fields[1].empty()) {
      continue;
    }
    for (fs::path group = fs::path(fields[2]).relative_path();; group = group.parent_path()) {
      if (const auto limit = limit_of(mount / group)) {
        tightest = std::min(*limit, tightest.value_or(*limit));
      }
      if (group.empty()) break;
    }
  }
  return tightest;
}

}  // namespace

std::optional<int> cgroup_quota(const fs::path& root) {
  const std::optional<int64_t> cores = tightest_limit(root, "cpu", quota_of_group);
  return cores ? std::optional(static_cast<int>(*cores)) : std::nullopt;
}

std::optional<int64_t> cgroup_memory(const fs::path& root) {
  return tightest_limit(root, "memory", memory_of_group);
}

}  // namespace quorem::backends::cpu
