#include "quorem/debug.h"

#include <optional>
#include <utility>

#include "core/ir/origin.h"
#include "core/runtime/observer.h"
#include "core/tensor/effects.h"
#include "core/tensor/operands.h"
#include "core/transforms/debugging/nan_check.h"

namespace quorem {

struct DebugNans::State {
  State(planning::RunCheck check, bool is_exempt)
      : scope(check), was_exempt(std::exchange(graph::origin_context().is_exempt, is_exempt)) {}

  graph::OriginRequest request;
  planning::RunCheckScope scope;
  bool was_exempt;
};

DebugNans::DebugNans(bool enabled, bool infinities) {
  const planning::RunCheck check =
      infinities ? &debugging::refuse_non_finite : &debugging::refuse_nans;
  state_ = std::make_unique<State>(enabled ? check : nullptr, !enabled);
}

DebugNans::~DebugNans() { graph::origin_context().is_exempt = state_->was_exempt; }

NamedScope::NamedScope(std::string_view name) : outer_(graph::origin_context().scope) {
  graph::origin_context().scope = graph::join_scopes(outer_, name);
}

NamedScope::~NamedScope() { graph::origin_context().scope = outer_; }

void debug_callback(std::function<void(std::span<const Tensor>)> callback,
                    std::vector<Tensor> tensors) {
  for (Tensor& x : tensors) x = Tensor(reads::as_operand(x.node()));
  effects::emit(effects::of_call(std::move(callback), std::move(tensors)));
}

}  // namespace quorem
