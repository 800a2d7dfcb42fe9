#include "codegen/emit/native/peephole.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>
#include <vector>

namespace quorem::codegen::native {
namespace {

bool is_only_a_value(const Node& node) {
  return node.kind == Node::Kind::Pure || node.kind == Node::Kind::Guarded;
}

/// How often live nodes use each value. The kernel has no dead loop, branch or phi node.
std::vector<int> count_uses(const Function& function) {
  std::vector<int> uses(function.nodes.size());
  for (auto id = function.list.rbegin(); id != function.list.rend(); ++id) {
    const Node& node = function.nodes[*id];
    if (uses[*id] == 0 && is_only_a_value(node)) continue;
    function.for_each_use(node, [&](Id value, bool) { ++uses[value]; });
  }
  return uses;
}

bool is_load(const Node& node) {
  const auto is_value = [](Id input) { return input >= 0; };
  return node.kind == Node::Kind::Guarded && std::ranges::none_of(node.inputs, is_value);
}

/// Makes one of `node`'s inputs its memory operand, if that is a load that only it uses.
void fold_load(const Function& function, std::span<const int> uses, std::vector<bool>& is_waiting,
               Node& node) {
  for (int k = static_cast<int>(node.inputs.size()) - 1; k >= 0; --k) {
    if ((node.foldable >> k & 1) == 0) continue;
    Id& input = node.inputs.at(k);
    const Node& load = function.nodes[input];
    if (!is_waiting[input] || !load.is_plain_load || uses[input] != 1 || load.reads < node.reads) {
      continue;
    }
    node.address = load.address;
    node.foldable = 0;
    node.tied &= ~(1U << k);
    is_waiting[std::exchange(input, kFolded)] = false;
  }
}

}  // namespace

void remove_dead_code_and_sink_loads(Function& function) {
  const std::vector<int> uses = count_uses(function);
  std::vector<Id> list;
  list.reserve(function.list.size());
  // A load waits for its first user, but for no marker and no store to its memory.
  std::vector<bool> is_waiting(function.nodes.size());
  std::map<int, std::vector<Id>> waiting_by_memory;
  const auto place = [&](Id id) {
    if (is_waiting[id]) list.push_back(id);
    is_waiting[id] = false;
  };
  for (const Id id : function.list) {
    Node& node = function.nodes[id];
    if (uses[id] == 0 && is_only_a_value(node)) continue;
    fold_load(function, uses, is_waiting, node);
    function.for_each_use(node, [&](Id value, bool) { place(value); });
    if (node.kind >= Node::Kind::Loop) {
      for (const auto& [memory, loads] : waiting_by_memory) std::ranges::for_each(loads, place);
      waiting_by_memory.clear();
    } else if (node.kind == Node::Kind::Effect && node.memory >= 0) {
      std::ranges::for_each(std::exchange(waiting_by_memory[node.memory], {}), place);
    }
    is_waiting[id] = is_load(node);
    (is_waiting[id] ? waiting_by_memory[node.memory] : list).push_back(id);
  }
  function.list = std::move(list);
}

}  // namespace quorem::codegen::native
