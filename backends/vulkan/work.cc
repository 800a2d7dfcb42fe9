#include "backends/vulkan/work.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "codegen/ir/overloaded.h"
#include "codegen/ir/stage/analysis.h"

namespace quorem::backends::vulkan {
namespace {

/// Consumer GPUs have a float64 unit for every 16 to 64 float32 ones.
constexpr double kWorkOfFloat64 = 32;

double work_of(codegen::Type type, const codegen::Gpu& gpu) {
  if (type.matrix == codegen::MatrixUse::None) {
    return type.lanes * (type.dtype == DType::Float64 ? kWorkOfFloat64 : 1);
  }
  // A driver may multiply matrices with its ordinary instructions.
  const codegen::MatrixShape& shape =
      gpu.float16_matrices.rows > 0 ? gpu.float16_matrices : gpu.bfloat16_matrices;
  return static_cast<double>(shape.rows) * shape.columns * shape.depth / gpu.subgroup;
}

}  // namespace

WorkEstimate::WorkEstimate(const codegen::Kernel& kernel, const codegen::Gpu& gpu) {
  body_.trips = codegen::largest(kernel.invocation) + 1;
  add(kernel, gpu, *kernel.body, body_);
  most_ = at({});
}

void WorkEstimate::add(const codegen::Kernel& kernel, const codegen::Gpu& gpu,
                       const codegen::Block& block, Cost& cost) {
  using namespace codegen::instruction;  // NOLINT(google-build-using-namespace)
  const auto add_access = [&](const codegen::Location& location, codegen::Type type) {
    const bool is_shared =
        kernel.memories[location.memory].space == codegen::Memory::Space::Scratch;
    cost.work += is_shared ? type.lanes : kWorkOfByte * size_in_bytes(type);
  };
  for (const codegen::Instruction& each : block.instructions) {
    std::visit(Overloaded{
                   [&](const Apply&) { cost.work += work_of(each.results[0].type, gpu); },
                   [&](const Load& load) { add_access(load.location, each.results[0].type); },
                   [&](const Store& store) { add_access(store.location, each.operands[0].type); },
                   [&](const Branch& branch) {
                     add(kernel, gpu, branch.taken, cost);
                     add(kernel, gpu, branch.otherwise, cost);
                   },
                   [&](const Loop& loop) {
                     Cost inner{.trips = loop.variable.upper() - loop.variable.lower() + 1};
                     add(kernel, gpu, loop.body, inner);
                     if (inner.trips.is_constant() && inner.loops.empty()) {
                       cost.work += total(inner, {});
                     } else {
                       cost.loops.push_back(std::move(inner));
                     }
                   },
                   [&](const auto&) { cost.work += 1; },
               },
               each.action);
  }
}

double WorkEstimate::total(const Cost& cost, const symbolic::Substitution& sizes) {
  double work = std::max(cost.work, 1.0);
  for (const Cost& loop : cost.loops) work += total(loop, sizes);
  return work * static_cast<double>(codegen::largest(substitute(cost.trips, sizes)));
}

}  // namespace quorem::backends::vulkan
