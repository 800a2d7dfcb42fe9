#include "codegen/schedule/common/matrix_stages.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <vector>

#include "codegen/passes/loops.h"

namespace quorem::codegen {

bool reduces_matrices(const Stage& stage) {
  const Expression last = stage.definitions.back().value;
  const std::vector<Index> sides = own_loops(stage, stage.definitions.front());
  return last->kind == ExpressionNode::Kind::Reduce && sides.size() == 2 &&
         std::ranges::count(sides, last->indices[0]) != 0;
}

bool reduces_side(const Definition& result, const Index& side) {
  return std::ranges::count(result.loops, side) == 0;
}

Stage results_along(const Stage& stage, const Index& side) {
  Stage part{.shared = stage.shared};
  std::set<int> needed;
  for (const Definition& definition : stage.definitions | std::views::reverse) {
    if (!reduces_side(definition, side) && !needed.contains(definition.array)) continue;
    part.definitions.insert(part.definitions.begin(), definition);
    for (const Expression load : loads_of(definition)) needed.insert(load->number);
  }
  return part;
}

}  // namespace quorem::codegen
