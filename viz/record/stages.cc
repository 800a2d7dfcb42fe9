#include "viz/record/stages.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>
#include <utility>
#include <variant>

#include "codegen/schedule/schedule.h"
#include "core/compiler/execution_plan.h"
#include "core/compiler/fusion/fusion.h"
#include "core/ir/provenance.h"
#include "quorem/symbolic/simplify.h"
#include "viz/record/loads.h"
#include "viz/record/names.h"
#include "viz/record/times.h"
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

/// For each stage, the definition of fusion's that it computes. One that a later pass added, as for
/// Winograd's transforms, counts as a part of the first to read it.
std::vector<int> served_origins(const codegen::Pipeline& pipeline) {
  std::vector<int> served(pipeline.stages.size());
  std::vector<int> readers(pipeline.arrays.size());
  for (size_t number = served.size(); number-- > 0;) {
    for (const Definition& definition : std::views::reverse(pipeline.stages[number].definitions)) {
      const int origin = definition.origin >= 0 ? definition.origin : readers[definition.array];
      if (&definition == &pipeline.stages[number].definitions.back()) served[number] = origin;
      for (const codegen::Expression load : loads_of(definition)) readers[load->number] = origin;
    }
  }
  return served;
}

/// The parent of each use in a depth-first walk from a definition's root.
using Parents = std::unordered_map<const Use*, const Use*>;

class PlanDescriber {
 public:
  PlanDescriber(const Sighting& sighting, const planning::Section& section, Ledger& ledger,
                std::vector<bool>& is_shown)
      : sighting_(sighting),
        section_(section),
        ledger_(ledger),
        is_shown_(is_shown),
        program_(section.program),
        target_(sighting.plan->device().target()),
        pipeline_(program_.sizes) {
    target_.is_in_loop = section.is_in_loop;
    for (const Sighting::Caller& caller : std::views::reverse(sighting.callers)) {
      if (std::ranges::count(caller.origins, nullptr) < std::ssize(caller.origins))
        origins_ = caller.origins;
    }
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
    arrays_ = fusion::fuse(program_, target_, pipeline_);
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
    const std::vector<int> served = served_origins(pipeline_);
    for (size_t number = 0; number < served.size(); ++number) {
      if (!ledger_.has_room()) return plan;
      add(describe_kernels(pipeline_.stages[number], served[number]));
    }
    // The remaining definitions are prepared once, or became aliases of their sources.
    std::set<int> prepared;
    for (const auto& preparation : arrays_.preparations) prepared.insert(preparation.result);
    for (const fusion::PendingDefinition& pending :
         std::views::reverse(placement_.pending_definitions)) {
      if (computed.contains(pending.definition.origin) ||
          prepared.contains(arrays_.of_step[pending.step])) {
        continue;
      }
      if (!ledger_.has_room()) return plan;
      add(describe_graph({.definitions = {pending.definition}}, {}, "shared", 0));
    }
    return plan;
  }

 private:
  /// For the graph that is shown: the first of those that share the plan to have any origins.
  const graph::Origin* origin_of(int step) const {
    return graph::origin_of(program_.steps[step].provenance, origins_);
  }

  record::LineNumber line_of(int step) {
    const graph::Origin* origin = origin_of(step);
    return ledger_.number(origin != nullptr ? origin->line : nullptr);
  }

