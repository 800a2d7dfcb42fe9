#include "codegen/passes/layout/panels.h"

#include <algorithm>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/layout/widening_dots.h"
#include "codegen/passes/loops.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

int64_t panel_width(DType dtype, const Target& target) {
  return int64_t{target.block_vectors} * target.vector_bytes / itemsize(dtype);
}

Expression pack_in_panels(Hoister& hoister, Expression factor, const Index& columns,
                          const std::vector<Index>& terms, const Target& target) {
  ExpressionPool& pool = hoister.pipeline().pool;
  // A single panel is only as wide as its vectors.
  const int64_t lanes = target.vector_bytes / itemsize(factor->dtype);
  const int64_t width = std::min(panel_width(factor->dtype, target),
                                 (largest(extent(columns)) + lanes - 1) / lanes * lanes);
  const Index panel = pool.loop("i", ceil_divide(extent(columns), width));
  const Index column = pool.loop("i", width);

  std::vector<Index> loops(factor->free.begin(), factor->free.end());
  std::erase_if(loops, [&](const Index& loop) {
    return loop == columns || std::ranges::count(terms, loop) != 0;
  });
  loops.push_back(panel);
  for (const Index& term : terms) loops.push_back(term);
  loops.push_back(column);
  const Shape shape = extents_of(loops);
  const Index address = symbolic::flatten(loops, shape);

  const Expression padded = zero_outside(pool, factor, less(columns, extent(columns)));
  const int array = hoister.store(loops, address, symbolic::element_count(shape),
                                  pool.substitute(padded, {{columns, panel * width + column}}));
  const Index read = substitute(
      address, {{panel, floor_divide(columns, width)}, {column, remainder(columns, width)}});
  return pool.load(factor->dtype, array, {simplify(read)});
}

std::optional<Prepacked> find_prepacked(const Definition& definition, const Target& target) {
  const Expression sum = reduction_of(definition);
  const std::optional<Product> product = any_product_of(sum);
  if (!product || target.is_gpu()) return std::nullopt;
  const int64_t width = panel_width(sum->dtype, target);
  for (const int side : {1, 0}) {
    const Expression factor = product->factors[side];
    if (factor->kind != ExpressionNode::Kind::Load || factor->indices.size() != 1 ||
        factor->format || !factor->predicate.is_true()) {
      continue;
    }
    for (const auto& [coefficient, atom] : factor->indices[0].terms()) {
      if (atom.kind() != Index::Kind::Quotient || atom.operands()[1] != Index(width)) continue;
      const Index& columns = atom.operands()[0];
      if (std::ranges::count(definition.loops, columns) != 0 &&
          !depends_on(factor->indices[0] - atom * coefficient - columns, columns) &&
          static_cast<double>(coefficient + width) ==
              iterations(sum->indices) * static_cast<double>(width)) {
        return Prepacked{side, columns, coefficient + width};
      }
    }
  }
  return std::nullopt;
}

}  // namespace quorem::codegen
