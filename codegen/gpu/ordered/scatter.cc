#include "codegen/gpu/ordered/ordered.h"
#include "codegen/kernel/analysis.h"
#include "codegen/schedule/blocks/transfer.h"
#include "codegen/stage/analysis.h"

namespace quorem::codegen::gpu {
namespace {

Location location_of(const Site& site, const Definition& definition) {
  return {site.workspace().memory(definition.array), site.at(definition.coordinates[0], 0)};
}

/// Of the values for one cell, the last is found by an atomic maximum, and only it is stored.
void add_last_stores(KernelList& list, const Definition& definition,
                     const std::vector<Index>& loops) {
  const Expression scatter = definition.value;
  const Index& line = line_of(definition);
  const DType dtype = index_dtype(line);
  std::vector<Index> distinct = loops_across(definition);
  std::erase_if(distinct,
                [&](const Index& loop) { return !scatter->operands[0]->depends_on(loop); });
  distinct.push_back(scatter->indices[1]);
  const Definition winners = list.define(distinct, list.pool().constant({.dtype = dtype}));
  list.add_map(winners);

  distinct.back() = line;
  list.add("scatter", distinct, [&](Site& site) {
    at_position(site, scatter, [&] {
      site.builder().store_atomically(Primitive::Greater, location_of(site, winners),
                                      site.builder().index(site.at(line, 0), dtype));
    });
  });
  list.add("scatter", loops, [&](Site& site) {
    Builder& builder = site.builder();
    const auto write = [&] {
      store(site, store_of(list.pool(), definition));
      return Values();
    };
    at_position(site, scatter, [&] {
      const Value winner = builder.load(location_of(site, winners));
      const Value own = builder.index(site.at(line, 0), dtype);
      builder.branch(builder.apply(Primitive::Equal, {winner, own}), write, {});
    });
  });
}

}  // namespace

void add_scatter(KernelList& list, const Definition& definition) {
  const Expression scatter = definition.value;
  const Index& line = line_of(definition);
  std::vector<Index> loops = loops_across(definition);
  if (largest(extent(line)) <= kLongestSerialLine) {
    return list.add("scatter", loops, [&](Site& outer) {
      const Index step = list.pool().loop("s", extent(line));
      outer.builder().loop(step, {}, [&](const Values&) {
        Site site = outer.inner({.loop = line, .base = step});
        at_position(site, scatter, [&] { store(site, store_of(list.pool(), definition)); });
        return Values();
      });
    });
  }
  const bool writes_rows =
      !loops.empty() && stride_of(definition.coordinates[0], loops.back()).is_unit();
  loops.insert(loops.end() - (writes_rows ? 1 : 0), line);
  if (scatter->kind == Node::Kind::Scatter) return add_last_stores(list, definition, loops);
  list.add("scatter", loops, [&](Site& site) {
    at_position(site, scatter, [&] {
      site.builder().store_atomically(Primitive::Add, location_of(site, definition),
                                      site.value(scatter->operands[1], 0));
    });
  });
}

}  // namespace quorem::codegen::gpu
