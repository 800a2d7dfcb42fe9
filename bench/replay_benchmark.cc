// The fixed cost of calling a jitted function from C++, on tensors too small to take any time.

#include <benchmark/benchmark.h>

#include "quorem/quorem.h"

namespace quorem {
namespace {

void replay(benchmark::State& state) {
  const auto function =
      jit([](const Tensor& a, const Tensor& b, const Tensor& c) { return a * b + c; });
  const Tensor x = arange(16.0).realize();
  function(x, x, x);
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(function(x, x, x));
}
BENCHMARK(replay);

}  // namespace
}  // namespace quorem
