#include "viz/record/stages.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>
#include <variant>

#include "codegen/schedule/schedule.h"
#include "core/compiler/execution_plan.h"
#include "core/compiler/fusion/fusion.h"
#include "core/compiler/gather_checks.h"
#include "quorem/symbolic/simplify.h"
#include "viz/record/loads.h"
#include "viz/record/work.h"

namespace quorem::viz {
namespace {

using codegen::Definition;
using fusion::Reason;
using fusion::Use;
using symbolic::Index;
using symbolic::RangeStep;

constexpr size_t kMostLoads = 64;
constexpr size_t kMostMovements = 100;
constexpr size_t kMostNodes = 1000;

/// Collects the loop transformations made during its lifetime. It ignores derivations, which are
/// mostly of single SIMD lanes' addresses.
class LoopSteps final : public symbolic::Listener {
 public:
  explicit LoopSteps(std::vector<RangeStep>& steps) : steps_(steps) {}

 private:
  void on_derivation(const symbolic::Derivation& /*derivation*/) override {}
  void on_range_step(const RangeStep& step) override { steps_.push_back(step); }

  std::vector<RangeStep>& steps_;
};

/// The loop transformations of fusion that led to the loops of `stage`. The others were trials.
std::vector<RangeStep> ancestry(const std::vector<RangeStep>& steps, const codegen::Stage& stage) {
  std::vector<Index> loops = stage.definitions.back().loops;
  std::vector<RangeStep> found;
  for (const RangeStep& step : std::views::reverse(steps)) {
    const auto is_used = [&](const auto& made) {
      return std::ranges::count(loops, made.first) > 0;
    };
    if (std::ranges::none_of(step.inverse, is_used)) continue;
    found.insert(found.begin(), step);
    for (const auto& [old, value] : step.substitution) loops.push_back(old);
  }
  return found;
}

/// Drops duplicates: a schedule normalises the same loops once for each kind of tile, under new
/// names each time.
std::vector<RangeStep> without_repeats(std::vector<RangeStep> steps) {
  std::vector<RangeStep> kept;
  std::vector<Index> discarded;
  for (RangeStep& step : steps) {
    const auto is_discarded = [&](const Index& loop) {
      return std::ranges::count(discarded, loop) > 0;
    };
    const auto is_same = [&](const RangeStep& earlier) {
      return earlier.name == step.name && earlier.before.loops == step.before.loops &&
             std::ranges::equal(earlier.before.accesses, step.before.accesses, {},
                                &symbolic::Access::address, &symbolic::Access::address);
    };
    if (std::ranges::any_of(step.before.loops, is_discarded) ||
        std::ranges::any_of(kept, is_same)) {
      for (const auto& [made, value] : step.inverse) discarded.push_back(made);
    } else {
      kept.push_back(std::move(step));
    }
  }
  return kept;
}

std::string explain(Reason reason) {
  switch (reason) {
    case Reason::Inlined:
      return "";
    case Reason::Input:
      return "It is an input of the plan.";
    case Reason::Output:
      return "It is a result of the plan.";
    case Reason::Requested:
      return "contiguous() asked for it.";
    case Reason::Assembled:
      return "It is written piece by piece.";
    case Reason::Ordered:
      return "Each of its cells depends on a whole line of its operand.";
    case Reason::Reduction:
      return "It ends a reduction, which its user cannot take in without repeating it.";
    case Reason::Recomputed:
      return "Computing it at each use would cost more than storing it.";
    case Reason::TooComplex:
      return "Inlining it would make the kernel or its indices too large.";
  }
  return "";
}

/// The parent of each use in a depth-first walk from a definition's root.
using Parents = std::unordered_map<const Use*, const Use*>;

class PlanDescriber {
 public:
  PlanDescriber(const Sighting& sighting, const planning::Section& section, Ledger& ledger)
      : sighting_(sighting),
        section_(section),
        ledger_(ledger),
        program_(section.program),
        target_(sighting.plan->device().target()),
        pipeline_(program_.sizes) {
    target_.is_in_loop = section.is_in_loop;
    planning::add_gather_checks(program_);
    // A new pool gives the loops the same names as the pipeline's does.
    codegen::ExpressionPool pool(program_.sizes);
    placement_ = fusion::place(
        program_, pool, target_,
        section.is_one_kernel ? fusion::Recomputing::Always : fusion::Recomputing::IfCheaper);
    for (size_t number = 0; number < placement_.uses.size(); ++number) {
      for (const Use* use : placement_.uses[number]) step_of_[use] = static_cast<int>(number);
      scalars_.push_back(scalar_text(number));
    }
    const LoopSteps listener(fusion_steps_);
    fusion::fuse(program_, target_, pipeline_);
  }

