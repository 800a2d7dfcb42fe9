#include "codegen/schedule/cpu/quantized/product_writer.h"

#include <vector>

#include "codegen/passes/decode.h"
#include "codegen/passes/loops.h"

namespace quorem::codegen {

std::optional<Definition> write_sums(Workspace& workspace, const BlockProduct& product,
                                     const std::function<void(int, const Index&)>& write) {
  Definition rest = product.definition;
  const Expression sum = reduction_of(rest);
  if (rest.value == sum && !depends_on(rest.coordinates[0] - product.row, product.row)) {
    write(rest.array, rest.coordinates[0]);
    return std::nullopt;
  }
  std::vector<Index> loops = product.batch;
  loops.push_back(product.row);
  const Shape shape = extents_of(loops);
  const int sums = workspace.pipeline().add_array(DType::Float32, shape);
  const Index address = symbolic::flatten(loops, shape);
  write(sums, address);
  ExpressionPool& pool = workspace.pool();
  rest.value = expand_decodes(
      pool, pool.replace(rest.value, sum, pool.load(DType::Float32, sums, {address})));
  return rest;
}

}  // namespace quorem::codegen