  /// The step of the plan's own program that this one was made from, unless that is in a body.
  const graph::Step* source_of(const graph::Step& step) const {
    const std::vector<graph::Step>& steps = sighting_.plan->program().steps;
    const int number = step.provenance.number;
    return number >= 0 && number < std::ssize(steps) ? &steps[number] : nullptr;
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

  /// The kernel's time is that of many steps, so no rates are given for it.
  record::Stage describe_one_kernel() {
    codegen::Stage stage;
    for (const fusion::PendingDefinition& pending :
         std::views::reverse(placement_.pending_definitions)) {
      stage.definitions.push_back(pending.definition);
    }
    return describe_graph(stage, {}, "buffer", 1);
  }

  record::Stage describe_kernels(const codegen::Stage& stage, int served) {
    std::vector<RangeStep> loop_steps = ancestry(fusion_steps_, stage);
    size_t count = 0;
    {
      // Scheduled by itself, a stage shows which kernels and loop steps are its own.
      const LoopSteps listener(loop_steps);
      count = schedule_as_written(pipeline_, stage, target_).size();
    }
    codegen::Stage shown = stage;
    const bool is_added = std::exchange(shown.definitions.back().origin, served) != served;
    record::Stage described =
        describe_graph(shown, without_repeats(std::move(loop_steps)), "buffer", count);
    if (is_added) {
      described.loads.clear();
      described.nodes.back().reason =
          "This kernel does only a first part of that, for a later one.";
    }
    const Work work = work_of(pipeline_, stage, sizes_);
    described.bytes = work.bytes;
    described.flops = work.flops;
    return described;
  }

  /// `storage` is that of the stage's result. It takes the section's next `kernel_count` kernels.
  record::Stage describe_graph(const codegen::Stage& stage,
                               const std::vector<RangeStep>& loop_steps, const char* storage,
                               size_t kernel_count) {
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
    add_next_kernels(kernel_count, storages, described);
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
    rename_loops(described, program_.sizes);
    return described;
  }

  void add_next_kernels(size_t count, const std::map<int, std::string>& storages,
                        record::Stage& described) {
    count = std::min(count, section_.kernels.size() - next_kernel_);
    std::vector<int> computed;
    for (const auto& [step, storage] : storages) {
      if (storage != "loaded") computed.push_back(step);
    }
    if (count == 0 || computed.empty()) return;
    const auto kernels = std::span(section_.kernels).subspan(next_kernel_, count);
    next_kernel_ += count;
    add_kernels(sighting_, section_, kernels, computed, sizes_, ledger_, described);
    for (const int kernel : kernels) {
      is_shown_[kernel] = true;
      for (const auto& repeat : section_.repeats) {
        is_shown_[repeat.first_kernel + kernel - section_.kernels.front()] = true;
      }
    }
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
                           .line = line_of(number),
                           .storage = storages.at(number),
                           .reason = explain(placement_.reasons[number]),
                           .origin = ledger_.number(origin_of(number))};
    const graph::Step* source = source_of(step);
    if (source != nullptr && source->shape == step.shape &&
        std::cmp_less(step.provenance.number, sighting_.roles.size())) {
      node.roles = sighting_.roles[step.provenance.number];
    }
    if (source != nullptr && graph::checked_axis(source->primitive) &&
        std::holds_alternative<graph::Reduce>(step.primitive)) {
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
  std::vector<bool>& is_shown_;
  const graph::Program& program_;
  graph::Origins origins_;
  codegen::Target target_;
  codegen::Pipeline pipeline_;
  fusion::Placement placement_;
  fusion::Arrays arrays_;
  std::unordered_map<const Use*, int> step_of_;
  std::vector<std::string> scalars_;
  std::vector<RangeStep> fusion_steps_;
  symbolic::Substitution sizes_;
  size_t next_kernel_ = 0;
};

/// The kernels that belong to no section, with a stage for those that share a body.
record::Plan describe_copies(const Sighting& sighting, const std::vector<bool>& is_shown,
                             Ledger& ledger) {
  const std::span<const codegen::Kernel> kernels = sighting.plan->kernels();
  std::vector<std::vector<int>> groups;
  std::unordered_map<const codegen::Block*, size_t> numbers;
  for (int kernel = 0; kernel < std::ssize(kernels); ++kernel) {
    if (is_shown[kernel]) continue;
    const auto [found, is_new] = numbers.try_emplace(kernels[kernel].body.get(), groups.size());
    (is_new ? groups.emplace_back() : groups[found->second]).push_back(kernel);
  }
  record::Plan plan{.device = sighting.plan->device().name(),
                    .runs = sighting.runs,
                    .place = "copies between the pieces of a plan"};
  for (size_t k = 0; k < groups.size() && ledger.has_room(); ++k) {
    const codegen::Memory& memory = kernels[groups[k].front()].memories.front();
    const record::GraphNode node{.name = name_of(static_cast<int>(k)),
                                 .operation = "copy",
                                 .dtype = std::string(to_string(memory.dtype)),
                                 .shape = {to_string(memory.size)},
                                 .storage = "buffer",
                                 .reason = "A loop, a branch or a part needs an array of its own."};
    plan.stages.push_back({.kernels = {describe_kernel(sighting, groups[k])}, .nodes = {node}});
    ledger.charge(plan.stages.back());
  }
  return plan;
}

}  // namespace

std::vector<record::Plan> describe_plan(const Sighting& sighting, Ledger& ledger) {
  const planning::CompiledPlan& compiled = *sighting.plan;
  std::vector<record::Plan> plans;
  std::vector<bool> is_shown(compiled.kernels().size());
  for (planning::Section& section : planning::sections_of(compiled.program(), compiled.device())) {
    if (!ledger.has_room()) return plans;
    graph::recover_provenance(compiled.program(), section.program);
    record::Plan plan = PlanDescriber(sighting, section, ledger, is_shown).run();
    if (!plan.stages.empty()) plans.push_back(std::move(plan));
  }
  record::Plan copies = describe_copies(sighting, is_shown, ledger);
  if (!copies.stages.empty()) plans.push_back(std::move(copies));
  return plans;
}

}  // namespace quorem::viz
