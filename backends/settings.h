#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/ir/target.h"

// The only reader of environment variables. Each call reads afresh, so a hot path should keep the
// answer. An empty variable counts as unset; a bad value throws std::invalid_argument.

namespace quorem::settings {

/// QUOREM_DEVICE: where new tensors live. `cpu` if unset.
std::string device();

/// QUOREM_CPU: `sse2`, `avx2`, `avx512` or `neon`, in place of the widest that the processor has.
std::optional<codegen::InstructionSet> instruction_set();

/// QUOREM_THREADS: how many threads run a kernel, in place of all that the process may use.
std::optional<int> threads();

/// QUOREM_CC: the name or path of a C compiler for all kernels. It is one program, with no
/// arguments.
std::optional<std::string> c_compiler();

/// QUOREM_CROSS_CHECK: whether each kernel runs both as machine code and through C, to be compared.
bool cross_check();

/// QUOREM_PERF: whether machine code is named for `perf`. If unset, whether `perf` started the
/// process.
bool perf();

struct Vulkan {
  /// Run under the validation layers, and raise whatever they report.
  bool validate = false;
  /// One invocation for each output, in place of the GPU's schedules.
  bool plain = false;
  /// Use only the limits and features that every device has.
  bool minimal = false;
  /// Make division and square roots as inexact as Vulkan allows.
  bool inexact = false;
};

/// QUOREM_VULKAN: the names of the options that are on, separated by commas.
Vulkan vulkan();

/// PATH: the folders in which programs are looked for.
std::vector<std::string> program_folders();

/// TMPDIR, or else `/tmp`.
std::string temporary_folder();

/// QUOREM_CACHE_DIR, or else `quorem` in the user's cache folder. Empty if there is no home.
std::string cache_folder();

/// QUOREM_VERIFY: whether each rewrite is proven as it is made.
bool verify();

/// QUOREM_SEARCH: whether heavy stages are timed under several schedules.
bool search();

/// QUOREM_VIZ: the page that a trace of the whole process is written to. `1` stands for
/// `quorem-trace.html`, and `0` for no trace.
std::optional<std::string> viz();

}  // namespace quorem::settings
