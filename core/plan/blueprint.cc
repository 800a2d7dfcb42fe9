#include "core/plan/blueprint.h"

#include "codegen/schedule/schedule.h"
#include "codegen/verify/accesses.h"
#include "core/fusion/fusion.h"
#include "core/plan/proofs.h"

namespace quorem::planning {

Blueprint make_blueprint(const graph::Program& program, const codegen::Target& target) {
  const ProofsBySetting proofs;
  Blueprint blueprint;
  graph::Program checked = program;
  blueprint.checks = add_gather_checks(checked);
  codegen::Pipeline pipeline(program.sizes);
  const fusion::Arrays arrays = fusion::fuse(checked, target, pipeline);
  blueprint.kernels = schedule(pipeline, target);
  if (symbolic::Verifier* verifier = symbolic::Verifier::current()) {
    for (const codegen::Kernel& kernel : blueprint.kernels) verify_accesses(kernel, *verifier);
  }
  blueprint.slots = assign_slots(checked, pipeline, arrays, blueprint.kernels);
  return blueprint;
}

}  // namespace quorem::planning