  record::Plan run() && {
    record::Plan plan{
        .device = sighting_.plan->device().name(), .runs = sighting_.runs, .place = section_.place};
    for (const Index& size : program_.sizes) {
      // A loop's counter is bounded by the sizes before it.
      const symbolic::Interval range = {symbolic::bounds(size).lower,
                                        symbolic::bounds(substitute(size.upper(), sizes_)).upper};
      const size_t number = sizes_.size();
      const int64_t value = number < sighting_.sizes.size()
                                ? static_cast<int64_t>(sighting_.sizes[number])
                                : range.upper;
      plan.sizes.push_back({size.name(), range.lower, range.upper, value});
      sizes_.emplace_back(size, value);
    }
    if (section_.is_one_kernel) {
      if (ledger_.has_room()) ledger_.charge(plan.stages.emplace_back(describe_one_kernel()));
      return plan;
    }
    std::set<int> computed;
    for (const codegen::Stage& stage : pipeline_.stages) {
      for (const Definition& definition : stage.definitions) computed.insert(definition.origin);
    }
    const auto add = [&](record::Stage stage) {
      ledger_.charge(stage);
      plan.stages.push_back(std::move(stage));
    };
    for (const codegen::Stage& stage : pipeline_.stages) {
      if (!ledger_.has_room()) return plan;
      add(describe_kernels(stage));
    }
    // The remaining definitions became aliases of their sources, and have no kernel.
    for (const fusion::PendingDefinition& pending :
         std::views::reverse(placement_.pending_definitions)) {
      if (computed.contains(pending.definition.origin)) continue;
      if (!ledger_.has_room()) return plan;
      add(describe_graph({.definitions = {pending.definition}}, {}, "shared"));
    }
    return plan;
  }

 private:
  bool is_whole() const { return sighting_.plan->sections().empty(); }

  record::LineNumber line_of(int step) {
    if (!is_whole()) return ledger_.number(program_.steps[step].provenance.line);
    return std::cmp_less(step, sighting_.lines.size()) ? ledger_.number(sighting_.lines[step])
                                                       : std::nullopt;
  }

  /// The text of a scalar, broadcast or not, to show among its user's operands. Empty for other
  /// steps.
  std::string scalar_text(size_t number) const {
    const graph::Step& step = program_.steps[number];
    if (placement_.reasons[number] != Reason::Inlined) return "";
    if (const auto* constant = std::get_if<graph::Constant>(&step.primitive)) {
      return to_string(constant->literal);
    }
    if (std::holds_alternative<graph::Parameter>(step.primitive)) return "scalar";
    const bool repeats = std::holds_alternative<graph::Move>(step.primitive);
    return repeats && step.operands.size() == 1 ? scalars_[step.operands[0]] : "";
  }

  void add_kernels(size_t count, record::Stage& described) {
    const std::span<const codegen::Kernel> kernels = sighting_.plan->kernels();
    for (; count > 0 && next_kernel_ < section_.kernels.size(); --count, ++next_kernel_) {
      const int number = section_.kernels[next_kernel_];
      record::Kernel& kernel = described.kernels.emplace_back();
      kernel.name = kernels[number].name;
      kernel.source = sighting_.plan->source(number);
      if (number < std::ssize(sighting_.seconds)) kernel.seconds = sighting_.seconds[number];
    }
  }

  /// The kernel's time is that of many steps, so no rates are given for it.
  record::Stage describe_one_kernel() {
    codegen::Stage stage;
    for (const fusion::PendingDefinition& pending :
         std::views::reverse(placement_.pending_definitions)) {
      stage.definitions.push_back(pending.definition);
    }
    record::Stage described = describe_graph(stage, {}, "buffer");
    add_kernels(1, described);
    return described;
  }

  record::Stage describe_kernels(const codegen::Stage& stage) {
    std::vector<RangeStep> loop_steps = ancestry(fusion_steps_, stage);
    size_t count = 0;
    {
      // Scheduled by itself, a stage shows which kernels and loop steps are its own.
      const LoopSteps listener(loop_steps);
      count = schedule_as_written(pipeline_, stage, target_).size();
    }
    record::Stage described =
        describe_graph(stage, without_repeats(std::move(loop_steps)), "buffer");
    add_kernels(count, described);
    const Work work = work_of(pipeline_, stage, sizes_);
    described.bytes = work.bytes;
    described.flops = work.flops;
    return described;
  }

  /// `storage` is that of the stage's result.
  record::Stage describe_graph(const codegen::Stage& stage,
                               const std::vector<RangeStep>& loop_steps, const char* storage) {
    record::Stage described;
    std::map<int, std::string> storages;
    for (const Definition& definition : stage.definitions) {
      if (definition.origin < 0) continue;
      const fusion::PendingDefinition& pending = placement_.pending_definitions[definition.origin];
      Parents parents;
      for (const Use* use : walk(pending.root, parents)) {
        storages.try_emplace(step_of_.at(use), use->expanded ? "inlined" : "loaded");
        if (use->expanded) continue;
        Route route = route_to(use, parents);
        if (&definition != &stage.definitions.back()) {
          route.shared_loops = renaming(pending.definition.loops, definition.loops);
        }
        if (has_room_for(route, described)) {
          described.loads.push_back(describe_load(program_, route, loop_steps, ledger_.proofs()));
        }
      }
      const bool is_result = section_.is_one_kernel || &definition == &stage.definitions.back();
      storages[pending.step] = is_result ? storage : "scratch";
    }
    std::erase_if(storages, [&](const auto& entry) { return !scalars_[entry.first].empty(); });
    if (storages.size() > kMostNodes) {
      ledger_.note_cut("A kernel's graph shows only its last " + std::to_string(kMostNodes) +
                       " nodes.");
    }
    auto shown = storages.begin();
    std::advance(shown, storages.size() - std::min(storages.size(), kMostNodes));
    for (; shown != storages.end(); ++shown) {
      described.nodes.push_back(describe_node(shown->first, storages));
    }
    for (const RangeStep& step : loop_steps) {
      described.loop_steps.push_back(describe_loop_step(step));
    }
    return described;
  }

