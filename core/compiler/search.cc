#include "core/compiler/search.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "backends/cpu/toolchain/disk_cache.h"
#include "backends/settings.h"
#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/cpu/adjustments.h"
#include "quorem/errors.h"

namespace quorem::planning {
namespace {

/// A stage is autotuned only if it has at least this many tasks' work.
constexpr double kTasksToSearch = 16;
/// A stage that runs longer than this keeps the schedule that the cost model chose.
constexpr double kLongestSeconds = 0.5;
/// Two candidates run in turns, for so many rounds and then until the time is up.
constexpr int kLeastRounds = 7;
constexpr double kContestSeconds = 0.05;
/// A challenger wins if it takes at most this share of the time in two rounds of three.
constexpr double kWinningShare = 0.98;

/// What an index depends on, through its variables' bounds too.
bool uses_any(const symbolic::Index& index, const std::vector<symbolic::Index>& sizes) {
  return std::ranges::any_of(variables(index), [&](const symbolic::Index& variable) {
    return std::ranges::count(sizes, variable) != 0 || uses_any(variable.lower(), sizes) ||
           uses_any(variable.upper(), sizes);
  });
}

std::set<int> arrays_of(const codegen::Stage& stage) {
  std::set<int> arrays;
  for (const codegen::Definition& definition : stage.definitions) {
    arrays.insert(definition.array);
    for (const codegen::Expression load : loads_of(definition)) arrays.insert(load->number);
  }
  return arrays;
}

/// Timing runs on zeros at fixed sizes, which says nothing of a sort, a scatter or a symbolic size.
bool is_worth_searching(const codegen::Pipeline& pipeline, const codegen::Stage& stage,
                        const codegen::Target& target) {
  double total = 0;
  std::vector<symbolic::Index> indices;
  const auto note = [&](const auto& more) { std::ranges::copy(more, std::back_inserter(indices)); };
  for (const codegen::Definition& definition : stage.definitions) {
    if (definition.value->is_ordered()) return false;
    total += work(definition);
    note(definition.loops);
    note(definition.coordinates);
    note(definition.needed.conditions());
    for (const codegen::Expression node : nodes_of(definition.value)) {
      note(node->indices);
      note(node->predicate.conditions());
    }
  }
  for (const int array : arrays_of(stage)) note(pipeline.arrays[array].shape);
  return total >= kTasksToSearch * static_cast<double>(target.task_work) &&
         std::ranges::none_of(indices,
                              [&](const auto& index) { return uses_any(index, pipeline.sizes); });
}

/// One stage's kernels under one target, ready to run on buffers of their own.
struct Contender {
  std::vector<codegen::Kernel> kernels;
  std::vector<backends::BufferPointer> buffers;
  std::unique_ptr<backends::Executable> executable;
};

/// Autotunes one stage.
class Contest {
 public:
  Contest(const codegen::Pipeline& pipeline, size_t stage, backends::Device& device)
      : pipeline_(pipeline), stage_(stage), device_(device) {
    for (const codegen::Definition& definition : pipeline.stages[stage].definitions) {
      for (const codegen::Expression node : nodes_of(definition.value)) {
        if (node->kind != codegen::ExpressionNode::Kind::Parameter) continue;
        parameters_.resize(std::max<size_t>(parameters_.size(), node->number + 1));
      }
    }
    parameters_.resize(std::max(parameters_.size(), pipeline.sizes.size()));
  }

  /// Greedy search: tries each adjustment on top of those that have won. Returns the winners'
  /// names.
  std::string run() && {
    codegen::Target best = device_.target();
    Contender holder{.kernels = write(best)};
    note_code(holder.kernels);
    prepare(holder);
    if (seconds(holder) > kLongestSeconds) return "";
    std::string winners;
    for (const codegen::Adjustment& adjustment : codegen::adjustments()) {
      codegen::Target target = best;
      adjustment.apply(target);
      if (target == best) continue;
      Contender challenger{.kernels = write(target), .buffers = holder.buffers};
      // The visualizer assigns kernels to stages by counting, so the count must not change.
      if (challenger.kernels.size() != holder.kernels.size()) continue;
      if (!note_code(challenger.kernels)) continue;
      prepare(challenger);
      if (!beats(challenger, holder)) continue;
      best = target;
      holder = std::move(challenger);
      absl::StrAppend(&winners, std::string(adjustment.name), " ");
    }
    return winners;
  }

