#include "codegen/schedule/blocks/sweep.h"
#include "codegen/schedule/ordered/ordered.h"

namespace quorem::codegen {

std::vector<Index> loops_across(const Definition& definition) {
  std::vector<Index> loops = definition.loops;
  std::erase(loops, line_of(definition));
  return loops;
}

void sweep_all(Site& site, std::span<const Axis> axes, const SiteWriter& body) {
  if (axes.empty()) return body(site);
  sweep(site, {axes.front()}, {}, [&](Site& inner, const Values&) {
    sweep_all(inner, axes.subspan(1), body);
    return Values();
  });
}

}  // namespace quorem::codegen
