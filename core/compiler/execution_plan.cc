#include "core/compiler/execution_plan.h"

#include <numeric>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "codegen/passes/verify/accesses.h"
#include "codegen/passes/verify/overflow.h"
#include "codegen/schedule/schedule.h"
#include "core/compiler/control/linker.h"
#include "core/compiler/fusion/fusion.h"
#include "core/compiler/parts/concats.h"
#include "core/compiler/parts/cuts.h"
#include "core/compiler/parts/link.h"
#include "core/compiler/proofs.h"
#include "core/compiler/search.h"
#include "core/ir/complex.h"

namespace quorem::planning {
namespace {

void check_kernels(std::span<const codegen::Kernel> kernels) {
  symbolic::Verifier* verifier = symbolic::Verifier::current();
  std::unordered_set<const codegen::Block*> bodies;
  for (const codegen::Kernel& kernel : kernels) {
    if (!bodies.insert(kernel.body.get()).second) continue;
    refuse_overflow(kernel);
    if (verifier != nullptr) verify_accesses(kernel, *verifier);
  }
}

/// Cuts a long program into parts. It may replace `program` by an equivalent one, whose steps the
/// parts then refer to.
std::vector<Part> cut_if_long(graph::Program& program) {
  std::optional<graph::Program> chained = with_concats_as_chains(program);
  std::vector<Part> parts = cut_into_parts(chained ? *chained : program);
  if (chained && !parts.empty()) program = *std::move(chained);
  return parts;
}

/// A section for each distinct part. `ends` has the position after each part's last kernel.
std::vector<Section> sections_of_parts(const graph::Program& program, std::span<const Part> parts,
                                       std::span<const int> ends) {
  std::vector<Section> sections;
  std::unordered_map<const graph::Program*, size_t> numbers;
  for (size_t k = 0; k < parts.size(); ++k) {
    const Part& part = parts[k];
    Section::Repeat use{.first_kernel = k > 0 ? ends[k - 1] : 0};
    for (const int step : part.steps) use.provenances.push_back(program.steps[step].provenance);
    const auto [found, is_new] = numbers.try_emplace(part.program.get(), sections.size());
    if (!is_new) {
      sections[found->second].repeats.push_back(std::move(use));
      continue;
    }
    sections.push_back(
        {*part.program, "a part of a long program", std::vector<int>(ends[k] - use.first_kernel)});
    std::iota(sections.back().kernels.begin(), sections.back().kernels.end(), use.first_kernel);
    for (size_t step = 0; step < use.provenances.size(); ++step) {
      sections.back().program.steps[step].provenance = use.provenances[step];
    }
  }
  return sections;
}

/// As `link_control_flow`, for a program that has none. It has sections only if it `explains`.
fusion::Arrays plan_straight(graph::Program& program, const codegen::Target& target,
                             backends::Device* device, codegen::Pipeline& pipeline,
                             ExecutionPlan& execution, bool explains) {
  execution.checks = add_gather_checks(program);
  if (target.is_gpu()) move_checks_first(program, execution.checks.size());
  fusion::Arrays arrays;
  const auto parts = device != nullptr ? cut_if_long(program) : std::vector<Part>();
  if (parts.empty()) {
    arrays = fusion::fuse(program, target, pipeline);
    execution.kernels = schedule(pipeline, target, search_by_setting(pipeline, device));
    if (explains) {
      execution.sections.push_back({program, "", std::vector<int>(execution.kernels.size())});
      std::iota(execution.sections[0].kernels.begin(), execution.sections[0].kernels.end(), 0);
    }
  } else {
    Linked linked = link_parts(program, parts, target, pipeline);
    if (explains) execution.sections = sections_of_parts(program, parts, linked.ends);
    arrays = std::move(linked.arrays);
    execution.kernels = std::move(linked.kernels);
    execution.scalars = std::move(linked.scalars);
  }
  const auto count = static_cast<int>(execution.kernels.size());
  if (count > 0) execution.commands.push_back({command::Launch{0, count}});
  return arrays;
}

ExecutionPlan plan_program(const graph::Program& program, const codegen::Target& target,
                           backends::Device* device, bool explains) {
  const ProofsBySetting proofs;
  ExecutionPlan execution;
  graph::Program checked = graph::lowered(program);
  codegen::Pipeline pipeline(program.sizes);
  fusion::Arrays arrays =
      graph::has_control_flow(program)
          ? link_control_flow(checked, target, pipeline, execution)
          : plan_straight(checked, target, device, pipeline, execution, explains);
  check_kernels(execution.kernels);
  execution.slots = assign_slots(checked, pipeline, arrays, execution.kernels, execution.commands);
  execution.preparations = std::move(arrays.preparations);
  std::vector<int>& outputs = execution.slots.of_output;
  for (size_t k = 0; k < execution.checks.size(); ++k) {
    execution.checks[k].slot = outputs[program.outputs.size() + k];
  }
  outputs.resize(program.outputs.size());
  return execution;
}

}  // namespace

ExecutionPlan make_execution_plan(const graph::Program& program, const codegen::Target& target,
                                  backends::Device* device) {
  return plan_program(program, target, device, /*explains=*/false);
}

std::vector<Section> sections_of(const graph::Program& program, backends::Device& device) {
  return plan_program(program, device.target(), &device, /*explains=*/true).sections;
}

}  // namespace quorem::planning
