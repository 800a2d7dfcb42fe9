#include "codegen/passes/layout/overlaps.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

std::optional<Overlap> overlap_of(Expression factor, const Index& output, const Index& term) {
  std::optional<Overlap> found;
  for (const Expression node : nodes_of(factor)) {
    std::vector<Index> indices = node->indices;
    std::ranges::copy(node->predicate.conditions(), std::back_inserter(indices));
    for (const Index& index : indices) {
      const std::optional<int64_t> along = coefficient_of(index, output);
      const std::optional<int64_t> within = coefficient_of(index, term);
      if (!along || !within) return std::nullopt;
      if (*along == 0 && *within == 0) continue;
      const int64_t common = std::gcd(*along, *within) * (*along < 0 ? -1 : 1);
      const Overlap here{output, term, *along / common, *within / common};
      if (here.step <= 0 || here.dilation <= 0) return std::nullopt;
      if (found && (found->step != here.step || found->dilation != here.dilation)) {
        return std::nullopt;
      }
      found = here;
    }
  }
  if (!found) return std::nullopt;
  const bool overlapping = (found->dilation == 1 && bounds(extent(term)).lower > found->step) ||
                           (found->step == 1 && bounds(extent(output)).lower > found->dilation);
  return overlapping ? found : std::nullopt;
}

}  // namespace

std::vector<Overlap> overlaps_of(Expression factor, const std::vector<Index>& outputs,
                                 const std::vector<Index>& terms) {
  std::vector<Overlap> found;
  // With no padding to tell them apart, an image's rows also match its columns' taps. The true pair
  // has the least steps.
  for (const Index& term : terms) {
    std::optional<Overlap> best;
    for (const Index& output : outputs) {
      if (std::ranges::count(found, output, &Overlap::output) != 0) continue;
      const std::optional<Overlap> overlap = overlap_of(factor, output, term);
      if (overlap && (!best || overlap->step + overlap->dilation < best->step + best->dilation)) {
        best = overlap;
      }
    }
    if (best) found.push_back(*best);
  }
  return found;
}

Expression in_terms_of(ExpressionPool& pool, Expression factor, const Overlap& overlap,
                       const Index& joint) {
  const Index surplus = overlap.position(overlap.output, overlap.term) - joint;
  const auto convert = [&](const Index& index) {
    return index - surplus * (coefficient_of(index, overlap.output).value_or(0) / overlap.step);
  };
  return pool.rewrite(factor, [&](ExpressionNode& node) {
    std::ranges::transform(node.indices, node.indices.begin(), convert);
    std::vector<Index> conditions;
    std::ranges::transform(node.predicate.conditions(), std::back_inserter(conditions), convert);
    node.predicate = Predicate(std::move(conditions));
  });
}

std::optional<int64_t> coefficient_of(const Index& index, const Index& loop) {
  int64_t found = 0;
  for (const auto& [coefficient, atom] : index.terms()) {
    if (atom == loop) {
      found = coefficient;
    } else if (depends_on(atom, loop)) {
      return std::nullopt;
    }
  }
  return found;
}

}  // namespace quorem::codegen
