#include <algorithm>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/gpu/ordered/ordered.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen::gpu {
namespace {

/// The elements that are scanned serially at each level, which also bounds the rounding error.
constexpr int64_t kBlock = 32;

std::vector<Index> with_line(const Definition& definition, const Index& loop) {
  std::vector<Index> loops = definition.loops;
  std::ranges::replace(loops, line_of(definition), loop);
  return loops;
}

}  // namespace

// A scan-then-propagate prefix sum: scans each block of a line, recursively scans the blocks'
// totals, and adds each total to the next block.
void add_scan(KernelList& list, const Definition& definition) {
  const Index& line = line_of(definition);
  const Index length = extent(line);
  if (largest(length) <= kLongestSerialLine) {
    return list.add("scan", loops_across(definition),
                    [&](EmitContext& context) { scan_elements(context, definition, 0, length); });
  }
  ExpressionPool& pool = list.pool();
  const Operation operation = definition.value->operation;
  const DType dtype = definition.value->dtype;

  const Definition within = list.define(definition.loops, definition.value);
  const Index block = pool.loop("i", simplify(ceil_divide(length, kBlock)));
  list.add("scan", with_line(definition, block), [&](EmitContext& context) {
    const Index begin = context.at(block, 0) * kBlock;
    scan_elements(context, within, begin, simplify(minimum(length - begin, kBlock)));
  });

  const Expression own = pool.load(dtype, within.array, within.coordinates);
  const Index whole = pool.loop("i", simplify(floor_divide(length, kBlock)));
  const Expression last = pool.substitute(own, {{line, whole * kBlock + (kBlock - 1)}});
  const Definition totals =
      list.define(with_line(definition, whole), pool.scan(operation, whole, last));
  add_scan(list, totals);

  const Predicate follows = less_equal(Index(kBlock), line);
  const Index previous =
      substitute(totals.coordinates[0], {{whole, floor_divide(line, kBlock) - 1}});
  const Expression before = pool.load(dtype, totals.array, {previous}, follows);
  Definition joined = definition;
  joined.value = pool.where(follows, pool.apply(operation, dtype, {before, own}), own);
  list.add_map(joined);
}

}  // namespace quorem::codegen::gpu
