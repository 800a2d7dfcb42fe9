#include "codegen/schedule/blocks/nest.h"

#include <algorithm>

#include "codegen/schedule/blocks/prefetch.h"
#include "codegen/schedule/blocks/sweep.h"
#include "codegen/schedule/blocks/transfer.h"

namespace quorem::codegen {

namespace {

/// Each test ahead of the innermost loop repeats that loop in the code.
constexpr int kMostTests = 3;

class NestWriter {
 public:
  NestWriter(const Definition& definition, const Blocking& blocking)
      : definition_(definition), axes_(blocking.loops) {
    if (blocking.peel && !axes_.empty()) {
      conditions_ = conditions_of(definition.value, axes_.back().loop);
    }
  }

  void descend(Site& site, size_t level) const {
    if (level == axes_.size()) {
      if (site.blocking().reduction.empty()) prefetch_listed(site);
      return store(site, definition_);
    }
    if (level + 1 == axes_.size()) return unswitch(site, kMostTests);
    run(site, level, {});
  }

 private:
  void run(const Site& site, size_t level, std::vector<Index> conditions) const {
    const Sweep loop{axes_[level], definition_.needed, std::move(conditions)};
    sweep(site, loop, {}, [&](Site& inner, const Values&) {
      descend(inner, level + 1);
      return Values();
    });
  }

  void run_innermost(Site& site, bool peel) const {
    site.hoist(definition_.value, {&axes_.back().loop, 1});
    run(site, axes_.size() - 1, peel ? conditions_ : std::vector<Index>());
  }

  /// Tests, ahead of the innermost loop, the conditions that do not change in it.
  void unswitch(Site& site, int tests) const {
    std::vector<Index> uniform;
    for (const Index& condition : conditions_) {
      const std::optional<Threshold> found = site.threshold(condition, axes_.back().loop);
      if (found && found->coefficient == 0 && !found->is_blurred) uniform.push_back(found->least);
    }
    const Predicate test = compatible(uniform, site.facts());
    if (test.is_true() || tests == 0) return run_innermost(site, true);
    const auto taken = [&] {
      Site inner = site.assuming(test);
      run_innermost(inner, true);
      return Values();
    };
    const auto otherwise = [&] {
      // Only one condition has an opposite that is a fact. Borders of more share one general loop.
      const bool opposite = test.conditions().size() == 1;
      Site inner = site.assuming(opposite ? less(test.conditions()[0], 0) : Predicate());
      opposite ? unswitch(inner, tests - 1) : run_innermost(inner, false);
      return Values();
    };
    site.builder().branch(test, taken, otherwise);
  }

  const Definition& definition_;
  const std::vector<Axis>& axes_;
  std::vector<Index> conditions_;
};

}  // namespace

void write_nest(Workspace& workspace, const Definition& definition, const Domain& domain,
                const Blocking& blocking) {
  Site site(workspace, domain, blocking);
  NestWriter(definition, blocking).descend(site, 0);
}

}  // namespace quorem::codegen
