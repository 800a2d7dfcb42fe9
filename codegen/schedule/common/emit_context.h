#pragma once

#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "codegen/schedule/common/blocking.h"
#include "codegen/schedule/common/workspace.h"

namespace quorem::codegen {

/// `count` neighbouring iterations of a loop, written out in vectors of `lanes`.
struct UnrolledLoop {
  Index loop;
  Index base;
  int count = 1;
  int lanes = 1;
  /// For one vector that may run past the loop's end: how many lanes do not. At least one.
  std::optional<Index> active;

  int vectors() const { return static_cast<int>(divide_up(count, lanes)); }
};

/// A condition `coefficient*loop + rest >= 0`, with the extremes of `rest` over a context and over
/// the loops inside it.
struct Threshold {
  int64_t coefficient = 0;
  Index least;
  Index most;
  /// A long loop further in moves it too, so that cutting here would leave next to no interior.
  bool varies_widely = false;
};

/// The lanes at one point of a context.
struct Lanes {
  int width = 1;
  /// Those from here on are past the end of the loop.
  int live = 1;
  std::optional<Index> active;
  /// Runs through the live lanes.
  Index variable;
};

/// A place in a kernel, where the enclosing loops have known values and some facts hold.
///
/// Its *points* are the combinations of one vector from each unrolled loop. An expression is
/// evaluated once for each point that it can tell apart, and gives a scalar if it is the same in
/// all lanes.
class EmitContext {
 public:
  EmitContext(Workspace& workspace, const IterationDomain& domain, const Blocking& blocking);

  // These see the values of this context, which must outlive them.
  EmitContext inner(const UnrolledLoop& unrolled, const Predicate& facts = {}) const;
  EmitContext assuming(const Predicate& facts) const;
  /// One point alone, or one lane of it.
  EmitContext pinned(int point, const std::optional<Index>& lane = std::nullopt) const;

  Workspace& workspace() const { return *workspace_; }
  Builder& builder() const { return workspace_->builder(); }
  const IterationDomain& domain() const { return *domain_; }
  const Blocking& blocking() const { return *blocking_; }
  const Predicate& facts() const { return facts_; }
  const UnrolledLoop& innermost() const { return unrolled_.back(); }

  /// The points of an inner context are numbered on from its parent's: its point `p` lies within
  /// the parent's `p % point_count()`.
  int point_count() const;
  std::vector<int> points() const;
  std::vector<int> points(Expression expression) const;
  /// The first point that `expression` cannot tell from this one.
  int restricted(int point, Expression expression) const;
  Lanes lanes(int point) const;
  /// How many lanes `expression` has here.
  int width(Expression expression) const;

  /// In terms of the kernel's variables and the lane.
  Index at(const Index& index, int point) const;
  Predicate at(const Predicate& predicate, int point) const;
  /// Nothing if the condition is not linear in the loops that still vary.
  std::optional<Threshold> threshold(const Index& condition, const Index& loop) const;

  Value value(Expression expression, int point);
  void remember(Expression expression, int point, Value value);
  /// The value of `position`, brought within the bounds of `variable`.
  Value clamped(Expression position, const Index& variable, int point);
  /// A bool for each lane, or one for all.
  Value truth(const Predicate& predicate, int point);
  /// Which lanes are not past the end of the loop. Nothing if none is.
  std::optional<Value> live_lanes(int point) const;
  /// Evaluates, ahead of `loops`, the parts of `expression` that do not change in them.
  void hoist(Expression expression, std::span<const Index> loops);
  /// For what no vector instruction can do: a loop over the lanes.
  Value each_lane(Expression expression, int point) const;
  /// Returns false if it was noted here before.
  bool note_prefetch(int memory, const Index& address);

 private:
  int digit(int point, size_t unrolled) const;
  symbolic::Substitution substitution(int point) const;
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
  std::map<std::pair<Expression, int>, Value> values_;
  std::vector<std::pair<int, Index>> prefetched_;
};

/// The terms of `index` that depend on `variable`.
Index part_with(const Index& index, const Index& variable);

/// The coefficient, if `part` is a multiple of `variable`.
std::optional<int64_t> multiple_of(const Index& part, const Index& variable);

/// Whether `part` comes to a constant, or a multiple of sizes, for each value of `lane`.
bool is_tabular(const Index& part, const Index& lane, const Workspace& workspace);

}  // namespace quorem::codegen
