#include "quorem/inspect.h"

#include <algorithm>
#include <stdexcept>

#include "core/message.h"
#include "core/plan/observer.h"
#include "core/plan/proofs.h"
#include "core/runtime/plan_cache.h"
#include "core/runtime/realize.h"

namespace quorem {
namespace {

Plan plan_for(std::span<const Tensor> tensors, backends::Device& device) {
  const graph::FlatGraph flat = runtime::snapshot(runtime::nodes_of(tensors));
  const runtime::PlanPointer compiled = runtime::PlanCache::shared().find(flat.program, device);
  report_plan(*compiled, flat.lines);
  Plan result{.temporary_bytes = compiled->temporary_bytes()};
  for (const codegen::Kernel& kernel : compiled->kernels()) {
    const int number = static_cast<int>(result.kernels.size());
    result.kernels.push_back({kernel.name, compiled->source(number), compiled->words(number)});
  }
  return result;
}

}  // namespace

symbolic::IndexMap index_map(const Tensor& view, const std::optional<Tensor>& source) {
  const graph::Node* const wanted = source ? source->node().get() : nullptr;
  std::vector<symbolic::Movement> movements;
  Shape source_shape;
  {
    const auto lock = graph::lock_graphs();
    const graph::Node* node = view.node().get();
    while (node != wanted && !node->is_realized()) {
      const auto* move = std::get_if<graph::Move>(&node->primitive());
      if (move == nullptr) break;
      movements.push_back(move->movement);
      node = node->operands().front().get();
    }
    if (source && node != wanted) {
      throw std::invalid_argument(
          message("index_map: the tensor of shape ", view.shape(), " is not a view of the source, ",
                  source->shape(), "; only movements may lie between them, none yet realised"));
    }
    source_shape = node->shape();
  }
  std::ranges::reverse(movements);
  const planning::ProofsBySetting proofs;
  return {std::move(source_shape), std::move(movements)};
}

Plan plan(std::span<const Tensor> tensors) {
  return tensors.empty() ? Plan() : plan_for(tensors, runtime::common_device("plan", tensors));
}

Plan plan(std::span<const Tensor> tensors, std::string_view device) {
  backends::Device& found = backends::find_planning_device(device);
  return tensors.empty() ? Plan() : plan_for(tensors, found);
}

}  // namespace quorem
