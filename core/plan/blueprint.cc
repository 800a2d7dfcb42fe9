#include "core/plan/blueprint.h"

#include <span>
#include <unordered_set>
#include <utility>

#include "codegen/schedule/schedule.h"
#include "codegen/verify/accesses.h"
#include "codegen/verify/overflow.h"
#include "core/fusion/fusion.h"
#include "core/plan/parts/concats.h"
#include "core/plan/parts/cuts.h"
#include "core/plan/parts/link.h"
#include "core/plan/proofs.h"
#include "core/plan/search.h"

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

/// If there are parts, `program` may have become an equal one, which they refer to.
std::vector<Part> cut_if_long(graph::Program& program) {
  std::optional<graph::Program> chained = with_concats_as_chains(program);
  std::vector<Part> parts = cut_into_parts(chained ? *chained : program);
  if (chained && !parts.empty()) program = *std::move(chained);
  return parts;
}

}  // namespace

Blueprint make_blueprint(const graph::Program& program, const codegen::Target& target,
                         backends::Device* device) {
  const ProofsBySetting proofs;
  Blueprint blueprint;
  graph::Program checked = program;
  blueprint.checks = add_gather_checks(checked);
  codegen::Pipeline pipeline(program.sizes);
  fusion::Arrays arrays;
  const auto parts = device != nullptr ? cut_if_long(checked) : std::vector<Part>();
  if (parts.empty()) {
    arrays = fusion::fuse(checked, target, pipeline);
    blueprint.kernels = schedule(pipeline, target, search_by_setting(checked, pipeline, device));
  } else {
    Linked linked = link_parts(checked, parts, target, pipeline);
    arrays = std::move(linked.arrays);
    blueprint.kernels = std::move(linked.kernels);
    blueprint.words = std::move(linked.words);
  }
  check_kernels(blueprint.kernels);
  blueprint.slots = assign_slots(checked, pipeline, arrays, blueprint.kernels);
  return blueprint;
}

}  // namespace quorem::planning
