// `checkpoint`. The function runs once, on barriers, and the tapes record that graph. Its results
// then take their values from a copy of the graph without the barriers, so that the recorded one is
// computed only for the backward pass.

#include <vector>

#include "core/runtime/graph/recomputation.h"
#include "core/tensor/primitives.h"
#include "core/tensor/tape.h"
#include "core/transforms/substitution.h"
#include "quorem/transforms.h"

namespace quorem {
namespace {

Tensor behind_barrier(const Tensor& x) {
  const Tensor same = primitives::make(graph::barrier(), x.dtype(), x.shape(), {x.unnamed()});
  return Tensor(same.node(), x.roles());
}

}  // namespace

std::vector<Tensor> detail::checkpoint(const TensorFunction& function,
                                       const std::vector<Tensor>& arguments) {
  if (!gradients::is_differentiating(arguments)) return function(arguments);
  const graph::BodyScope scope;
  std::vector<Tensor> given;
  std::vector<transforms::Replacement> replacements;
  for (const Tensor& argument : arguments) {
    // A block format is kept only by the tensor itself, and a volatile one is copied by an op.
    const bool is_plain = !argument.format() && !argument.node()->is_volatile();
    given.push_back(is_plain ? behind_barrier(argument) : argument);
    if (is_plain) replacements.push_back({given.back(), argument});
  }
  const std::vector<Tensor> recorded = function(given);
  std::vector<Tensor> results = transforms::substitute(recorded, replacements);
  for (size_t k = 0; k < results.size(); ++k) {
    if (results[k].node() == recorded[k].node()) continue;
    results[k] = gradients::alias(results[k]);
    gradients::record(results[k], recorded[k], [](const std::vector<Tensor>& g) { return g; });
  }
  return results;
}

}  // namespace quorem
