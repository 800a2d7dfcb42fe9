#include "core/compiler/algebra/shapes.h"

#include <algorithm>
#include <cstddef>
#include <ranges>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "core/compiler/algebra/arrays.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::algebra {

namespace {

using codegen::ExpressionNode;
using codegen::Index;

/// Each load of an array, and the definition that makes it.
using Reads = std::vector<std::pair<codegen::Definition*, codegen::Expression>>;

Index merged_index(const ExpressionNode& load, size_t axis, const Index& inner_size) {
  return simplify(load.indices[axis] * inner_size + load.indices[axis + 1]);
}

/// Merges `axis` into the next, if the readers index both by one loop.
void merge_axes(codegen::Pipeline& pipeline, codegen::Definition& writer, size_t axis,
                Reads& reads) {
  codegen::Shape& shape = pipeline.arrays[writer.array].shape;
  const Index inner_size = shape[axis + 1];
  const Index outer = writer.coordinates[axis];
  const Index inner = writer.coordinates[axis + 1];
  if (outer.is_constant() || inner.is_constant() || !inner_size.is_constant() ||
      !std::ranges::all_of(reads | std::views::values, [&](codegen::Expression load) {
        return load->indices[axis].kind() == Index::Kind::Quotient &&
               merged_index(*load, axis, inner_size).kind() == Index::Kind::Variable;
      })) {
    return;
  }
  const auto merge = [&](ExpressionNode& node) {
    if (node.kind != ExpressionNode::Kind::Load || node.number != writer.array) return;
    node.indices[axis + 1] = merged_index(node, axis, inner_size);
    node.indices[axis] = 0;
  };
  for (auto& [reader, load] : reads) {
    reader->value = pipeline.pool.rewrite(reader->value, merge);
    load = pipeline.pool.rewrite(load, merge);
  }
  shape[axis + 1] = std::exchange(shape[axis], 1) * inner_size;
  const Index loop = pipeline.pool.loop("i", shape[axis + 1]);
  std::erase(writer.loops, outer);
  std::ranges::replace(writer.loops, inner, loop);
  writer =
      substitute(pipeline.pool, std::move(writer),
                 {{outer, floor_divide(loop, inner_size)}, {inner, remainder(loop, inner_size)}});
  writer.coordinates[axis] = 0;
  writer.coordinates[axis + 1] = loop;
}

}  // namespace

void merge_batch_axes(codegen::Pipeline& pipeline, const std::vector<bool>& kept) {
  const std::vector<bool> rewritable = find_rewritable(pipeline, kept);
  std::vector<Reads> reads(pipeline.arrays.size());
  for (codegen::Stage& stage : pipeline.stages | std::views::reverse) {
    codegen::Definition& definition = stage.definitions.front();
    Reads& own = reads[definition.array];
    if (rewritable[definition.array] && own.empty()) continue;
    // The last two loops are a matrix's, and stay.
    for (size_t axis = 0; rewritable[definition.array] && definition.loops.size() > 3 &&
                          definition.coordinates[axis + 1] != definition.loops.end()[-2];
         ++axis) {
      merge_axes(pipeline, definition, axis, own);
    }
    for (const codegen::Expression load : loads_of(definition)) {
      reads[load->number].emplace_back(&definition, load);
    }
  }
}

void drop_broadcast_axes(codegen::Pipeline& pipeline, const std::vector<bool>& kept) {
  const std::vector<bool> rewritable = find_rewritable(pipeline, kept);
  std::vector<bool> is_narrowed(pipeline.arrays.size());
  bool any = false;
  for (codegen::Stage& stage : pipeline.stages) {
    codegen::Definition& definition = stage.definitions.front();
    const auto reads_narrowed = [&](codegen::Expression load) { return is_narrowed[load->number]; };
    if (any && std::ranges::any_of(loads_of(definition), reads_narrowed)) {
      definition.value = pipeline.pool.rewrite(definition.value, [&](ExpressionNode& node) {
        if (node.kind != ExpressionNode::Kind::Load || !is_narrowed[node.number]) return;
        for (size_t axis = 0; axis < node.indices.size(); ++axis) {
          if (pipeline.arrays[node.number].shape[axis] == Index(1)) node.indices[axis] = 0;
        }
      });
    }
    if (!rewritable[definition.array] || !definition.needed.is_true()) continue;
    for (size_t axis = 0; axis < definition.coordinates.size(); ++axis) {
      Index& coordinate = definition.coordinates[axis];
      // With an empty axis nothing was read, and the value's loads may have no element to read.
      if (coordinate.is_constant() || definition.value->depends_on(coordinate) ||
          bounds(codegen::extent(coordinate)).lower < 1) {
        continue;
      }
      std::erase(definition.loops, std::exchange(coordinate, 0));
      pipeline.arrays[definition.array].shape[axis] = 1;
      is_narrowed[definition.array] = true;
      any = true;
    }
  }
}

}  // namespace quorem::algebra
