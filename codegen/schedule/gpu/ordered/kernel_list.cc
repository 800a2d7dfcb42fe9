#include "codegen/passes/loops.h"
#include "codegen/schedule/gpu/map.h"
#include "codegen/schedule/gpu/ordered/ordered.h"

namespace quorem::codegen::gpu {

void KernelList::add(const std::string& kind, const std::vector<Index>& loops,
                     const ContextWriter& body) {
  const std::string name = kind + "_" + std::to_string(kernels_.size());
  kernels_.push_back(write_elements(pipeline_, loops, 1, target_, name, body));
}

void KernelList::add_map(const Definition& definition) {
  kernels_.push_back(write_map(pipeline_, normalise_loops(pipeline_, definition, {}), target_,
                               "_" + std::to_string(kernels_.size())));
}

Definition KernelList::define(const std::vector<Index>& loops, Expression value) const {
  const int array = pipeline_.add_array(value->dtype, shape_of(loops));
  return {array, loops, {address_of(pipeline_.arrays[array], loops)}, value};
}

}  // namespace quorem::codegen::gpu
