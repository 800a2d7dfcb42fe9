#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "codegen/schedule/common/blocking.h"
#include "codegen/schedule/common/workspace.h"

// The vectoriser: emits a stage's scalar expressions as unrolled SIMD instructions.

namespace quorem::codegen {

/// `count` consecutive iterations of a loop from `base`, unrolled into vectors of `lanes`.
struct UnrolledLoop {
  Index loop;
  Index base;
  int count = 1;
  int lanes = 1;
  /// For a masked tail vector: how many of its lanes are before the loop's end. At least one.
  std::optional<Index> active;

  int vectors() const { return static_cast<int>(divide_up(count, lanes)); }
};

/// A condition `coefficient*loop + rest >= 0`, at which loop partitioning can cut. `least` and
/// `most` bound `rest` over a context and the loops inside it.
struct Threshold {
  int64_t coefficient = 0;
  Index least;
  Index most;
  /// `rest` varies with a long inner loop, so a cut here would leave almost no interior.
  bool varies_widely = false;
};

/// The SIMD lanes at one point of a context.
struct Lanes {
  int width = 1;
  /// Lanes from this one on are past the end of the loop.
  int live = 1;
  std::optional<Index> active;
  /// The index variable that ranges over the live lanes.
  Index variable;
};

/// A position in the kernel being emitted: the enclosing loops' values, the facts that hold, and
/// the values emitted so far (common subexpressions).
///
/// Its *points* are the copies of the unrolled body, one for each choice of a vector from every
/// unrolled loop. Points that differ only in loops that an expression does not use share its value,
/// which is a scalar if it is the same in all lanes.
class EmitContext {
 public:
  EmitContext(Workspace& workspace, const IterationDomain& domain, const Blocking& blocking);

  // Nested contexts reuse the values emitted in this one, which must outlive them.
  EmitContext inner(const UnrolledLoop& unrolled, const Predicate& facts = {}) const;
  EmitContext assuming(const Predicate& facts) const;
  /// A context of only that point, or of one lane of it.
  EmitContext pinned(int point, const std::optional<Index>& lane = std::nullopt) const;

  Workspace& workspace() const { return *workspace_; }
  Builder& builder() const { return workspace_->builder(); }
  const IterationDomain& domain() const { return *domain_; }
  const Blocking& blocking() const { return *blocking_; }
  const Predicate& facts() const { return facts_; }
  const UnrolledLoop& innermost() const { return unrolled_.back(); }

  /// Point `p` of an inner context lies within point `p % point_count()` of its parent.
  int point_count() const;
  std::vector<int> points() const;
  std::vector<int> points(Expression expression) const;
  /// The first point at which `expression` has the same value as at `point`.
  int restricted(int point, Expression expression) const;
  Lanes lanes(int point) const;
  /// How many lanes `expression` has here.
  int width(Expression expression) const;

  /// `index` at `point`, in terms of the kernel's variables and the lane.
  Index at(const Index& index, int point) const;
  Predicate at(const Predicate& predicate, int point) const;
  /// Nothing if the condition is not linear in the loops that still vary.
  std::optional<Threshold> threshold(const Index& condition, const Index& loop) const;

  Value value(Expression expression, int point);
  void remember(Expression expression, int point, Value value);
  /// The value of `position`, clamped to the bounds of `variable`.
  Value clamped(Expression position, const Index& variable, int point);
  /// `predicate` as a mask of lanes, or as one bool if it is uniform.
  Value truth(const Predicate& predicate, int point);
  /// The tail mask: the lanes before the end of the loop. Nothing if all of them are.
  std::optional<Value> live_lanes(int point) const;
  /// Loop-invariant code motion: emits now the parts of `expression` that do not use `loops`.
  void hoist(Expression expression, std::span<const Index> loops);
  /// Scalarises `expression`, as a loop over the lanes, where no vector instruction will do.
  Value each_lane(Expression expression, int point) const;
  /// Records a prefetch, and returns false if this context has already made it.
  bool note_prefetch(int memory, const Index& address);

 private:
  int digit(int point, size_t unrolled) const;
  const symbolic::Substitution& substitution(int point) const;
  bool varies(const Index& variable) const;
  Value compute_value(Expression expression, int point);
  Value index_value(Expression expression, int point);
  Value lookup(Expression expression, int point);

  Workspace* workspace_;
  const IterationDomain* domain_;
  const Blocking* blocking_;
  const EmitContext* parent_ = nullptr;
  std::vector<UnrolledLoop> unrolled_;
  Predicate facts_;
  absl::flat_hash_map<std::pair<Expression, int>, Value> values_;
  /// For each point, made when first needed.
  mutable std::vector<symbolic::Substitution> substitutions_;
  std::vector<std::pair<int, Index>> prefetched_;
};

/// The terms of `index` that depend on `variable`.
Index part_with(const Index& index, const Index& variable);

/// The coefficient, if `part` is a multiple of `variable`.
std::optional<int64_t> multiple_of(const Index& part, const Index& variable);

/// Whether `part` comes to a constant, or a multiple of sizes, for each value of `lane`.
bool is_tabular(const Index& part, const Index& lane, const Workspace& workspace);

}  // namespace quorem::codegen
