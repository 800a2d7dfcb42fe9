#include "codegen/schedule/cpu/gemm/packing.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <ranges>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/layout/widening_dots.h"
#include "codegen/schedule/common/emit_context.h"
#include "codegen/schedule/cpu/strategies/strategy.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

int64_t span_of(const Overlap& overlap, const IterationDomain& domain) {
  return overlap.position(domain[overlap.output].size - 1, domain[overlap.term].size - 1).offset() +
         1;
}

/// Zeroes the last vector of each row, the first at `start`. Its padding lanes are multiplied too,
/// and stale scratch may hold subnormals, which are a hundred times slower on some processors.
void clear_padding(Workspace& workspace, int array, const Index& start, int64_t rows,
                   int64_t row_size, int lanes) {
  Builder& builder = workspace.builder();
  const int memory = workspace.memory(array);
  const Value zeros = builder.constant({.dtype = builder.memory(memory).dtype}, lanes);
  const Index row = workspace.pool().loop("j", rows);
  workspace.loop(row, [&] { builder.store({memory, start + row * row_size}, zeros); });
}

/// Emits a packing copy. First merges a tiled loop with the whole one inside it where they are
/// contiguous, as a filter's channels and taps are, since `normalise_loops` skips tiled loops.
void write_copy(Workspace& workspace, Definition copy, IterationDomain domain) {
  ExpressionPool& pool = workspace.pool();
  for (size_t inner = 1; inner < copy.loops.size() && is_plain(copy.value); ++inner) {
    const Index outer = copy.loops[inner - 1];
    const Index loop = copy.loops[inner];
    const Range range = domain[outer];
    if (domain.is_whole(outer) || range.size == 1 || !domain.is_whole(loop) ||
        !extent(loop).is_constant()) {
      continue;
    }
    const int64_t size = domain[loop].size;
    const auto carries_on = [&](const Index& address) {
      const std::optional<int64_t> step = coefficient_of(address, loop);
      return step && coefficient_of(address, outer) == *step * size;
    };
    if (!carries_on(copy.value->indices[0]) || !carries_on(copy.coordinates[0])) continue;
    const Index joint = pool.loop("u", extent(outer) * size);
    copy = substitute(pool, std::move(copy),
                      {{outer, floor_divide(joint, size)}, {loop, remainder(joint, size)}});
    copy.loops[inner] = joint;
    copy.loops.erase(copy.loops.begin() + static_cast<ptrdiff_t>(--inner));
    domain = domain.with(joint,
                         {range.begin * size, range.end * size, range.size * size, range.aligned});
  }
  write_definition(workspace, copy, domain);
}

/// The offset of the last vector of columns, if that vector may be partial.
std::optional<Index> partial_vector(const Range& columns, int lanes) {
  const Index count = columns.end - columns.begin;
  if (simplify(remainder(count, lanes)) == Index(0)) return std::nullopt;
  return simplify(floor_divide(maximum(count - 1, 0), lanes) * lanes);
}

Expression pack_panels(Workspace& workspace, Expression factor, const Packing& packing,
                       const IterationDomain& domain) {
  const Index& columns = packing.order.back();
  const Range all = domain[columns];
  Tiling tiling = {{columns, packing.panel_width}};
  const int64_t width = domain.narrowed(tiling[0], 0)[columns].size;
  const int64_t padded = round_up(width, packing.lanes);
  Index row;
  int64_t size = padded;
  for (const Index& term : packing.order | std::views::reverse | std::views::drop(1)) {
    row = row + (term - domain[term].begin) * size;
    size *= domain[term].size;
  }
  const int array = workspace.scratch(factor->dtype, size * divide_up(all.size, width));
  const auto address = [&](const Index& panel) {
    return row + (columns - all.begin) + panel * (size - width);
  };

  if (const std::optional<Index> last = partial_vector(all, packing.lanes);
      last && simplify(remainder(extent(columns), packing.lanes)) != Index(0)) {
    clear_padding(workspace, array, *last + floor_divide(*last, width) * (size - width),
                  size / padded, padded, packing.lanes);
  }

  std::vector<Index> loops = packing.fixed;
  loops.insert(loops.end(), packing.order.begin(), packing.order.end());
  if (packing.streams > 0) tiling.insert(tiling.begin(), {loops.end()[-2], packing.streams});
  workspace.for_tiles(tiling, domain, [&](const IterationDomain& part) {
    const Index panel = simplify(floor_divide(part[columns].begin - all.begin, width));
    const auto copy = [&](const IterationDomain& elements) {
      write_copy(workspace, {array, loops, {address(panel)}, factor}, elements);
      return Values();
    };
    Range range = part[columns];
    const Predicate is_full = simplify(less_equal(range.begin + width, range.end));
    if (is_full.is_true() ||
        width * itemsize(factor->dtype) % workspace.target().vector_bytes == 0) {
      copy(part);
      return;
    }
    // A store whose mask is not constant can take as long as ten plain ones.
    range.end = range.begin + width;
    workspace.builder().branch(
        is_full, [&] { return copy(part.with(columns, range)); }, [&] { return copy(part); });
  });
  return workspace.pool().load(factor->dtype, array,
                               {address(floor_divide(columns - all.begin, width))});
}

}  // namespace

