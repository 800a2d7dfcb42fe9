#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/ir/origin.h"
#include "core/runtime/observer.h"
#include "viz/record/records.h"

namespace quorem::viz {

/// What is recorded of a plan while the program runs. The rest is derived when the trace is
/// written.
struct Sighting {
  /// One of the graphs that share the plan.
  struct Caller {
    std::vector<const graph::Origin*> origins;
    /// Each kernel's total time in its runs, or empty.
    std::vector<double> seconds;
  };
  struct Time {
    double total = 0;
    int64_t launches = 0;
    /// The least that a launch took, as the mean of one run at `sizes`.
    std::optional<double> best;
  };

  std::shared_ptr<const planning::CompiledPlan> plan;
  std::vector<Caller> callers;
  /// Their positions, by the hash of their origins.
  std::unordered_multimap<size_t, size_t> by_hash;
  /// Each step's roles, from the first graph that had any; or empty.
  std::vector<std::string> roles;
  int64_t runs = 0;
  /// The symbolic sizes of the last run.
  std::vector<uint64_t> sizes;
  /// For each kernel, or empty.
  std::vector<Time> times;
};

class Recorder final : public planning::Observer {
 public:
  explicit Recorder(int64_t max_kernels);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() override;

  void stop();
  record::TraceRecord describe() const;

  /// To be called as the process exits, when a GPU's driver may be gone and can measure nothing.
  static void note_exit();

 private:
  void on_plan(const planning::CompiledPlan& plan, graph::Origins origins,
               std::span<const std::string> roles) override;
  void on_run(const planning::CompiledPlan& plan, const planning::Run& run,
              std::span<const planning::KernelTime> times) override;
  /// Null if the plan is new and the trace is full. Needs the lock.
  Sighting* find(const planning::CompiledPlan& plan);

  int64_t max_kernels_;
  std::optional<graph::OriginRequest> origin_request_{std::in_place};
  std::vector<Sighting> sightings_;
  std::unordered_map<const planning::CompiledPlan*, size_t> numbers_;
  int64_t kernels_ = 0;
  double seconds_ = 0;
  bool has_dropped_ = false;
};

}  // namespace quorem::viz
