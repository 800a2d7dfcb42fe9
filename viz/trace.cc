#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <future>
#include <system_error>

#include "absl/strings/match.h"
#include "backends/settings.h"
#include "quorem/viz.h"
#include "viz/html.h"
#include "viz/record/recorder.h"

namespace quorem::viz {

Trace::Trace(int64_t max_kernels) : recorder_(std::make_unique<Recorder>(max_kernels)) {}

Trace::~Trace() = default;

void Trace::stop() { recorder_->stop(); }

std::string Trace::json() const { return to_json(recorder_->describe()); }

std::string Trace::html() const { return page_for(json()); }

void Trace::save(const std::filesystem::path& path) const {
  const bool is_json = absl::EqualsIgnoreCase(path.extension().native(), ".json");
  const std::string text = is_json ? json() : html();
  std::ofstream file(path, std::ios::binary);
  file << text;
  file.close();
  if (!file) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
  }
}

namespace {

/// The trace that QUOREM_VIZ asks for. It is never destroyed, since threads may outlive `main`.
struct ProcessTrace {
  std::filesystem::path path;
  pid_t owner = getpid();
  Trace trace{Trace::kDefaultMaxKernels};
};

ProcessTrace* process_trace = nullptr;

void save_process_trace() {
  if (process_trace->owner != getpid()) return;
  process_trace->trace.stop();
  Recorder::note_exit();
  try {
    // This thread's own caches may be gone by now, so a new thread does the planning.
    std::async(std::launch::async, [] { process_trace->trace.save(process_trace->path); }).get();
    std::fprintf(stderr, "quorem: wrote %s\n", process_trace->path.c_str());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "quorem: QUOREM_VIZ: %s\n", error.what());
  }
}

bool begin_process_trace() {
  const std::optional<std::string> name = settings::viz();
  if (!name) return false;
  // The program may change its working folder before it ends.
  std::error_code failed;
  const std::filesystem::path path = std::filesystem::absolute(*name, failed);
  process_trace = new ProcessTrace{.path = failed ? std::filesystem::path(*name) : path};
  return std::atexit(&save_process_trace) == 0;
}

}  // namespace

/// CMakeLists.txt has the linker keep this, so that QUOREM_VIZ works in a program that names no
/// Trace.
extern "C" const bool quorem_traces_process = begin_process_trace();

}  // namespace quorem::viz
