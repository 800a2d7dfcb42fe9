#include "viz/record/recorder.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <stdexcept>
#include <unordered_set>

#include "absl/hash/hash.h"
#include "absl/types/span.h"
#include "symbolic/process/locks.h"
#include "symbolic/rules/rule.h"
#include "viz/record/limits.h"
#include "viz/record/stages.h"

namespace quorem::viz {
namespace {

std::atomic<bool> is_exiting = false;

std::vector<std::string> read_lines(const std::string& path) {
  std::vector<std::string> lines;
  std::error_code ignored;
  // A script may have come from a pipe, which would block.
  if (!std::filesystem::is_regular_file(path, ignored)) return lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

std::vector<record::Line> quote(Ledger& ledger) {
  constexpr size_t kLongestQuote = 400;
  std::map<std::string, std::vector<std::string>> files;
  std::vector<record::Line> quoted;
  for (const graph::SourceLine* place : ledger.lines()) {
    const auto [file, is_new] = files.try_emplace(place->file);
    if (is_new) file->second = read_lines(place->file);
    std::string code;
    if (place->line >= 1 && place->line <= std::ssize(file->second)) {
      code = file->second[place->line - 1];
      code.erase(code.find_last_not_of(" \t\r") + 1);
      code.erase(0, code.find_first_not_of(" \t"));
    }
    quoted.push_back({place->file, place->line, code.substr(0, kLongestQuote), place->function,
                      ledger.number(place->caller)});
  }
  return quoted;
}

/// Past a limit, further graphs count as one whose origins are not known.
Sighting::Caller& caller_with(graph::Origins origins, Sighting& sighting) {
  constexpr size_t kMostOrigins = size_t{1} << 22;
  const size_t hash = absl::HashOf(absl::MakeConstSpan(origins.data(), origins.size()));
  for (auto [found, end] = sighting.by_hash.equal_range(hash); found != end; ++found) {
    Sighting::Caller& caller = sighting.callers[found->second];
    if (std::ranges::equal(caller.origins, origins)) return caller;
  }
  if (sighting.callers.size() * origins.size() > kMostOrigins) return caller_with({}, sighting);
  sighting.by_hash.emplace(hash, sighting.callers.size());
  return sighting.callers.emplace_back(Sighting::Caller{{origins.begin(), origins.end()}});
}

/// The parts of a long program that share their kernels are shown once.
int64_t count_shown_kernels(const planning::CompiledPlan& plan) {
  if (!plan.is_in_parts()) return std::ssize(plan.kernels());
  std::unordered_set<const codegen::Block*> bodies;
  for (const codegen::Kernel& kernel : plan.kernels()) bodies.insert(kernel.body.get());
  return std::ssize(bodies);
}

}  // namespace

Recorder::Recorder(int64_t max_kernels) : max_kernels_(max_kernels) {
  if (max_kernels < 1) {
    throw std::invalid_argument("trace: max_kernels must be at least 1, not " +
                                std::to_string(max_kernels));
  }
  planning::add_observer(*this);
}

Recorder::~Recorder() { stop(); }

void Recorder::stop() {
  planning::remove_observer(*this);
  const auto lock = process::lock(process::Lock::Recorders);
  origin_request_.reset();
}

Sighting* Recorder::find(const planning::CompiledPlan& plan) {
  if (const auto known = numbers_.find(&plan); known != numbers_.end()) {
    return &sightings_[known->second];
  }
  if (kernels_ >= max_kernels_) {
    has_dropped_ = true;
    return nullptr;
  }
  kernels_ += std::max<int64_t>(count_shown_kernels(plan), 1);
  sightings_.push_back({.plan = plan.shared_from_this()});
  numbers_.emplace(&plan, sightings_.size() - 1);
  return &sightings_.back();
}

void Recorder::on_plan(const planning::CompiledPlan& plan, graph::Origins origins,
                       std::span<const std::string> roles) {
  const auto lock = process::lock(process::Lock::Recorders);
  Sighting* sighting = find(plan);
  if (sighting == nullptr) return;
  caller_with(origins, *sighting);
  if (std::ranges::all_of(sighting->roles, &std::string::empty)) {
    sighting->roles.assign(roles.begin(), roles.end());
  }
}

void Recorder::on_run(const planning::CompiledPlan& plan, const planning::Run& run,
                      std::span<const planning::KernelTime> times) {
  const auto lock = process::lock(process::Lock::Recorders);
  for (const planning::KernelTime& time : times) seconds_ += time.seconds;
  Sighting* sighting = find(plan);
  if (sighting == nullptr) return;
  ++sighting->runs;
  const std::span<const uint64_t> sizes = run.parameters.first(plan.program().sizes.size());
  if (!std::ranges::equal(sizes, sighting->sizes)) {
    sighting->sizes.assign(sizes.begin(), sizes.end());
    for (Sighting::Time& time : sighting->times) time.best.reset();
  }
  Sighting::Caller& caller = caller_with(run.origins, *sighting);
  if (times.empty()) return;
  caller.seconds.resize(times.size());
  sighting->times.resize(times.size());
  for (size_t kernel = 0; kernel < times.size(); ++kernel) {
    const auto [seconds, launches] = times[kernel];
    if (launches == 0) continue;
    Sighting::Time& time = sighting->times[kernel];
    const double mean = seconds / static_cast<double>(launches);
    time = {time.total + seconds, time.launches + launches,
            std::min(time.best.value_or(mean), mean)};
    caller.seconds[kernel] += seconds;
  }
}

void Recorder::note_exit() { is_exiting = true; }

record::TraceRecord Recorder::describe() const {
  Ledger ledger(max_kernels_);
  record::TraceRecord trace;
  std::vector<Sighting> sightings;
  {
    const auto lock = process::lock(process::Lock::Recorders);
    sightings = sightings_;
    trace.seconds = seconds_;
    if (has_dropped_) ledger.note_too_many_kernels();
  }
  std::set<const backends::Device*> measured;
  for (const Sighting& sighting : sightings) {
    if (!ledger.has_room()) break;
    backends::Device& device = sighting.plan->device();
    if (!sighting.times.empty() && !(is_exiting && device.target().is_gpu()) &&
        measured.insert(&device).second) {
      if (const auto limits = limits_of(device)) trace.limits.push_back(*limits);
    }
    for (record::Plan& plan : describe_plan(sighting, ledger))
      trace.plans.push_back(std::move(plan));
  }
  for (const symbolic::Rule& rule : symbolic::rules()) {
    using std::string;
    const symbolic::Rule::Text& text = rule.text;
    trace.rules.push_back({string(text.name), string(text.before), string(text.after),
                           string(text.guard), string(text.purpose)});
  }
  trace.lines = quote(ledger);
  trace.origins = ledger.origins();
  trace.cuts = ledger.cuts();
  return trace;
}

}  // namespace quorem::viz