 private:
  std::vector<codegen::Kernel> write(const codegen::Target& target) const {
    return schedule_one(pipeline_, stage_, target);
  }

  /// Returns false if these kernels were seen before, but for the numbers in their names.
  bool note_code(const std::vector<codegen::Kernel>& kernels) {
    std::string code;
    for (const codegen::Kernel& kernel : kernels) {
      for (const char letter : device_.source(kernel, device_.target())) {
        const bool ends_name = !code.empty() && absl::ascii_isalpha(code.back());
        if (!ends_name || !absl::ascii_isdigit(letter)) code += letter;
      }
    }
    return seen_.insert(std::move(code)).second;
  }

  void prepare(Contender& contender) {
    for (const codegen::Kernel& kernel : contender.kernels) {
      for (const codegen::Memory& memory : kernel.memories) {
        if (memory.space != codegen::Memory::Space::Argument) continue;
        contender.buffers.resize(std::max<size_t>(contender.buffers.size(), memory.slot + 1));
        backends::BufferPointer& buffer = contender.buffers[memory.slot];
        const size_t bytes = memory.size.offset() * itemsize(memory.dtype);
        if (buffer && buffer->size() >= bytes) continue;
        buffer = device_.allocate(bytes);
        std::memset(buffer->host_data(), 0, bytes);
      }
    }
    contender.executable = device_.compile(contender.kernels, device_.target());
  }

  double seconds(const Contender& contender) const {
    const auto start = std::chrono::steady_clock::now();
    contender.executable->run(contender.buffers, parameters_);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  /// Counts rounds won instead of total time, since other programs slow some runs a great deal.
  bool beats(const Contender& challenger, const Contender& holder) const {
    int rounds = 0;
    int wins = 0;
    for (double after_donation = 0; rounds < kLeastRounds || after_donation < kContestSeconds;
         ++rounds) {
      const bool leads = rounds % 2 == 0;
      const double first = seconds(leads ? challenger : holder);
      const double second = seconds(leads ? holder : challenger);
      if (leads ? first <= kWinningShare * second : second <= kWinningShare * first) ++wins;
      after_donation += first + second;
    }
    return 3 * wins >= 2 * rounds;
  }

  const codegen::Pipeline& pipeline_;
  size_t stage_;
  backends::Device& device_;
  std::vector<uint64_t> parameters_;
  std::set<std::string> seen_;
};

class Search {
 public:
  Search(const codegen::Pipeline& pipeline, backends::Device& device)
      : pipeline_(pipeline), device_(device), cache_(settings::cache_folder()) {}

  codegen::Target target_for(size_t stage) {
    codegen::Target target = device_.target();
    if (!is_worth_searching(pipeline_, pipeline_.stages[stage], target)) return target;
    const std::string key = key_of(pipeline_.stages[stage]);
    std::optional<std::string> winners = cache_.read(key);
    if (!winners) {
      try {
        winners = Contest(pipeline_, stage, device_).run();
      } catch (const MemoryError&) {
        return target;  // The stage itself may yet fit, in memory that its arrays share.
      }
      cache_.store(key, *winners);
    }
    const std::set<std::string> names = absl::StrSplit(*winners, ' ');
    for (const codegen::Adjustment& adjustment : codegen::adjustments()) {
      if (names.contains(std::string(adjustment.name))) adjustment.apply(target);
    }
    return target;
  }

 private:
  std::string key_of(const codegen::Stage& stage) const {
    const codegen::Target target = device_.target();
    std::string key =
        absl::StrCat("search on ", device_.description(), " with caches of ", target.level1_bytes,
                     " and ", target.level2_bytes, "\n", to_string(stage));
    for (const int number : arrays_of(stage)) {
      const codegen::Array& array = pipeline_.arrays[number];
      absl::StrAppend(&key, std::string(to_string(array.dtype)), symbolic::to_string(array.shape));
    }
    return key;
  }

  const codegen::Pipeline& pipeline_;
  backends::Device& device_;
  backends::cpu::DiskCache cache_;
};

}  // namespace

codegen::StageTargets search_by_setting(const codegen::Pipeline& pipeline,
                                        backends::Device* device) {
  if (device == nullptr || !settings::search() || device->target().is_gpu()) return {};
  return [search = std::make_shared<Search>(pipeline, *device)](size_t stage) {
    return search->target_for(stage);
  };
}

}  // namespace quorem::planning
