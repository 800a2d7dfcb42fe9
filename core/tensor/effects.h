#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/ir/program.h"
#include "core/ir/sizes.h"
#include "quorem/tensor.h"

/// Side effects, such as `debug_print`, of code that is traced.
///
/// They are kept beside the graph, so no transform or pass sees them, and they change no kernel.
/// Whatever traces a function collects its effects, and emits them again in terms of its own
/// operands. A loop's effect holds a copy of the loop, which the host takes step by step.
namespace quorem::effects {

struct Effect;
using List = std::vector<std::shared_ptr<const Effect>>;

/// Effects in the order of the program. Each takes the next few operands.
struct Effects {
  List list;
  std::vector<Tensor> operands;
};

/// Is given realised tensors, whose shapes have no Dim.
using Callback = std::function<void(std::span<const Tensor>)>;

Effects of_call(Callback callback, std::vector<Tensor> operands);
/// Each body of `control` returns its carries, and then the operands of its list among `inner`.
Effects of_control(graph::Control control, std::vector<List> inner, std::vector<Tensor> operands,
                   const Device& device);
/// Runs `inner` for each of `count` rows of those operands that are mapped.
Effects of_map(Effects inner, std::vector<bool> is_mapped, const Size& count);

/// Gives the effects to this thread's innermost Collector, or runs them now if there is none.
void emit(Effects effects);

/// `sizes` gives values to the Dims.
void run(const List& list, std::span<const Tensor> operands, const graph::Bindings& sizes);

/// Takes what this thread emits while it lives. Effects that nobody emits again are dropped.
class Collector {
 public:
  Collector();
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  ~Collector();

  /// The innermost, or null.
  static Collector* current();

  Effects collected;

 private:
  Collector* outer_;
};

/// Calls `function`, and returns its result. What it emits goes to `effects`.
auto collect(Effects& effects, const auto& function) {
  Collector collector;
  auto result = function();
  effects = std::move(collector.collected);
  return result;
}

/// For a program whose last outputs are the operands of `list`: removes their values from
/// `outputs`, and emits the effects on them.
void emit_from(const List& list, std::vector<Tensor>& outputs);

}  // namespace quorem::effects