double packed_share(const std::vector<Overlap>& overlaps, const IterationDomain& domain) {
  double share = 1;
  for (const Overlap& overlap : overlaps) {
    share *= static_cast<double>(span_of(overlap, domain)) /
             domain.volume(std::vector{overlap.output, overlap.term});
  }
  return share;
}

bool is_plain(Expression factor) {
  if (factor->kind != ExpressionNode::Kind::Load || !factor->predicate.is_true()) return false;
  return std::ranges::all_of(factor->indices[0].terms(), [](const symbolic::Term& term) {
    return term.atom.kind() != Index::Kind::Quotient;
  });
}

Expression pack(Workspace& workspace, Expression factor, const Packing& packing,
                const IterationDomain& domain) {
  // A panel that is no whole number of vectors needs its care for masks even if it is the only one.
  const int64_t least = packing.panel_width + (packing.lanes > 1 ? 1 : 0);
  if (packing.panel_width > 0 && domain[packing.order.back()].size >= least) {
    return pack_panels(workspace, factor, packing, domain);
  }
  ExpressionPool& pool = workspace.pool();
  std::vector<Index> order = packing.order;
  IterationDomain elements = domain;
  symbolic::Substitution meanings;
  for (const Overlap& overlap : packing.overlaps) {
    const Index joint =
        pool.variable("u", 0, overlap.position(overlap.output.upper(), overlap.term.upper()));
    factor = in_terms_of(pool, factor, overlap, joint);
    std::ranges::replace(order, overlap.output, joint);
    std::erase(order, overlap.term);
    meanings.emplace_back(joint, overlap.position(overlap.output, overlap.term));
    if (domain.is_whole(overlap.output) && domain.is_whole(overlap.term)) continue;
    const Range output = domain[overlap.output];
    const Range term = domain[overlap.term];
    elements = elements.with(joint, {.begin = overlap.position(output.begin, term.begin),
                                     .end = overlap.position(output.end - 1, term.end - 1) + 1,
                                     .size = span_of(overlap, domain),
                                     .aligned = false});
  }
  const TileStorage packed = workspace.scratch(factor->dtype, order, elements, packing.lanes);
  if (const std::optional<Index> last = partial_vector(elements[order.back()], packing.lanes)) {
    const auto rows =
        static_cast<int64_t>(elements.volume(std::span(order).first(order.size() - 1)));
    const int64_t row_size = round_up(elements[order.back()].size, packing.lanes);
    if (elements[order.back()].size > 1) {
      clear_padding(workspace, packed.array, *last, rows, row_size, packing.lanes);
    }
  }
  order.insert(order.begin(), packing.fixed.begin(), packing.fixed.end());
  write_copy(workspace, {packed.array, order, {packed.address}, factor}, elements);
  return pool.load(factor->dtype, packed.array, {substitute(packed.address, meanings)});
}

double packing_cost(Expression factor, const Index& loop) {
  double total = 0;
  for (const Expression node : nodes_of(factor)) {
    if (node->kind == ExpressionNode::Kind::Apply) total += 1;
    if (node->kind != ExpressionNode::Kind::Load) continue;
    const Stride stride = stride_of(node->indices[0], loop);
    if (!stride.regular) {
      total += kGatherCost;
    } else {
      total += std::abs(stride.step) <= 1 ? kCopyCost : kTransposeCost;
    }
  }
  return total;
}

Definition pack_factor(Workspace& workspace, Definition definition, int side, Packing packing,
                       const IterationDomain& domain) {
  ExpressionPool& pool = workspace.pool();
  const Expression sum = reduction_of(definition);
  for (const Index& loop : definition.loops) {
    if (domain[loop].size == 1 && std::ranges::count(packing.order, loop) == 0) {
      packing.fixed.push_back(loop);
    }
  }
  const Expression factor = any_product_of(sum).value().factors.at(side);
  const Expression packed = pack(workspace, factor, packing, domain);
  definition.value = pool.replace(definition.value, sum, pool.replace(sum, factor, packed));
  return definition;
}

}  // namespace quorem::codegen
