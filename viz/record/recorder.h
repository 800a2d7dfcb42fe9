#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/runtime/observer.h"
#include "viz/record/records.h"

namespace quorem::viz {

/// What is recorded of a plan while the program runs. The rest is derived when the trace is
/// written.
struct Sighting {
  std::shared_ptr<const planning::CompiledPlan> plan;
  /// Each step's source line and roles, from the first graph that had any; or empty.
  std::vector<const graph::SourceLine*> lines;
  std::vector<std::string> roles;
  int64_t runs = 0;
  /// The symbolic sizes of the last run, and each kernel's best time at those sizes.
  std::vector<uint64_t> sizes;
  std::vector<double> seconds;
};

class Recorder final : public planning::Observer {
 public:
  explicit Recorder(int64_t max_kernels);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() override;

  void stop();
  record::TraceRecord describe() const;

 private:
  void on_plan(const planning::CompiledPlan& plan, std::span<const graph::SourceLine* const> lines,
               std::span<const std::string> roles) override;
  void on_run(const planning::CompiledPlan& plan, std::span<const uint64_t> parameters,
              std::span<const double> seconds) override;
  /// Null if the plan is new and the trace is full. Needs the lock.
  Sighting* find(const planning::CompiledPlan& plan);

  int64_t max_kernels_;
  std::optional<graph::LineRequest> line_request_{std::in_place};
  std::vector<Sighting> sightings_;
  std::unordered_map<const planning::CompiledPlan*, size_t> numbers_;
  int64_t kernels_ = 0;
  bool has_dropped_ = false;
};

}  // namespace quorem::viz
