#include "core/transforms/forward/pass.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/ir/sizes.h"
#include "core/transforms/forward/control.h"

namespace quorem::forward {
namespace {

using gradients::Tape;
using NodeSet = absl::flat_hash_set<const graph::Node*>;

/// The nodes that `results` depend on, by way of the tape.
NodeSet live_nodes(const Tape& tape, std::span<const Tensor> results) {
  NodeSet live;
  for (const Tensor& result : results) live.insert(result.node().get());
  const auto is_live = [&](const Tensor& x) { return live.contains(x.node().get()); };
  for (auto entry = tape.entries.rbegin(); entry != tape.entries.rend(); ++entry) {
    if (std::ranges::none_of(entry->results, is_live)) continue;
    for (const Tensor& operand : entry->operands) live.insert(operand.node().get());
  }
  return live;
}

}  // namespace

Tangents push_forward(const Tape& tape, std::span<const Tensor> arguments, const Tangents& tangents,
                      std::span<const Tensor> results,
                      std::vector<transforms::Replacement>& loops) {
  absl::flat_hash_map<const graph::Node*, Tangent> known;
  const auto define = [&](std::span<const Tensor> values, const Tangents& given) {
    for (size_t k = 0; k < values.size(); ++k) {
      if (!given[k] || graph::is_empty(values[k].shape())) continue;
      known[values[k].node().get()] = {{given[k]->unnamed()}};
    }
  };
  const auto tangent_of = [&](const Tensor& x) {
    const auto found = known.find(x.node().get());
    return found != known.end() ? found->second : Tangent();
  };
  const auto totals_of = [&](std::span<const Tensor> values) {
    Tangents totals;
    for (const Tensor& x : values) totals.push_back(tangent_of(x).total());
    return totals;
  };

  define(arguments, tangents);
  const NodeSet live = live_nodes(tape, results);
  for (const Tape::Entry& entry : tape.entries) {
    std::vector<bool> wanted;
    wanted.reserve(entry.results.size());
    for (const Tensor& x : entry.results) {
      wanted.push_back(live.contains(x.node().get()) && !graph::is_empty(x.shape()));
    }
    std::vector<Tangent> operands;
    operands.reserve(entry.operands.size());
    for (const Tensor& x : entry.operands) operands.push_back(tangent_of(x));
    if (std::ranges::count(wanted, true) == 0 ||
        std::ranges::all_of(operands, [](const Tangent& x) { return x.terms.empty(); })) {
      continue;
    }
    const graph::OriginScope scope(entry.results[0].node()->origin(), graph::Pass::Tangent);
    if (const auto* primitive = std::get_if<graph::Primitive>(&entry.rule)) {
      known[entry.results[0].node().get()] = through_primitive(*primitive, entry, operands);
    } else if (const auto* pullback = std::get_if<gradients::Pullback>(&entry.rule)) {
      define(entry.results, transposed(*pullback, entry.results, totals_of(entry.operands)));
    } else {
      const auto& record = std::get<std::shared_ptr<const control::Record>>(entry.rule);
      define(entry.results,
             through_control(*record, entry, totals_of(entry.operands), wanted, loops));
    }
  }
  return totals_of(results);
}

}  // namespace quorem::forward