  /// Each use under `root` once, in depth-first preorder.
  static std::vector<const Use*> walk(const Use* root, Parents& parents) {
    std::vector<const Use*> order;
    std::vector<std::pair<const Use*, const Use*>> pending = {{root, nullptr}};
    while (!pending.empty()) {
      const auto [use, parent] = pending.back();
      pending.pop_back();
      if (use == nullptr || !parents.try_emplace(use, parent).second) continue;
      order.push_back(use);
      for (const Use* operand : std::views::reverse(use->operands)) {
        pending.emplace_back(operand, use);
      }
    }
    return order;
  }

  Route route_to(const Use* load, const Parents& parents) {
    Route route;
    for (const Use* use = load; use != nullptr; use = parents.at(use)) {
      route.hops.push_back({step_of_.at(use), use, line_of(step_of_.at(use))});
    }
    std::ranges::reverse(route.hops);
    return route;
  }

  static symbolic::Substitution renaming(const std::vector<Index>& own,
                                         const std::vector<Index>& joined) {
    symbolic::Substitution pairs;
    for (size_t place = 0; own.size() == joined.size() && place < own.size(); ++place) {
      if (own[place] != joined[place]) pairs.emplace_back(own[place], joined[place]);
    }
    return pairs;
  }

  bool has_room_for(const Route& route, const record::Stage& stage) {
    if (stage.loads.size() == kMostLoads) {
      ledger_.note_cut("A kernel shows only its first " + std::to_string(kMostLoads) + " loads.");
      return false;
    }
    const auto moves = [&](const Hop& hop) {
      return std::holds_alternative<graph::Move>(program_.steps[hop.number].primitive);
    };
    if (std::cmp_greater(std::ranges::count_if(route.hops, moves), kMostMovements)) {
      ledger_.note_cut("A load through more than " + std::to_string(kMostMovements) +
                       " movements was left out.");
      return false;
    }
    return true;
  }

  record::GraphNode describe_node(int number, const std::map<int, std::string>& storages) {
    const graph::Step& step = program_.steps[number];
    record::GraphNode node{.name = name_of(number),
                           .operation = to_string(step.primitive),
                           .dtype = std::string(to_string(step.dtype)),
                           .shape = record::texts(step.shape),
                           .roles = is_whole() && std::cmp_less(number, sighting_.roles.size())
                                        ? sighting_.roles[number]
                                        : "",
                           .line = line_of(number),
                           .storage = storages.at(number),
                           .reason = explain(placement_.reasons[number])};
    if (!node.reason.empty() && std::cmp_greater_equal(number, section_.program.steps.size())) {
      node.reason = "Quorem added it, to check that indices are in range.";
    }
    if (node.storage == "loaded") return node;
    for (const int operand : step.operands) {
      // An operand with no node here is never read, or has become a condition on the indices.
      node.operands.push_back(!scalars_[operand].empty()   ? scalars_[operand]
                              : storages.contains(operand) ? name_of(operand)
                                                           : "_");
    }
    return node;
  }

  const Sighting& sighting_;
  const planning::Section& section_;
  Ledger& ledger_;
  graph::Program program_;
  codegen::Target target_;
  codegen::Pipeline pipeline_;
  fusion::Placement placement_;
  std::unordered_map<const Use*, int> step_of_;
  std::vector<std::string> scalars_;
  std::vector<RangeStep> fusion_steps_;
  symbolic::Substitution sizes_;
  size_t next_kernel_ = 0;
};

}  // namespace

std::vector<record::Plan> describe_plan(const Sighting& sighting, Ledger& ledger) {
  if (sighting.plan->is_in_parts()) {
    ledger.note_cut(
        "A plan with a very long chain of operations is not shown; trace a few turns of its loop.");
    return {};
  }
  std::span<const planning::Section> sections = sighting.plan->sections();
  planning::Section whole;
  if (sections.empty()) {
    whole = {sighting.plan->program(), "", std::vector<int>(sighting.plan->kernels().size())};
    std::iota(whole.kernels.begin(), whole.kernels.end(), 0);
    sections = {&whole, 1};
  }
  std::vector<record::Plan> plans;
  for (const planning::Section& section : sections) {
    record::Plan plan = PlanDescriber(sighting, section, ledger).run();
    if (!plan.stages.empty()) plans.push_back(std::move(plan));
  }
  return plans;
}

}  // namespace quorem::viz
