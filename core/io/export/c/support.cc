#include "core/io/export/c/support.h"

#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "codegen/emit/c/c_emitter.h"
#include "core/ir/message.h"

namespace quorem::exporting {
namespace {

constexpr const char* kRequirements = R"(
#if defined(__cplusplus) || !(defined(__clang__) || __GNUC__ >= 12)
#error "Compile this file as C, with GCC 12 or Clang 14 or a later one."
#endif
#ifndef $0
#error "This file was exported for $1. Export it again with the target that it is built for."
#endif
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || __FINITE_MATH_ONLY__
#error "-ffast-math and its parts would give wrong values. Compile this file without them."
#endif

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#ifdef _OPENMP
#include <omp.h>
#endif

// Generated code does what a person would be warned of, such as to compare a value with itself.
#ifdef __clang__
#pragma clang diagnostic ignored "-Weverything"
#else
$2#endif
)";

/// Listed one by one, since GCC has no pragma that ignores all warnings.
constexpr const char* kIgnoredWarnings[] = {"array-bounds",
                                            "bool-compare",
                                            "maybe-uninitialized",
                                            "overflow",
                                            "overlength-strings",
                                            "pedantic",
                                            "sign-compare",
                                            "stringop-overflow",
                                            "tautological-compare",
                                            "type-limits",
                                            "unused-but-set-variable",
                                            "unused-function",
                                            "unused-parameter",
                                            "unused-variable"};

constexpr const char* kWithFlags = R"(
// The kernels. Their integers wrap, and they fuse a multiply-add only where they say so.
#ifdef __clang__
#pragma clang fp contract(off)
$0#else
#pragma GCC push_options
#pragma GCC optimize("O2", "wrapv", "fp-contract=off", "no-strict-aliasing", "no-tree-vectorize")
$1#endif

$2
#ifndef __clang__
#pragma GCC pop_options
$3#endif
)";

constexpr const char* kHelpers = R"(
static bool is_supported(void) {
$1}

enum role { INPUT, DONATED, UPDATED, OUTPUT };
struct tensor { const void* data; int64 bytes; int alignment; enum role role; };

// Whether all are there and aligned, and none that is written overlaps another.
static bool are_usable(const struct tensor* tensors, int count) {
  for (const struct tensor* a = tensors; a < tensors + count; ++a) {
    const uintptr_t start = (uintptr_t)a->data;
    if (a->bytes == 0) continue;
    if (start == 0 || start % a->alignment != 0) return false;
    for (const struct tensor* b = tensors; a->role >= UPDATED && b < tensors + count; ++b) {
      if (b == a || b->bytes == 0 || (a->role == OUTPUT && b->role == DONATED)) continue;
      const uintptr_t other = (uintptr_t)b->data;
      if (other < start + a->bytes && start < other + b->bytes) return false;
    }
  }
  return true;
}

// A workspace holds the temporaries, and then scratch for each thread.
static const size_t scratch_bytes = $2;
struct call {
  char* memory;
  char* scratch;
  void* allocated;
  int threads;
  const uint64* words;
  void* const* buffers;
};

static int most_threads(void) {
#ifdef _OPENMP
  return omp_get_max_threads();
#else
  return 1;
#endif
}

static size_t needed_bytes(size_t temporaries, int threads) {
  return 63 + temporaries + threads * scratch_bytes;
}

// Takes as many threads as the workspace has room for. False if that is none.
static bool begin(struct call* call, void* workspace, size_t bytes, size_t temporaries) {
  call->threads = most_threads();
  call->allocated = NULL;
  if (workspace == NULL) {
    bytes = needed_bytes(temporaries, call->threads);
    workspace = call->allocated = malloc(bytes);
  }
  while (call->threads > 0 && needed_bytes(temporaries, call->threads) > bytes) --call->threads;
  if (workspace == NULL || call->threads == 0) return false;
  call->memory = (char*)workspace + -(uintptr_t)workspace % 64;
  call->scratch = call->memory + temporaries;
  return true;
}

