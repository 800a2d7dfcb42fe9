#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "symbolic/rules/rewriter.h"
#include "symbolic/rules/rule.h"
#include "symbolic/search/samples.h"

// The moves of the search. Like matchers they only propose, and are not trusted: each is a few
// applications of rules, which the engine checks.

namespace quorem::symbolic {

/// A form that some steps reach from the one that is being expanded.
struct Candidate {
  Expression value;
  std::vector<Rewrite> steps;
  /// The two sides of its one step, while that is not yet proven.
  std::optional<Rewrite> guess;
};

/// Makes the guess a step, if a case analysis proves it.
bool prove_guess(Candidate& candidate, Rewriter& rewriter);

/// Where the moves send their candidates.
class Frontier {
 public:
  virtual void add(Candidate candidate) = 0;
  virtual bool is_new(const Expression& value) const = 0;
  /// Whether the search has done all the work that it may.
  virtual bool is_spent() const = 0;

 protected:
  ~Frontier() = default;
};

/// Makes the neighbours of one form.
class Moves {
 public:
  /// Applies rules to a copy of the form. After one is refused, the others do nothing.
  class Sequence {
   public:
    /// Rewrites `subject` wherever it stands, and returns what it became.
    Index apply(std::string_view rule, const Index& subject, const Bindings& bindings);
    /// The same, from right to left.
    Index undo(std::string_view rule, const Index& subject, const Bindings& bindings);
    /// Adds a step that the engine made on a part of the form.
    void adopt(Rewrite step);

   private:
    friend class Moves;

    Sequence(const Expression& form, Rewriter& rewriter) : candidate_{form}, rewriter_(rewriter) {}
    Index run(std::string_view rule, const Index& subject, const Bindings& bindings,
              bool backwards);

    Candidate candidate_;
    Rewriter& rewriter_;
    bool is_refused_ = false;
  };

  Moves(const Expression& form, Rewriter& rewriter, Samples& samples, Frontier& frontier)
      : form_(form), rewriter_(rewriter), samples_(samples), frontier_(frontier) {}

  const Expression& form() const { return form_; }
  Rewriter& rewriter() { return rewriter_; }
  Samples& samples() { return samples_; }
  Frontier& frontier() { return frontier_; }

  /// Proposes the outcome of the rules that `move` applies, unless one is refused or overflows.
  void propose(absl::FunctionRef<void(Sequence&)> move);
  /// Guesses that a part of the form may be replaced wherever it stands: because the two are equal,
  /// or else because the whole stays the same.
  void guess(const Index& part, const Index& replacement);
  /// Guesses that the form, a predicate, is equivalent to `condition`.
  void guess_condition(const Index& condition);

 private:
  void add_guess(Rewrite step);

  const Expression& form_;
  Rewriter& rewriter_;
  Samples& samples_;
  Frontier& frontier_;
};

void propose_moves(Moves& moves);

// The moves for one term of a sum of the form.

void move_quotient(Moves& moves, const Index& sum, const Term& term);
void move_extremum(Moves& moves, const Index& sum, const Term& term);
void move_select(Moves& moves, const Index& sum, const Term& term);

/// For a form that is a predicate.
void move_conditions(Moves& moves);

/// Guesses at conditions that are equivalent to `condition`.
std::vector<Index> equivalent_conditions(const Index& condition, Moves& moves);

/// The parts of `sum`, besides `term`, that could move into its atom, each divided by the term's
/// coefficient: each by itself, and then all together.
std::vector<Index> absorbable_parts(const Index& sum, const Term& term);

}  // namespace quorem::symbolic
