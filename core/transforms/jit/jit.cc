#include "quorem/jit.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "core/runtime/realize.h"
#include "core/tensor/reads.h"
#include "core/transforms/jit/trace.h"

namespace quorem {
namespace {

/// Guards on the tensors that a C++ function captures. Its closure cannot be inspected, so the
/// trace embeds their values. It is valid until a Tensor that holds one is assigned to, or one is
/// freed.
class CapturedNodes {
 public:
  void add(const runtime::ReadLog& log) {
    for (const graph::Identity& node : log.nodes()) nodes_.push_back({node});
  }

  /// To be called once the trace's own tensors are gone. Returns false if the trace cannot be
  /// reused: it read shared memory, or left in a variable a tensor made since the read `start`.
  bool settle(uint64_t start) {
    std::erase_if(nodes_, [](const Captured& each) { return each.node.expired(); });
    bool is_reusable = true;
    for (Captured& each : nodes_) {
      const graph::NodePointer node = each.node.lock();
      is_reusable = is_reusable && node && !node->is_volatile() && node->made_after() < start;
      if (node != nullptr) each.replacements = node->replacements();
    }
    return is_reusable;
  }

  bool hold() const {
    is_stale_ = !std::ranges::all_of(nodes_, [](const Captured& each) {
      const graph::NodePointer node = each.node.lock();
      return node != nullptr && node->replacements() == each.replacements;
    });
    return !is_stale_;
  }

  bool is_stale() const { return is_stale_; }

 private:
  struct Captured {
    graph::Identity node;
    uint32_t replacements = 0;
  };

  std::vector<Captured> nodes_;
  mutable std::atomic<bool> is_stale_ = false;
};

const CapturedNodes& captured_by(const runtime::JitTrace& trace) {
  return *static_cast<const CapturedNodes*>(trace.payload());
}

}  // namespace

detail::Traces::Traces(ArgumentShapes shapes)
    : cache_(std::make_shared<runtime::TraceCache>(std::move(shapes))) {}

const ArgumentShapes& detail::Traces::shapes() const { return cache_->shapes(); }

std::vector<Tensor> detail::Traces::call(std::span<const Tensor> arguments,
                                         const Function& function) const {
  if (runtime::TraceCache::is_nested(arguments)) return function(arguments);
  const std::vector<uint64_t> dim_values = cache_->bind_dims(arguments);
  runtime::TraceCache::TracePointer trace = cache_->find(
      arguments, [](const runtime::JitTrace& known) { return captured_by(known).hold(); });
  if (trace == nullptr) {
    const auto captured = std::make_shared<CapturedNodes>();
    const uint64_t start = graph::begin_read();
    trace = cache_->trace(arguments, [&](std::span<const Tensor> placeholders) {
      runtime::Traced traced{.results = function(placeholders), .payload = captured};
      runtime::ReadLog::current()->add(reads::nodes_of(traced.results));
      runtime::ReadLog::current()->add(
          reads::nodes_of(effects::Collector::current()->collected.operands));
      captured->add(*runtime::ReadLog::current());
      return traced;
    });
    if (captured->settle(start)) {
      cache_->insert(trace,
                     [](const runtime::JitTrace& known) { return captured_by(known).is_stale(); });
    }
  }
  return trace->replay(arguments, dim_values);
}

}  // namespace quorem
