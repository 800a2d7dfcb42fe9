#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

namespace quorem::viz {

class Recorder;

/// Records the plans that any thread makes or runs, cached ones too, from when it is made until
/// `stop`. It holds no tensor's data. Traces may overlap.
class Trace {
 public:
  static constexpr int64_t kDefaultMaxKernels = 2000;

  /// Kernels past `max_kernels` are left out, and the trace says so. Throws std::invalid_argument
  /// if it is not positive.
  explicit Trace(int64_t max_kernels = kDefaultMaxKernels);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  void stop();

  /// What has been recorded so far, in the format of docs/visualizer.md.
  std::string json() const;
  /// One page, which needs no server and no network.
  std::string html() const;
  /// Writes JSON if the name ends in `.json`, and else the page. Throws std::system_error.
  void save(const std::filesystem::path& path) const;

 private:
  std::unique_ptr<Recorder> recorder_;
};

}  // namespace quorem::viz
