#include "codegen/ir/stage/selectors.h"

#include <algorithm>

#include "codegen/ir/stage/analysis.h"

namespace quorem::codegen {
namespace {

constexpr size_t kMostFormulas = 32;

/// A balanced tree over the iterations of the first loop from `first` up to `last`.
Expression select_among(ExpressionPool& pool, std::span<const Index> loops,
                        std::span<const Expression> formulas, int64_t first, int64_t last) {
  if (last - first == 1) {
    const size_t each = formulas.size() / extent(loops[0]).offset();
    return select_by(pool, loops.subspan(1), formulas.subspan(first * each, each));
  }
  const int64_t middle = (first + last) / 2;
  return pool.where(simplify(less(loops[0], middle)),
                    select_among(pool, loops, formulas, first, middle),
                    select_among(pool, loops, formulas, middle, last));
}

/// The short loop that alone decides a Where, if there is one.
const Index* deciding_loop(Expression node) {
  if (!node->applies(Operation::Where)) return nullptr;
  const Expression test = node->operands[0];
  if (test->kind != ExpressionNode::Kind::Condition || test->free.size() != 1) return nullptr;
  const Index& loop = test->free[0];
  const bool is_short = loop.lower() == 0 && loop.upper().is_constant() &&
                        std::cmp_less(loop.upper().offset(), kMostFormulas);
  return is_short ? &loop : nullptr;
}

}  // namespace

Expression select_by(ExpressionPool& pool, std::span<const Index> loops,
                     std::span<const Expression> formulas) {
  if (loops.empty()) return formulas[0];
  return select_among(pool, loops, formulas, 0, extent(loops[0]).offset());
}

std::vector<Index> selectors_of(Expression value) {
  if (deciding_loop(value) == nullptr) return {};
  std::vector<Index> loops;
  std::vector<Expression> formulas = {value};
  while (const Index* found = deciding_loop(formulas[0])) {
    const Index loop = *found;
    std::vector<Expression> finer;
    for (std::vector<Expression> pending = formulas; !pending.empty();) {
      const Expression node = pending.back();
      pending.pop_back();
      const Index* own = deciding_loop(node);
      if (own != nullptr && *own == loop) {
        pending.insert(pending.end(), node->operands.begin() + 1, node->operands.end());
      } else {
        finer.push_back(node);
      }
      if (finer.size() > kMostFormulas) break;
    }
    if (finer.size() > kMostFormulas || extent(loop) * std::ssize(formulas) != std::ssize(finer) ||
        std::ranges::any_of(finer, [&](Expression node) { return node->depends_on(loop); })) {
      break;
    }
    loops.push_back(loop);
    formulas = std::move(finer);
  }
  if (std::ranges::count(nodes_of(value), ExpressionNode::Kind::Reduce, &ExpressionNode::kind) >
      0) {
    return {};
  }
  return loops;
}

}  // namespace quorem::codegen
