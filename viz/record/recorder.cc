#include "viz/record/recorder.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <stdexcept>

#include "symbolic/process/locks.h"
#include "symbolic/rules/rule.h"
#include "viz/record/stages.h"

namespace quorem::viz {
namespace {

std::vector<std::string> read_lines(const std::string& path) {
  std::vector<std::string> lines;
  std::error_code ignored;
  // A script may have come from a pipe, which would block.
  if (!std::filesystem::is_regular_file(path, ignored)) return lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

std::vector<record::Line> quote(const std::vector<const graph::SourceLine*>& places) {
  constexpr size_t kLongestQuote = 400;
  std::map<std::string, std::vector<std::string>> files;
  std::vector<record::Line> quoted;
  for (const graph::SourceLine* place : places) {
    const auto [file, is_new] = files.try_emplace(place->file);
    if (is_new) file->second = read_lines(place->file);
    std::string code;
    if (place->line >= 1 && place->line <= std::ssize(file->second)) {
      code = file->second[place->line - 1];
      code.erase(code.find_last_not_of(" \t\r") + 1);
      code.erase(0, code.find_first_not_of(" \t"));
    }
    quoted.push_back({place->file, place->line, code.substr(0, kLongestQuote)});
  }
  return quoted;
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
  line_request_.reset();
}

Sighting* Recorder::find(const planning::CompiledPlan& plan) {
  if (const auto known = numbers_.find(&plan); known != numbers_.end()) {
    return &sightings_[known->second];
  }
  if (kernels_ >= max_kernels_) {
    has_dropped_ = true;
    return nullptr;
  }
  kernels_ += std::max<int64_t>(std::ssize(plan.kernels()), 1);
  sightings_.push_back({.plan = plan.shared_from_this()});
  numbers_.emplace(&plan, sightings_.size() - 1);
  return &sightings_.back();
}

void Recorder::on_plan(const planning::CompiledPlan& plan,
                       std::span<const graph::SourceLine* const> lines,
                       std::span<const std::string> roles) {
  const auto lock = process::lock(process::Lock::Recorders);
  Sighting* sighting = find(plan);
  // A plan that serves a family of graphs may have other steps than this one.
  if (sighting == nullptr || lines.size() != plan.program().steps.size()) return;
  if (std::ranges::count(sighting->lines, nullptr) == std::ssize(sighting->lines)) {
    sighting->lines.assign(lines.begin(), lines.end());
  }
  if (std::ranges::all_of(sighting->roles, &std::string::empty)) {
    sighting->roles.assign(roles.begin(), roles.end());
  }
}

void Recorder::on_run(const planning::CompiledPlan& plan, std::span<const uint64_t> parameters,
                      std::span<const double> seconds) {
  const auto lock = process::lock(process::Lock::Recorders);
  Sighting* sighting = find(plan);
  if (sighting == nullptr) return;
  const std::span<const uint64_t> sizes = parameters.first(plan.program().sizes.size());
  if (sighting->runs++ == 0 || !std::ranges::equal(sizes, sighting->sizes)) {
    sighting->sizes.assign(sizes.begin(), sizes.end());
    sighting->seconds.assign(seconds.begin(), seconds.end());
  }
  for (size_t kernel = 0; kernel < std::min(seconds.size(), sighting->seconds.size()); ++kernel) {
    sighting->seconds[kernel] = std::min(sighting->seconds[kernel], seconds[kernel]);
  }
}

record::TraceRecord Recorder::describe() const {
  Ledger ledger(max_kernels_);
  std::vector<Sighting> sightings;
  {
    const auto lock = process::lock(process::Lock::Recorders);
    sightings = sightings_;
    if (has_dropped_) ledger.note_too_many_kernels();
  }
  record::TraceRecord trace;
  for (const Sighting& sighting : sightings) {
    if (!ledger.has_room()) break;
    for (record::Plan& plan : describe_plan(sighting, ledger))
      trace.plans.push_back(std::move(plan));
  }
  for (const symbolic::Rule& rule : symbolic::rules()) {
    using std::string;
    const symbolic::Rule::Text& text = rule.text;
    trace.rules.push_back({string(text.name), string(text.before), string(text.after),
                           string(text.guard), string(text.purpose)});
  }
  trace.lines = quote(ledger.lines());
  trace.cuts = ledger.cuts();
  return trace;
}

}  // namespace quorem::viz
