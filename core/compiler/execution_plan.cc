#include "core/compiler/execution_plan.h"

#include <span>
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

/// As `link_control_flow`, for a program that has none.
fusion::Arrays plan_straight(graph::Program& program, const codegen::Target& target,
                             backends::Device* device, codegen::Pipeline& pipeline,
                             ExecutionPlan& execution) {
  execution.checks = add_gather_checks(program);
  fusion::Arrays arrays;
  const auto parts = device != nullptr ? cut_if_long(program) : std::vector<Part>();
  if (parts.empty()) {
    arrays = fusion::fuse(program, target, pipeline);
    execution.kernels = schedule(pipeline, target, search_by_setting(pipeline, device));
  } else {
    Linked linked = link_parts(program, parts, target, pipeline);
    arrays = std::move(linked.arrays);
    execution.kernels = std::move(linked.kernels);
    execution.scalars = std::move(linked.scalars);
  }
  const auto count = static_cast<int>(execution.kernels.size());
  if (count > 0) execution.commands.push_back({command::Launch{0, count}});
  return arrays;
}

}  // namespace

ExecutionPlan make_execution_plan(const graph::Program& program, const codegen::Target& target,
                                  backends::Device* device) {
  const ProofsBySetting proofs;
  ExecutionPlan execution;
  graph::Program checked = program;
  codegen::Pipeline pipeline(program.sizes);
  fusion::Arrays arrays = graph::has_control_flow(program)
                              ? link_control_flow(checked, target, pipeline, execution)
                              : plan_straight(checked, target, device, pipeline, execution);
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

}  // namespace quorem::planning
