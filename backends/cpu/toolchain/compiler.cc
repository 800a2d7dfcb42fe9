#include "backends/cpu/toolchain/compiler.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/base/config.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "backends/cpu/toolchain/files.h"
#include "backends/settings.h"
#include "quorem/errors.h"

namespace quorem::backends::cpu {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostOutputShown = 4000;
/// The free space that a compilation needs at most, beyond twice the size of its source.
constexpr size_t kRoomToCompile = size_t{1} << 18;
/// One segment for code and constants makes fewer mappings, of which a process may have only
/// 65,530. A linker that does not know this keyword, such as gold, makes one segment anyway.
constexpr std::string_view kOneSegment = "noseparate-code";
constexpr auto kHowToInstall =
    "install GCC or Clang (on Debian or Ubuntu: sudo apt-get install gcc), and set QUOREM_CC to "
    "its name or path if it is not on the PATH as cc, gcc or clang";

bool is_program(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

std::optional<fs::path> find_program(const fs::path& name) {
  if (name.has_parent_path()) {
    return is_program(name) ? std::optional(fs::absolute(name)) : std::nullopt;
  }
  for (const std::string& folder : settings::program_folders()) {
    if (is_program(folder / name)) return fs::absolute(folder / name);
  }
  return std::nullopt;
}

fs::path find_compiler(const std::optional<std::string>& name) {
  if (name) {
    if (const auto path = find_program(*name)) return *path;
    throw CompileError(absl::StrCat("the C compiler '", *name,
                                    "' (QUOREM_CC) is not a program that can be run; ",
                                    kHowToInstall));
  }
  for (const char* usual : {"cc", "gcc", "clang"}) {
    if (const auto path = find_program(usual)) return *path;
  }
  throw CompileError(absl::StrCat("Quorem compiles its kernels with a C compiler, and found none; ",
                                  kHowToInstall));
}

std::vector<std::string> command_for(const fs::path& program, std::span<const std::string> flags) {
  std::vector<std::string> command = {program, "-pipe", "-fPIC", "-shared"};
  // Kernels need no start-up code or library, and the linker is quicker without them.
  command.emplace_back("-nostdlib");
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
  command.insert(command.end(), {"-fsanitize=address,undefined", "-fno-sanitize-recover=all"});
#elif defined(ABSL_HAVE_THREAD_SANITIZER)
  command.emplace_back("-fsanitize=thread");
#endif
  command.insert(command.end(), flags.begin(), flags.end());
  return command;
}

/// Returns nothing if the folder has no room, or has been removed.
std::optional<std::string> compile_in(const fs::path& folder, std::vector<std::string> command,
                                      std::string_view source, WaitCheck check) {
  const fs::path input = folder / "kernels.c";
  const fs::path log = folder / "output.txt";
  const fs::path output = folder / "kernels.so";
  if (!write_file(input, source)) return std::nullopt;
  command.insert(command.end(), {input, "-o", output});
  static constinit std::atomic<bool> knows_keyword = true;
  const bool asks = knows_keyword;
  if (asks) command.insert(command.begin() + 1, "-Wl,-z," + std::string(kOneSegment));
  std::optional<std::string> failure = run_program(command, log, check);
  if (asks && failure && read_file(log).value_or("").find(kOneSegment) != std::string::npos) {
    command.erase(command.begin() + 1);
    failure = run_program(command, log, check);
    if (!failure) knows_keyword = false;
  }
  if (auto library = read_file(output); library && !failure) return library;
  // Ask the file system: a compiler's own message about a full disk is localised, and may be lost.
  std::error_code is_gone;
  const uintmax_t room = fs::space(folder, is_gone).available;
  if (is_gone || room < kRoomToCompile + (2 * source.size())) return std::nullopt;
  throw CompileError(absl::StrCat("the C compiler ", failure.value_or("made no library"), ": ",
                                  absl::StrJoin(command, " "), "\n",
                                  read_file(log).value_or("").substr(0, kMostOutputShown)));
}

}  // namespace

Compiler::Compiler(const std::optional<std::string>& name) : path_(find_compiler(name)) {}

std::string Compiler::fingerprint(std::string_view source,
                                  std::span<const std::string> flags) const {
  // Asking for its version would start the compiler even when every kernel is in the cache.
  struct stat program{};
  stat(path_.c_str(), &program);
  return absl::StrCat(program.st_size, " ", program.st_mtime, " ",
                      absl::StrJoin(command_for(path_, flags), "\n"), "\n\n")
      .append(source);
}

std::string Compiler::compile(std::string_view source, std::span<const std::string> flags,
                              WaitCheck check) const {
  std::string reasons;
  const std::string preferred = settings::temporary_folder();
  for (const char* place : {preferred.c_str(), "/tmp", "/var/tmp", "/dev/shm"}) {
    if (!reasons.empty() && place == preferred) continue;
    std::optional<TemporaryFolder> folder;
    try {
      folder.emplace(place);
    } catch (const CompileError& error) {
      absl::StrAppend(&reasons, "\n", error.what());
      continue;
    }
    if (auto library = compile_in(folder->path(), command_for(path_, flags), source, check)) {
      return *std::move(library);
    }
    absl::StrAppend(&reasons, "\nthere is no room in ", place);
  }
  throw CompileError(
      "there is nowhere to compile kernels; set TMPDIR to a folder that can be written" + reasons);
}

}  // namespace quorem::backends::cpu
