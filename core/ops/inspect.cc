#include "quorem/inspect.h"

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <utility>

#include "core/compiler/proofs.h"
#include "core/ir/message.h"
#include "core/runtime/observer.h"
#include "core/runtime/plan_cache.h"
#include "core/runtime/realize.h"
#include "core/tensor/checks.h"
#include "core/tensor/reads.h"
#include "core/tensor/view_chain.h"

namespace quorem {
namespace {

Plan plan_for(std::span<const Tensor> tensors, backends::Device& device) {
  graph::FlatGraph flat = runtime::snapshot(reads::nodes_of(tensors));
  const runtime::PlanPointer compiled = runtime::PlanCache::shared().find(flat.program, device);
  report_plan(*compiled, flat.origins, flat.roles);
  Plan result{.temporary_bytes = compiled->temporary_bytes()};
  for (const codegen::Kernel& kernel : compiled->kernels()) {
    const int number = static_cast<int>(result.kernels.size());
    result.kernels.push_back({kernel.name, compiled->source(number), compiled->words(number)});
  }
  result.graph = std::make_shared<const graph::FlatGraph>(std::move(flat));
  return result;
}

}  // namespace

symbolic::IndexMap index_map(const Tensor& view, const std::optional<Tensor>& source) {
  const runtime::ViewChain chain("index_map", view, source);
  const planning::ProofsBySetting proofs;
  return {chain.source.shape(), chain.movements()};
}

Plan plan(std::span<const Tensor> tensors) {
  return tensors.empty() ? Plan() : plan_for(tensors, ops::common_device("plan", tensors));
}

Plan plan(std::span<const Tensor> tensors, std::string_view device) {
  backends::Device& found = backends::find_planning_device(device);
  return tensors.empty() ? Plan() : plan_for(tensors, found);
}

}  // namespace quorem
