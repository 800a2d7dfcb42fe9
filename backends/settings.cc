#include "backends/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <stdexcept>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace quorem::settings {
namespace {

constexpr int kMostThreads = 1024;

std::optional<std::string> read(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

[[noreturn]] void refuse(const char* name, const std::string& value, const std::string& expected) {
  throw std::invalid_argument(
      absl::StrCat(name, " is '", value, "'; set it to ", expected, ", or unset it"));
}

/// The home folder of `user`, or if that is empty, of this process's user.
std::optional<std::string> home_of(const std::string& user) {
  if (const auto home = read("HOME"); home && user.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::string room(size_t{1} << 16, '\0');
  if (user.empty()) {
    getpwuid_r(geteuid(), &entry, room.data(), room.size(), &found);
  } else {
    getpwnam_r(user.c_str(), &entry, room.data(), room.size(), &found);
  }
  return found != nullptr ? std::optional<std::string>(found->pw_dir) : std::nullopt;
}

/// Expands a leading `~` or `~user`, which no shell has done if the value comes from a file.
std::optional<std::string> read_path(const char* name) {
  std::optional<std::string> path = read(name);
  if (!path || !path->starts_with('~')) return path;
  const size_t end = std::min(path->find('/'), path->size());
  const std::optional<std::string> home = home_of(path->substr(1, end - 1));
  if (!home) refuse(name, *path, "a path without a ~ that stands for no home folder");
  return *home + path->substr(end);
}

std::optional<bool> parse_switch(const std::string& value) {
  for (const char* word : {"1", "true", "on", "yes"}) {
    if (absl::EqualsIgnoreCase(value, word)) return true;
  }
  for (const char* word : {"0", "false", "off", "no"}) {
    if (absl::EqualsIgnoreCase(value, word)) return false;
  }
  return std::nullopt;
}

bool read_switch(const char* name) {
  const std::string value = read(name).value_or("0");
  if (const auto on = parse_switch(value)) return *on;
  refuse(name, value, "0 or 1");
}

}  // namespace

std::string device() { return read("QUOREM_DEVICE").value_or("cpu"); }

std::optional<codegen::InstructionSet> instruction_set() {
  using enum codegen::InstructionSet;
  const auto value = read("QUOREM_CPU");
  if (!value) return std::nullopt;
  for (const auto instructions : {Sse2, Avx2, Avx512, Neon}) {
    if (*value == to_string(instructions)) return instructions;
  }
  refuse("QUOREM_CPU", *value, "sse2, avx2, avx512 or neon");
}

std::optional<int> threads() {
  const auto value = read("QUOREM_THREADS");
  if (!value) return std::nullopt;
  int count = 0;
  const char* end = value->data() + value->size();
  if (std::from_chars(value->data(), end, count).ptr != end || count < 1 || count > kMostThreads) {
    refuse("QUOREM_THREADS", *value, absl::StrCat("a whole number from 1 to ", kMostThreads));
  }
  return count;
}

std::optional<std::string> c_compiler() { return read_path("QUOREM_CC"); }

bool cross_check() { return read_switch("QUOREM_CROSS_CHECK"); }

bool perf() {
  // `perf record` gives this variable to the command that it runs.
  return read("QUOREM_PERF") ? read_switch("QUOREM_PERF") : read("PERF_BUILDID_DIR").has_value();
}

Vulkan vulkan() {
  const std::string value = read("QUOREM_VULKAN").value_or("");
  Vulkan options;
  for (const absl::string_view word : absl::StrSplit(value, ',', absl::SkipEmpty())) {
    if (word == "validate") {
      options.validate = true;
    } else if (word == "plain") {
      options.plain = true;
    } else if (word == "minimal") {
      options.minimal = true;
    } else if (word == "inexact") {
      options.inexact = true;
    } else {
      refuse("QUOREM_VULKAN", value,
             "some of validate, plain, minimal and inexact, separated by commas");
    }
  }
  return options;
}

std::vector<std::string> program_folders() {
  const std::string path = read("PATH").value_or("/usr/local/bin:/usr/bin:/bin");
  return absl::StrSplit(path, ':', absl::SkipEmpty());
}

std::string temporary_folder() { return read_path("TMPDIR").value_or("/tmp"); }

std::string cache_folder() {
  if (const auto folder = read_path("QUOREM_CACHE_DIR")) return *folder;
  // The XDG specification has relative paths ignored.
  if (const auto base = read_path("XDG_CACHE_HOME"); base && base->starts_with('/')) {
    return *base + "/quorem";
  }
  if (const auto home = read("HOME")) return *home + "/.cache/quorem";
  return "";
}

bool verify() { return read_switch("QUOREM_VERIFY"); }

bool search() { return read_switch("QUOREM_SEARCH"); }

std::optional<std::string> viz() {
  std::string value = read_path("QUOREM_VIZ").value_or("0");
  const auto on = parse_switch(value);
  if (!on) return value;
  if (*on) return "quorem-trace.html";
  return std::nullopt;
}

}  // namespace quorem::settings
