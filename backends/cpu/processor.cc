#include "backends/cpu/processor.h"

#include <sched.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "backends/settings.h"
#include "quorem/errors.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace quorem::backends::cpu {
namespace {

using codegen::InstructionSet;
namespace fs = std::filesystem;

InstructionSet widest_instructions() {
  using enum InstructionSet;
  for (const InstructionSet instructions : {Avx512, Avx2, Sse2, Neon}) {
    if (can_run(instructions)) return instructions;
  }
  throw DeviceError("the CPU backend needs an x86-64 or AArch64 processor");
}

bool dots_bytes([[maybe_unused]] InstructionSet instructions) {
#ifdef __x86_64__
  return instructions == InstructionSet::Avx512 && __builtin_cpu_supports("avx512vnni");
#elif defined(HWCAP_ASIMDDP)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

/// Version 2 keeps both numbers in one file, and version 1 in two. No limit is `max` or -1.
std::optional<int> quota_of_group(const fs::path& group) {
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

int usable_threads() {
  std::array<cpu_set_t, 8> mask{};  // One set holds only 1,024 processors.
  const int allowed = sched_getaffinity(0, sizeof mask, mask.data()) == 0
                          ? CPU_COUNT_S(sizeof mask, mask.data())
                          : 1;
  return std::min(allowed, cgroup_quota("/").value_or(allowed));
}

}  // namespace

bool can_run([[maybe_unused]] InstructionSet instructions) {
#ifdef __x86_64__
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  return instructions == InstructionSet::Sse2 || (instructions == InstructionSet::Avx2 && avx2) ||
         (instructions == InstructionSet::Avx512 && avx512);
#elif defined(__aarch64__)
  return instructions == InstructionSet::Neon;
#else
  return false;
#endif
}

std::string processor_features() {
#ifdef __x86_64__
  struct Leaf {
    unsigned eax, ebx, ecx, edx;
  };
  Leaf basic{};
  Leaf extended{};
  __get_cpuid(1, &basic.eax, &basic.ebx, &basic.ecx, &basic.edx);
  __get_cpuid_count(7, 0, &extended.eax, &extended.ebx, &extended.ecx, &extended.edx);
  return absl::StrCat("x86-64 ", basic.ecx, " ", extended.ebx, " ", extended.ecx, "\n");
#else
  return absl::StrCat(getauxval(AT_HWCAP), " ", getauxval(AT_HWCAP2), "\n");
#endif
}

std::optional<int> cgroup_quota(const fs::path& root) {
  std::optional<int> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // Each line is `id:controllers:path`, and version 2 names no controller.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    fs::path mount = root / "sys/fs/cgroup";
    if (absl::StrContains(absl::StrCat(",", fields[1], ","), ",cpu,")) {
      mount /= "cpu";
    } else if (!fields[1].empty()) {
      continue;
    }
    for (fs::path group = fs::path(fields[2]).relative_path();; group = group.parent_path()) {
      if (const auto quota = quota_of_group(mount / group)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      if (group.empty()) break;
    }
  }
  return tightest;
}

codegen::Target detect_target() {
  const InstructionSet widest = widest_instructions();
  const InstructionSet instructions = settings::instruction_set().value_or(widest);
  if (!can_run(instructions)) {
    throw DeviceError(absl::StrCat("QUOREM_CPU is '", std::string(to_string(instructions)),
                                   "', which this processor cannot run; unset it to use ",
                                   std::string(to_string(widest))));
  }
  codegen::Target target = codegen::Target::of(instructions);
  target.dots_bytes = dots_bytes(instructions);
#ifdef _SC_LEVEL1_DCACHE_SIZE
  if (const int64_t size = sysconf(_SC_LEVEL1_DCACHE_SIZE); size > 0) target.level1_bytes = size;
  if (const int64_t size = sysconf(_SC_LEVEL2_CACHE_SIZE); size > 0) target.level2_bytes = size;
#endif
  target.threads = settings::threads().value_or(usable_threads());
  return target;
}

}  // namespace quorem::backends::cpu
