#include "codegen/emit/native/peephole.h"

#include <algorithm>
#include <unordered_map>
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

}  // namespace

void remove_dead_code_and_fold_loads(Function& function) {
  std::vector<int> uses = count_uses(function);
  // A load moves down to its user, past no marker and no store to its memory.
  std::vector<int> block_of(function.nodes.size(), -1);
  std::unordered_map<int, int32_t> stored_version;
  int block = 0;
  for (const Id id : function.list) {
    Node& node = function.nodes[id];
    if (node.kind >= Node::Kind::Loop) ++block;
    block_of[id] = block;
    if (node.kind == Node::Kind::Effect) stored_version[node.memory] = node.version;
    if (uses[id] == 0 || node.address.base != kNone) continue;
    for (int k = static_cast<int>(node.inputs.size()) - 1; k >= 0; --k) {
      if ((node.foldable >> k & 1) == 0) continue;
      Id& input = node.inputs.at(k);
      const Node& load = function.nodes[input];
      if (!load.is_plain_load || uses[input] != 1 || block_of[input] != block ||
          load.reads < node.reads || stored_version[load.memory] > load.version) {
        continue;
      }
      node.address = load.address;
      node.foldable = 0;
      node.tied &= ~(1U << k);
      uses[input] = 0;
      input = kFolded;
    }
  }
  std::erase_if(function.list,
                [&](Id id) { return uses[id] == 0 && is_only_a_value(function.nodes[id]); });
}

}  // namespace quorem::codegen::native
