#include "backends/cpu/processor.h"

#include <sched.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/str_cat.h"
#include "backends/settings.h"
#include "quorem/errors.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace quorem::backends::cpu {
namespace {

using codegen::InstructionSet;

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

/// Only on AMD's processors is `vdpbf16ps` known to beat the two multiply-adds that it replaces.
bool dots_bfloat16([[maybe_unused]] InstructionSet instructions) {
#ifdef __x86_64__
  return instructions == InstructionSet::Avx512 && __builtin_cpu_supports("avx512bf16") &&
         __builtin_cpu_is("amd");
#else
  return false;
#endif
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
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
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
  target.dots_bfloat16 = dots_bfloat16(instructions);
#ifdef _SC_LEVEL1_DCACHE_SIZE
  if (const int64_t size = sysconf(_SC_LEVEL1_DCACHE_SIZE); size > 0) target.level1_bytes = size;
  if (const int64_t size = sysconf(_SC_LEVEL2_CACHE_SIZE); size > 0) target.level2_bytes = size;
#endif
  target.threads = settings::threads().value_or(usable_threads());
  return target;
}

}  // namespace quorem::backends::cpu
