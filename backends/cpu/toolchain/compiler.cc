#include "backends/cpu/toolchain/compiler.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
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
  // Kernels need no start-up code or library, and the linker is quicker without them. One segment
  // for code and constants makes fewer mappings, of which a process may have only 65,530.
  command.insert(command.end(), {"-nostdlib", "-Wl,-z,noseparate-code"});
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
  command.insert(command.end(), {"-fsanitize=address,undefined", "-fno-sanitize-recover=all"});
#endif
  command.insert(command.end(), flags.begin(), flags.end());
  return command;
}

/// Runs `command`, with no shell and all of its output in `log`. Returns how it failed, if it did.
std::optional<std::string> run(std::vector<std::string> command, const fs::path& log) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return "could not be started (" + std::generic_category().message(error) + ")";

  // A host that ignores SIGCHLD gets no status, and the caller has only the library to judge by.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (WIFSIGNALED(status)) return absl::StrCat("was stopped by signal ", WTERMSIG(status));
  if (WEXITSTATUS(status) != 0) return absl::StrCat("failed with status ", WEXITSTATUS(status));
  return std::nullopt;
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

fs::path Compiler::compile(std::string_view source, std::span<const std::string> flags,
                           const fs::path& folder) const {
  const fs::path input = folder / "kernels.c";
  const fs::path log = folder / "output.txt";
  fs::path library = folder / "kernels.so";
  if (!write_file(input, source)) {
    throw CompileError("cannot write " + input.string() + "; set TMPDIR to a folder with room");
  }
  std::vector<std::string> command = command_for(path_, flags);
  command.insert(command.end(), {input, "-o", library});
  std::optional<std::string> failure = run(command, log);
  if (!failure && !fs::exists(library)) failure = "made no library";
  if (failure) {
    throw CompileError(absl::StrCat("the C compiler ", *failure, ": ", absl::StrJoin(command, " "),
                                    "\n", read_file(log).value_or("").substr(0, kMostOutputShown)));
  }
  return library;
}

}  // namespace quorem::backends::cpu
