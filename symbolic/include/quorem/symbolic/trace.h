#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "quorem/symbolic/predicate.h"

namespace quorem::symbolic {

/// One application of a rule.
struct Rewrite {
  /// A name from docs/rules.md.
  std::string_view rule;
  /// An atom or a sum, and the index that replaces it wherever it stands; or some conditions and
  /// the predicate that replaces them.
  Expression before;
  Expression after;
  /// In a predicate, the one condition whose atom is replaced, unless it is replaced in all.
  std::optional<Index> within;
  /// The whole expression after this step.
  Expression result;
  /// What each letter of the rule's equation stood for.
  std::vector<std::pair<char, Index>> bindings;
  /// The bounds that satisfied the rule's guard.
  std::vector<std::pair<Index, Interval>> evidence;
  /// What was assumed: the derivation's facts, and perhaps the predicate's other conditions.
  Predicate facts;
  /// The conditions of the predicate besides `before` or `within`.
  Predicate others;
};

/// One simplification that changed something. Its last step's `result` is its outcome.
struct Derivation {
  Expression start;
  Predicate facts;
  std::vector<Rewrite> steps;
};

/// `expression` after one step, worked out from the step's `before`, `after`, `within` and
/// `others`.
Expression replay(const Rewrite& step, const Expression& expression);

/// A flat address, which matters only where `valid` holds.
struct Access {
  Index address;
  Predicate valid;
};

/// Loops, and everything that their body computes from their variables.
struct LoopNest {
  /// Variables that start at zero, outermost first. Their bounds use none of the others. The
  /// accesses may use further variables, which are left alone.
  std::vector<Index> loops;
  std::vector<Access> accesses;
  /// Iterations where this fails do nothing.
  Predicate guard;
};

/// One change to the loops of a nest.
struct RangeStep {
  /// `split-loop`, `merge-loops`, `shrink-loop` or `remove-loop`.
  std::string_view name;
  LoopNest before;
  LoopNest after;
  /// Each old variable that is gone in terms of the new ones, and the other way round.
  Substitution substitution;
  Substitution inverse;
};

/// Hears of all that this thread simplifies while it exists. Listeners nest, and all of them hear.
/// What a listener simplifies while it is being told is not reported. It must be destroyed by the
/// thread that made it. With no listener, tracing costs one test of a thread-local pointer a call.
class Listener {
 public:
  Listener();
  virtual ~Listener();
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  virtual void on_derivation(const Derivation& derivation) = 0;
  virtual void on_range_step(const RangeStep& step) = 0;

 private:
  friend class Listeners;

  Listener* outer_;
};

}  // namespace quorem::symbolic