// Runs a kernel on `count` of the call's buffers, whose numbers follow.
static void launch(const struct call* call, kernel* run, int first_word, int64 tasks, int count,
                   ...) {
  const uint64* words = first_word > 0 ? call->words + first_word : call->words;
  void* buffers[count];
  va_list numbers;
  va_start(numbers, count);
  for (int k = 0; k < count; ++k) buffers[k] = call->buffers[va_arg(numbers, int)];
  va_end(numbers);
#ifdef _OPENMP
  if (tasks > 1 && call->threads > 1) {
#pragma omp parallel for schedule(dynamic) num_threads(call->threads)
    for (int64 task = 0; task < tasks; ++task) {
      char* scratch = call->scratch + omp_get_thread_num() * scratch_bytes;
      run(buffers, words, scratch, task, task + 1);
    }
    return;
  }
#endif
  run(buffers, words, call->scratch, 0, tasks);
}

static void copy(void* to, const void* from, int64 bytes) {
  if (bytes > 0) memcpy(to, from, bytes);
}

// Kernels clamp indices, and note the furthest, with 0, -1, 1, -2, ... coded as 0, 1, 2, 3, ...
static bool is_outside(const void* furthest, int64 indices, int64 size) {
  uint64 code;
  memcpy(&code, furthest, sizeof code);
  return indices > 0 && code / 2 >= (uint64)size;
}

const char* $0_status_text(int status) {
  switch (status) {
    case QUOREM_OK: return "no error";
    case QUOREM_UNSUPPORTED_CPU: return "this processor lacks $3, which the export uses";
    case QUOREM_BAD_SIZE: return "a size is outside its bounds";
    case QUOREM_BAD_POINTER: return "a tensor is null, is misaligned, or overlaps a written one";
    case QUOREM_NO_MEMORY: return "the workspace is too small, or could not be allocated";
    case QUOREM_BAD_INDEX: return "an index is out of range";
    default: return "an unknown status";
  }
}
)";

bool is_neon(const codegen::Target& target) {
  return target.instructions == codegen::InstructionSet::Neon;
}

/// The extensions of x86-64 that the kernels use: `avx2`, `fma`.
std::vector<std::string> extensions_of(const codegen::Target& target) {
  std::vector<std::string> extensions;
  for (const std::string& flag : codegen::c_flags(target)) {
    if (flag.starts_with("-m")) extensions.push_back(flag.substr(2));
  }
  return extensions;
}

}  // namespace

std::string c_requirements(const codegen::Target& target) {
  std::string ignored;
  for (const char* warning : kIgnoredWarnings) {
    ignored += message("#pragma GCC diagnostic ignored \"-W", warning, "\"\n");
  }
  return absl::Substitute(kRequirements, is_neon(target) ? "__aarch64__" : "__x86_64__",
                          is_neon(target) ? "AArch64" : "x86-64", ignored);
}

std::string c_with_flags(const std::string& kernels, const codegen::Target& target) {
  const std::string list = absl::StrJoin(extensions_of(target), ",");
  if (list.empty()) {
    const char* for_gcc = is_neon(target) ? "#pragma GCC optimize(\"no-schedule-insns\")\n" : "";
    return absl::Substitute(kWithFlags, "", for_gcc, kernels, "");
  }
  const bool is_avx2 = target.instructions == codegen::InstructionSet::Avx2;
  const char* registers = is_avx2 ? "#pragma GCC optimize(\"ira-region=one\")\n" : "";
  return absl::Substitute(kWithFlags,
                          message("#pragma clang attribute push(__attribute__((target(\"", list,
                                  "\"))), apply_to = function)\n"),
                          message(registers, "#pragma GCC target(\"", list, "\")\n"), kernels,
                          "#else\n#pragma clang attribute pop\n");
}

std::string c_helpers(const std::string& name, const codegen::Target& target,
                      int64_t scratch_bytes) {
  std::vector<std::string> tests;
  for (const std::string& extension : extensions_of(target)) {
    // Clang 14 cannot ask for it, and every processor with AVX2 has it.
    if (extension != "f16c") tests.push_back("__builtin_cpu_supports(\"" + extension + "\")");
  }
  const std::string support = tests.empty()
                                  ? "  return true;\n"
                                  : message("  __builtin_cpu_init();\n  return ",
                                            absl::StrJoin(tests, " &&\n         "), ";\n");
  const bool has_vnni = !tests.empty() && target.dots_bytes;
  return absl::Substitute(kHelpers, name, support, scratch_bytes,
                          message(to_string(target.instructions), has_vnni ? " and VNNI" : "",
                                  target.dots_bfloat16 ? " and BF16" : ""));
}

}  // namespace quorem::exporting
