#include "codegen/schedule/common/loop_nest.h"

#include <algorithm>

#include "codegen/schedule/common/loop_partitioning.h"
#include "codegen/schedule/common/prefetch.h"
#include "codegen/schedule/common/transfer.h"

namespace quorem::codegen {

namespace {

/// Each unswitched condition duplicates the innermost loop's code.
constexpr int kMostTests = 3;

class NestWriter {
 public:
  NestWriter(const Definition& definition, const Blocking& blocking)
      : definition_(definition), axes_(blocking.loops) {
    if (blocking.peel && !axes_.empty()) {
      conditions_ = conditions_of(definition.value, axes_.back().loop);
    }
  }

  void descend(EmitContext& context, size_t level) const {
    if (level == axes_.size()) {
      if (context.blocking().reduction.empty()) prefetch_listed(context);
      return store(context, definition_);
    }
    if (level + 1 == axes_.size()) return unswitch(context, kMostTests);
    run(context, level, axes_[level].peel ? conditions_ : std::vector<Index>());
  }

 private:
  void run(const EmitContext& context, size_t level, std::vector<Index> conditions) const {
    const PartitionedLoop loop{axes_[level], definition_.needed, std::move(conditions)};
    partition_loop(context, loop, {}, [&](EmitContext& inner, const Values&) {
      descend(inner, level + 1);
      return Values();
    });
  }

  void run_innermost(EmitContext& context, bool peel) const {
    context.hoist(definition_.value, {&axes_.back().loop, 1});
    run(context, axes_.size() - 1, peel ? conditions_ : std::vector<Index>());
  }

  /// Loop unswitching: tests the innermost loop's invariant conditions outside it.
  void unswitch(EmitContext& context, int tests) const {
    std::vector<Index> uniform;
    for (const Index& condition : conditions_) {
      const std::optional<Threshold> found = context.threshold(condition, axes_.back().loop);
      if (found && found->coefficient == 0 && !found->varies_widely)
        uniform.push_back(found->least);
    }
    const Predicate test = compatible(uniform, context.facts());
    if (test.is_true() || tests == 0) return run_innermost(context, true);
    const auto taken = [&] {
      EmitContext inner = context.assuming(test);
      run_innermost(inner, true);
      return Values();
    };
    const auto otherwise = [&] {
      // Facts are conjunctions, so only a single condition can be negated. Otherwise the borders
      // share one general loop.
      const bool opposite = test.conditions().size() == 1;
      EmitContext inner = context.assuming(opposite ? less(test.conditions()[0], 0) : Predicate());
      opposite ? unswitch(inner, tests - 1) : run_innermost(inner, false);
      return Values();
    };
    context.builder().branch(test, taken, otherwise);
  }

  const Definition& definition_;
  const std::vector<Axis>& axes_;
  std::vector<Index> conditions_;
};

}  // namespace

void write_loop_nest(Workspace& workspace, const Definition& definition,
                     const IterationDomain& domain, const Blocking& blocking) {
  EmitContext context(workspace, domain, blocking);
  NestWriter(definition, blocking).descend(context, 0);
}

}  // namespace quorem::codegen
