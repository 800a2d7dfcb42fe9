#include "viz/record/limits.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "codegen/ir/kernel/builder.h"
#include "core/compiler/execution_plan.h"
#include "core/ir/builder.h"
#include "quorem/errors.h"
#include "symbolic/process/locks.h"

namespace quorem::viz {
namespace {

using backends::BufferPointer;
using codegen::Operation;
using symbolic::Index;

constexpr int kProbeRuns = 5;
/// Of each of two arrays, which together exceed most caches.
constexpr int64_t kStreamedBytes = int64_t{64} << 20;

/// Infinite if the device cannot tell.
double best_seconds(backends::Device& device, std::span<const codegen::Kernel> kernels,
                    std::span<const BufferPointer> slots, int runs = kProbeRuns) {
  const auto executable = device.compile(kernels, device.target());
  double best = std::numeric_limits<double>::infinity();
  for (int run = 0; run < runs; ++run) {
    const std::vector<double> times = executable->run_timed(slots, {});
    const double seconds = std::reduce(times.begin(), times.end());
    if (seconds > 0) best = std::min(best, seconds);
  }
  return best;
}

/// Independent chains of multiply-adds that stay in registers.
double measure_flops(backends::Device& device) {
  constexpr int kChains = 12;
  const codegen::Target target = device.target();
  const int lanes = target.is_gpu() ? 1 : target.vector_bytes / 4;
  const int64_t invocations = target.is_gpu() ? target.gpu.invocations : 1;
  const int64_t tasks = target.is_gpu() ? 2048 : int64_t{16} * target.threads;
  const int64_t turns = target.is_gpu() ? 256 : 1 << 16;
  const Index task = Index::variable("task", 0, tasks - 1);
  const Index invocation = target.is_gpu() ? Index::variable("invocation", 0, invocations - 1) : 0;
  const int64_t count = tasks * invocations * lanes;

  codegen::Builder builder(target);
  const codegen::Location own{builder.declare({.dtype = DType::Float32, .size = count, .slot = 0}),
                              (task * invocations + invocation) * lanes};
  const auto number = [&](double value) {
    return builder.constant(codegen::Literal::from_double(DType::Float32, value), lanes);
  };
  const codegen::Value factor = builder.load(own, lanes);
  const codegen::Value one = number(1);
  codegen::Values chains;
  for (int k = 0; k < kChains; ++k) chains.push_back(number(k));
  chains = builder.loop(Index::variable("turn", 0, turns - 1), chains, [&](codegen::Values values) {
    for (codegen::Value& x : values)
      x = builder.apply(codegen::Opcode::MultiplyAdd, {x, factor, one});
    return values;
  });
  codegen::Value least = factor;
  for (const codegen::Value& x : chains) least = builder.apply(codegen::Opcode::Min, {least, x});
  builder.store(own, least);
  const codegen::Kernel kernel = builder.finish("peak_0", {}, task, invocation);

  const BufferPointer factors = device.allocate(count * sizeof(float));
  const std::vector<float> halves(count, 0.5F);
  factors->write(std::as_bytes(std::span(halves)));
  return static_cast<double>(int64_t{2} * kChains * turns * count) /
         best_seconds(device, {&kernel, 1}, {&factors, 1});
}

/// The faster of copying one array to another, and of reading both.
double measure_bandwidth(backends::Device& device) {
  const auto seconds_of = [&](bool copies, std::vector<BufferPointer> arrays, int runs) {
    graph::ProgramBuilder builder({});
    const graph::Step type{.dtype = DType::Int32, .shape = {kStreamedBytes / 4}};
    const int first = builder.input({0}, type);
    const int result =
        copies ? builder.elementwise(Operation::Not, {first})
               : builder.add(
                     {graph::Reduce{Operation::Add, {0}},
                      type.dtype,
                      {1},
                      {builder.elementwise(Operation::Add, {first, builder.input({1}, type)})}});
    const planning::ExecutionPlan plan =
        planning::make_execution_plan(std::move(builder).finish({result}), device.target());
    std::vector<BufferPointer> slots;
    slots.reserve(plan.slots.slots.size());
    for (const planning::Slot& slot : plan.slots.slots) {
      slots.push_back(slot.input >= 0            ? arrays[slot.input]
                      : slot.is_output && copies ? arrays[1]
                                                 : device.allocate(slot.bytes.offset()));
    }
    return best_seconds(device, plan.kernels, slots, runs);
  };
  const BufferPointer one = device.allocate(kStreamedBytes);
  const BufferPointer other = device.allocate(kStreamedBytes);
  // Pages that were never written may all be one page of zeros.
  seconds_of(true, {other, one}, 1);
  const double copying = seconds_of(true, {one, other}, kProbeRuns);
  return 2.0 * kStreamedBytes / std::min(copying, seconds_of(false, {one, other}, kProbeRuns));
}

}  // namespace

std::optional<record::Limits> limits_of(backends::Device& device) {
  auto& known = process::made_once([] { return new std::map<backends::Device*, record::Limits>; });
  if (const auto lock = process::lock(process::Lock::Recorders); known.contains(&device)) {
    return known.at(&device);
  }
  record::Limits limits{.device = device.name()};
  try {
    limits.bytes_per_second = measure_bandwidth(device);
    limits.flops_per_second = measure_flops(device);
  } catch (const MemoryError&) {
    return std::nullopt;
  } catch (const DeviceError&) {
    return std::nullopt;
  }
  if (limits.bytes_per_second == 0 || limits.flops_per_second == 0) return std::nullopt;
  const auto lock = process::lock(process::Lock::Recorders);
  return known[&device] = limits;
}

}  // namespace quorem::viz
