// The time to emit machine code, for kernels of growing length.

#include <benchmark/benchmark.h>

#include <cstdint>

#include "codegen/emit/x86/x86_emitter.h"
#include "codegen/ir/kernel/builder.h"

namespace quorem::codegen {
namespace {

/// Loops of a few instructions each, in a row. Every loop's result stays live to the end, so the
/// pressure on registers grows with the length too.
Kernel kernel_of(int64_t loops, const Target& target) {
  constexpr int kLanes = 8;
  Builder builder(target);
  const int memory =
      builder.declare({.dtype = DType::Float32, .size = int64_t{1} << 30, .slot = 0});
  const Index step = Index::variable("j", 0, 9);
  Values totals{builder.load({memory, 0}, kLanes)};
  for (int64_t k = 0; k < loops; ++k) {
    const auto body = [&](Values sums) {
      for (int64_t term = 0; term < 4; ++term) {
        const Value loaded = builder.load({memory, (kLanes * step) + (100 * k) + term}, kLanes);
        sums[0] = builder.apply(Opcode::MultiplyAdd, {loaded, totals[k / 2], sums[0]});
      }
      return sums;
    };
    totals.push_back(builder.loop(step, {totals.back()}, body)[0]);
  }
  for (int64_t k = 0; k <= loops; ++k) builder.store({memory, kLanes * k}, totals[k]);
  return builder.finish("chain", {}, Index::variable("t", 0, 0));
}

void emit(benchmark::State& state) {
  constexpr int64_t kInstructionsPerLoop = 10;
  const Target target = Target::of(InstructionSet::Avx2);
  const Kernel kernel = kernel_of(state.range(0) / kInstructionsPerLoop, target);
  for ([[maybe_unused]] const auto iteration : state) {
    benchmark::DoNotOptimize(emit_x86(kernel, target));
  }
  state.SetComplexityN(state.range(0));
}
BENCHMARK(emit)
    ->RangeMultiplier(10)
    ->Range(100, 100'000)
    ->Unit(benchmark::kMicrosecond)
    ->Complexity();

}  // namespace
}  // namespace quorem::codegen
