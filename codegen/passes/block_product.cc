#include "codegen/passes/block_product.h"

#include <algorithm>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/decode.h"
#include "codegen/passes/loops.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {
namespace {

/// Each result accumulates in one float32, so a longer sum would have too much rounding error.
constexpr int64_t kDeepest = int64_t{1} << 16;

bool runs_along_blocks(Expression factor, const Index& depth) {
  if (!factor->format || !factor->predicate.is_true() || !extent(depth).is_constant()) return false;
  const int size = block_size(*factor->format);
  const Index start = factor->indices[0] - depth;
  return extent(depth).offset() % size == 0 && !depends_on(start, depth) &&
         simplify(remainder(start, size)) == Index(0);
}

/// What a factor reads, behind a lookup that is the same for every term.
Expression behind_selection(Expression factor, const Index& depth) {
  const bool selects =
      factor->kind == ExpressionNode::Kind::Lookup && !factor->operands[0]->depends_on(depth);
  return selects ? factor->operands[1] : factor;
}

/// The longest of `loops` that `factor` uses and `other` does not.
std::optional<Index> own_loop(const std::vector<Index>& loops, Expression factor,
                              Expression other) {
  std::optional<Index> longest;
  for (const Index& loop : loops) {
    if (!factor->depends_on(loop) || other->depends_on(loop)) continue;
    if (!longest || largest(extent(loop)) >= largest(extent(*longest))) longest = loop;
  }
  return longest;
}

std::optional<BlockProduct> with_weights(const Definition& definition, Expression factor,
                                         Expression activations, const Target& target) {
  const Index depth = reduction_of(definition)->indices[0];
  const Expression weights = behind_selection(factor, depth);
  const Expression selection = weights != factor ? factor : nullptr;
  const bool are_bytes =
      activations->format == BlockFormat::Q8_0 && runs_along_blocks(activations, depth);
  if (!runs_along_blocks(weights, depth) || (decodes(activations) && !are_bytes))
    return std::nullopt;
  std::vector<Index> loops = definition.loops;
  if (selection != nullptr) {
    if (decodes(selection->operands[0])) return std::nullopt;
    std::erase_if(loops,
                  [&](const Index& loop) { return selection->operands[0]->depends_on(loop); });
  }
  const std::optional<Index> row = own_loop(loops, weights, activations);
  if (!row || !extent(*row).is_constant() || extent(*row).offset() < target.vector_bytes / 4) {
    return std::nullopt;
  }
  const std::optional<Index> token = own_loop(loops, activations, weights);
  std::vector<Index> batch = definition.loops;
  std::erase_if(batch, [&](const Index& loop) { return loop == row || loop == token; });
  return BlockProduct{definition, weights, activations, depth, *row, token, batch, selection};
}

}  // namespace

bool sums_along_blocks(const Definition& definition) {
  const Expression sum = reduction_of(definition);
  if (sum == nullptr || sum->operation != Operation::Add || sum->indices.size() != 1 ||
      !sum->predicate.is_true() || !sum->operands[0]->applies(Operation::Multiply)) {
    return false;
  }
  const Index& depth = sum->indices[0];
  return largest(extent(depth)) <= kDeepest &&
         std::ranges::any_of(sum->operands[0]->operands, [&](Expression factor) {
           return runs_along_blocks(behind_selection(factor, depth), depth);
         });
}

std::optional<BlockProduct> as_block_product(Pipeline& pipeline, const Definition& definition,
                                             const Target& target) {
  if (!sums_along_blocks(definition)) return std::nullopt;
  const Definition normal =
      normalise_loops(pipeline, definition, reduction_of(definition)->indices);
  const std::vector<Expression>& factors = reduction_of(normal)->operands[0]->operands;
  const std::optional<BlockProduct> right = with_weights(normal, factors[1], factors[0], target);
  const std::optional<BlockProduct> left = with_weights(normal, factors[0], factors[1], target);
  if (!left || !right) return left ? left : right;
  // The activations are repacked, so the smaller factor should take that part.
  return extent(left->row).offset() > 2 * extent(right->row).offset() ? left : right;
}

Index first_byte(Expression load, const Index& depth) {
  const Layout& layout = layout_of(load->format.value());
  return simplify(floor_divide(load->indices[0] - depth, layout.size)) * layout.bytes;
}

}  // namespace quorem::codegen
