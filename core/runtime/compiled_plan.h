#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/device.h"
#include "core/ir/provenance.h"

namespace quorem::planning {

struct ExecutionPlan;

/// A program as kernels and buffers for one device. Making it compiles nothing; the first run does.
/// Several threads may run it at once.
class CompiledPlan : public std::enable_shared_from_this<CompiledPlan> {
 public:
  CompiledPlan(const graph::Program& program, backends::Device& device);
  CompiledPlan(const CompiledPlan&) = delete;
  CompiledPlan& operator=(const CompiledPlan&) = delete;
  ~CompiledPlan();

  /// Its origins are numbered.
  const graph::Program& program() const;
  backends::Device& device() const;
  const ExecutionPlan& execution() const;
  std::span<const codegen::Kernel> kernels() const;
  /// Whether the program has a long chain, and so was fused a part at a time.
  bool is_in_parts() const;
  /// The plan's cost in the cache: its count of steps, kernels and instructions, each of which
  /// holds a few hundred bytes.
  size_t weight() const;
  /// The device's code for one kernel.
  std::string source(int kernel) const;
  std::vector<uint32_t> words(int kernel) const;
  /// The bytes that a run allocates besides its outputs, at the largest sizes.
  int64_t temporary_bytes() const;

  /// Whether a run writes over donated inputs, and so cannot be interrupted once it is compiled.
  bool runs_in_place() const;
  /// Compiles the kernels now, which the first run would otherwise do.
  void compile() const;

  /// Returns a buffer for each output. One that is an input unchanged, or the same as another
  /// output, shares that buffer; the rest are new or donated. Throws IndexError for a gather out of
  /// range. If it throws, the inputs are as they were. `origins` are those of the caller's program,
  /// and `prepared` has the arrays of its preparations.
  std::vector<backends::BufferPointer> run(
      std::span<const backends::BufferPointer> inputs, std::span<const uint64_t> parameters,
      graph::Origins origins = {}, std::span<const backends::BufferPointer> prepared = {}) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace quorem::planning
