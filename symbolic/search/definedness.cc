#include "symbolic/search/definedness.h"

#include <vector>

#include "symbolic/expression/node.h"
#include "symbolic/text/tree.h"

namespace quorem::symbolic {

Predicate where_defined(const Formula& formula) {
  const Tree& tree = Tree::of(formula);
  const Tree::Id root = Tree::root_of(formula);
  const std::vector<int> uses = tree.uses(root);
  const std::vector<Expression> values = tree.values(root);
  std::vector<Predicate> defined(uses.size());
  for (Tree::Id id = 0; id <= root; ++id) {
    if (uses[id] == 0) continue;
    const Tree::Node& node = tree[id];
    const auto [first, second, third] = node.slots;
    const auto test = [&](Tree::Id operand) { return std::get<Predicate>(values[operand]); };
    Predicate& own = defined[id];
    if (node.op == Operator::Select) {
      own = defined[second] & ((!test(second)) | defined[first]) & (test(second) | defined[third]);
    } else if (node.op == Operator::And || node.op == Operator::Or) {
      const Predicate skips = node.op == Operator::Or ? test(first) : !test(first);
      own = defined[first] & (skips | defined[second]);
    } else {
      for (const Tree::Id operand : node.operands()) own = own & defined[operand];
    }
    if (node.op != Operator::FloorDivide && node.op != Operator::Remainder) continue;
    const auto& divisor = std::get<Index>(values[second]);
    const Interval range = plain_range(divisor);
    if (range.lower <= 0 && range.upper >= 0) own = own & not_equal(divisor, 0);
  }
  return defined[root];
}

}  // namespace quorem::symbolic
