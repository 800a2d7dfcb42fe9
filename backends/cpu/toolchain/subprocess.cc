#include "backends/cpu/toolchain/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <string_view>
#include <system_error>
#include <thread>

#include "absl/strings/str_cat.h"
#include "symbolic/process/interruption.h"

namespace quorem::backends::cpu {
namespace {

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with_temporaries_in(const std::string& folder) {
  std::vector<std::string> variables = {"TMPDIR=" + folder};
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("TMPDIR=")) variables.emplace_back(*variable);
  }
  return variables;
}

/// Returns 0, or the number of the error.
int start_program(pid_t& child, std::vector<std::string>& command, const std::filesystem::path& log,
                  bool has_own_group) {
  std::vector<std::string> environment = environment_with_temporaries_in(log.parent_path());
  const std::vector<char*> variables = null_terminated(environment);
  const std::vector<char*> arguments = null_terminated(command);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, has_own_group ? POSIX_SPAWN_SETPGROUP : 0);
  const int error =
      posix_spawn(&child, arguments[0], &files, &attributes, arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

}  // namespace

std::optional<std::string> run_program(std::vector<std::string> command,
                                       const std::filesystem::path& log, WaitCheck check) {
  // If a front end handles Ctrl-C, a process group keeps the terminal's SIGINT from the program. It
  // also lets one signal reach all that the program starts.
  const bool has_own_group = process::has_interrupter();
  pid_t child = 0;
  if (const int error = start_program(child, command, log, has_own_group); error != 0) {
    return "could not be started (" + std::generic_category().message(error) + ")";
  }

  // If the host ignores SIGCHLD there is no exit status, and the caller must judge by the output.
  int status = 0;
  try {
    while (waitpid(child, &status, WNOHANG) == 0) {
      check();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  } catch (...) {
    kill(has_own_group ? -child : child, SIGKILL);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    throw;
  }
  if (WIFSIGNALED(status)) return absl::StrCat("was stopped by signal ", WTERMSIG(status));
  if (WEXITSTATUS(status) != 0) return absl::StrCat("failed with status ", WEXITSTATUS(status));
  return std::nullopt;
}

}  // namespace quorem::backends::cpu
