#include "viz/profile.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace quorem::viz {
namespace {

using record::Total;

/// A deeper path is cut, since a saved trace may hold any.
constexpr size_t kLongestPath = 128;

/// Times added up along paths, such as a line's callers and then the line.
class TotalTree {
 public:
  /// Of each Total, only the name and the line count.
  void add(const std::vector<Total>& path, double seconds, bool is_backward, int stage) {
    Branch* branch = &root_;
    for (const Total& label : path) {
      const auto [found, is_new] =
          branch->positions.try_emplace(label.name, branch->children.size());
      if (is_new) branch->children.push_back({label});
      branch = &branch->children[found->second];
      branch->total.seconds += seconds;
      if (is_backward) branch->total.backward_seconds += seconds;
      branch->by_stage[stage] += seconds;
    }
    branch->has_own_time = true;
  }

  /// In depth-first order, the slowest first. With `skips_trunks`, a tree starts where it first
  /// forks.
  std::vector<Total> rows(bool skips_trunks = false) const {
    std::vector<const Branch*> roots;
    for (const Branch& root : root_.children) {
      const Branch* fork = &root;
      while (skips_trunks && fork->children.size() == 1 && !fork->has_own_time) {
        fork = &fork->children.front();
      }
      roots.push_back(fork);
    }
    std::vector<Total> rows;
    append(std::move(roots), 0, rows);
    return rows;
  }

 private:
  struct Branch {
    Total total;
    std::vector<Branch> children = {};
    std::map<std::string, size_t> positions = {};
    std::map<int, double> by_stage = {};
    bool has_own_time = false;
  };

  static void append(std::vector<const Branch*> branches, int depth, std::vector<Total>& rows) {
    std::ranges::stable_sort(branches, std::greater(),
                             [](const Branch* branch) { return branch->total.seconds; });
    for (const Branch* branch : branches) {
      Total& row = rows.emplace_back(branch->total);
      row.depth = depth;
      row.stage = std::ranges::max_element(branch->by_stage, {}, [](const auto& entry) {
                    return entry.second;
                  })->first;
      std::vector<const Branch*> children;
      children.reserve(branch->children.size());
      for (const Branch& child : branch->children) children.push_back(&child);
      append(std::move(children), depth + 1, rows);
    }
  }

  Branch root_;
};

class Profiler {
 public:
  explicit Profiler(const record::TraceRecord& trace) : trace_(trace) {}

  record::Profile run() && {
    int number = 0;
    for (const record::Plan& plan : trace_.plans) {
      for (const record::Stage& stage : plan.stages) add_stage(plan, stage, number++);
    }
    std::ranges::stable_sort(profile_.kernels, std::greater(), &record::Ranked::seconds);
    profile_.seconds = std::max(profile_.seconds, trace_.seconds);
    profile_.lines = lines_.rows();
    profile_.callers = callers_.rows(/*skips_trunks=*/true);
    profile_.operations = operations_.rows();
    if (has_scopes_) profile_.scopes = scopes_.rows();
    return std::move(profile_);
  }

 private:
  void add_stage(const record::Plan& plan, const record::Stage& stage, int number) {
    record::Ranked ranked{.stage = number};
    double best = 0;
    for (const record::Kernel& kernel : stage.kernels) {
      if (!kernel.seconds && kernel.launches == 0) return;
      best += kernel.seconds.value_or(0);
      // An older trace has only the best time.
      const bool is_old = kernel.launches == 0;
      ranked.launches = is_old ? plan.runs : kernel.launches;
      ranked.seconds += is_old ? kernel.seconds.value_or(0) * static_cast<double>(plan.runs)
                               : kernel.total_seconds;
    }
    if (stage.kernels.empty()) return;
    const auto limits = std::ranges::find(trace_.limits, plan.device, &record::Limits::device);
    if (limits != trace_.limits.end() && best > 0 && stage.bytes > 0 &&
        limits->bytes_per_second > 0 && limits->flops_per_second > 0) {
      const double width = stage.nodes.back().dtype == "float64" ? 2 : 1;
      const double moving = stage.bytes / limits->bytes_per_second;
      const double computing = width * stage.flops / limits->flops_per_second;
      ranked.limit = computing > moving ? "arithmetic" : "bandwidth";
      ranked.share_of_limit = std::max(moving, computing) / best;
    }

    const record::Origin unknown{.line = stage.nodes.back().line};
    if (stage.shares.empty()) add_time(unknown, ranked.seconds, number);
    ranked.origin = unknown;
    double largest = 0;
    for (const auto& [origin, seconds] : stage.shares) {
      add_time(origin ? trace_.origins[*origin] : record::Origin(), seconds, number);
      if (!origin || seconds <= largest) continue;
      largest = seconds;
      ranked.origin = trace_.origins[*origin];
    }
    profile_.seconds += ranked.seconds;
    profile_.kernels.push_back(std::move(ranked));
  }

  Total label_of(record::LineNumber number) const {
    if (!number) return {};
    const record::Line& line = trace_.lines[*number];
    return {.name = absl::StrCat(line.file, ":", line.line), .line = number};
  }

  void add_time(const record::Origin& origin, double seconds, int stage) {
    const bool is_backward = origin.pass == "backward";
    std::vector<Total> path = {label_of(origin.line)};
    lines_.add(path, seconds, is_backward, stage);
    for (record::LineNumber line = origin.line; line && path.size() < kLongestPath;) {
      line = trace_.lines[*line].caller;
      if (line) path.push_back(label_of(line));
    }
    std::ranges::reverse(path);
    callers_.add(path, seconds, is_backward, stage);
    operations_.add({{.name = origin.operation}}, seconds, is_backward, stage);

    path.clear();
    for (const auto part : absl::StrSplit(origin.scope, '/', absl::SkipEmpty())) {
      if (path.size() < kLongestPath) path.push_back({.name = std::string(part)});
    }
    has_scopes_ = has_scopes_ || !path.empty();
    if (path.empty()) path.emplace_back();
    scopes_.add(path, seconds, is_backward, stage);
  }

  const record::TraceRecord& trace_;
  record::Profile profile_;
  TotalTree lines_;
  TotalTree callers_;
  TotalTree scopes_;
  TotalTree operations_;
  bool has_scopes_ = false;
};

}  // namespace

record::Profile profile_of(const record::TraceRecord& trace) { return Profiler(trace).run(); }

}  // namespace quorem::viz
