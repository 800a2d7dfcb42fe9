#include "symbolic/search/moves.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "symbolic/expression/logic.h"
#include "symbolic/expression/traversal.h"

namespace quorem::symbolic {
namespace {

/// A move whose arithmetic overflows, or that divides by zero, is not made.
void unless_it_fails(absl::FunctionRef<void()> move) {
  try {
    move();
  } catch (const std::overflow_error&) {
    return;
  } catch (const std::invalid_argument&) {
    return;
  }
}

/// The normal form of the whole.
void normalize_form(Moves& moves) {
  Candidate normal{simplest_normal_form(moves.form(), moves.rewriter(), nullptr)};
  if (!moves.frontier().is_new(normal.value)) return;
  simplest_normal_form(moves.form(), moves.rewriter(), &normal.steps);
  moves.frontier().add(std::move(normal));
}

/// Each rule that applies to `atom` by itself, and then its normal form.
void normalize_atom(Moves& moves, const Index& atom) {
  Rewriter& rewriter = moves.rewriter();
  if (rewriter.normalize(atom, nullptr) == atom) return;
  for (const Rule& rule : rules()) {
    if (!is_tried_on(rule, atom.kind())) continue;
    moves.propose([&](Moves::Sequence& sequence) {
      Rewrite step{.facts = rewriter.facts()};
      Attempt attempt(rule, atom, rewriter.domain(), &step);
      if (rule.text.matcher(atom, attempt)) sequence.adopt(std::move(step));
    });
  }
  moves.propose([&](Moves::Sequence& sequence) {
    std::vector<Rewrite> steps;
    rewriter.normalize(atom, &steps);
    for (Rewrite& step : steps) sequence.adopt(std::move(step));
  });
}

/// `index` with each choice replaced by the operand that it takes at the first sample.
Index first_case(const Index& index, Samples& samples) {
  if (!contains(index, kChoices)) return index;
  return map_terms(index, [&](const Index& atom) {
    if (atom.kind() == Kind::Variable) return atom;
    if (!is_one_of(atom, kChoices)) {
      return map_operands(atom, [&](const Index& operand) { return first_case(operand, samples); });
    }
    const bool takes_first = samples.values(atom)[0] == samples.values(atom.operands()[0])[0];
    return first_case(atom.operands()[takes_first ? 0 : 1], samples);
  });
}

/// Guesses that a sum is a constant, or that all its cases come to the same.
void guess_sum(Moves& moves, const Index& sum) {
  if (is_affine(sum) && !moves.rewriter().domain().constrains(sum)) return;
  if (const std::optional<int64_t> value = moves.samples().constant(sum)) {
    moves.guess(sum, *value);
  } else if (sum.kind() == Kind::Sum && contains(sum, kChoices)) {
    moves.guess(sum, first_case(sum, moves.samples()));
  }
}

/// Each distinct sum of the form, outermost first.
std::vector<Index> sums_of(const Expression& form) {
  std::vector<Index> sums;
  const auto add = [&](const Index& sum) {
    if (!sum.is_constant() && std::ranges::count(sums, sum) == 0) sums.push_back(sum);
  };
  std::ranges::for_each(indices_of(form), add);
  const std::vector<const IndexNode*> atoms = atoms_of(indices_of(form));
  for (auto atom = atoms.rbegin(); atom != atoms.rend(); ++atom) {
    if ((*atom)->kind != Kind::Variable) std::ranges::for_each((*atom)->operands, add);
  }
  return sums;
}

}  // namespace

bool prove_guess(Candidate& candidate, Rewriter& rewriter) {
  const Rewrite guess = *std::exchange(candidate.guess, std::nullopt);
  const bool is_condition = std::holds_alternative<Predicate>(guess.before);
  Rewrite step{.facts = rewriter.facts()};
  bool is_proven = false;
  unless_it_fails([&] {
    const Index x = folded(guess.before);
    Attempt attempt(find_rule(is_condition ? "equivalent-by-cases" : "equal-by-cases"), x,
                    rewriter.domain(), &step);
    is_proven = attempt({.x = x, .y = folded(guess.after)});
  });
  if (!is_proven) return false;
  step.before = guess.before;
  step.after = guess.after;
  step.result = candidate.value;
  candidate.steps.push_back(std::move(step));
  return true;
}

Index Moves::Sequence::run(std::string_view rule, const Index& subject, const Bindings& bindings,
                           bool backwards) {
  if (is_refused_) return subject;
  Rewrite step{.facts = rewriter_.facts()};
  Attempt attempt(find_rule(rule), subject, rewriter_.domain(), &step);
  if (backwards) attempt.backwards();
  is_refused_ = subject.is_constant() || !attempt(bindings);
  if (is_refused_) return subject;
  adopt(std::move(step));
  return std::get<Index>(attempt.take_result());
}

Index Moves::Sequence::apply(std::string_view rule, const Index& subject,
                             const Bindings& bindings) {
  return run(rule, subject, bindings, false);
}

Index Moves::Sequence::undo(std::string_view rule, const Index& subject, const Bindings& bindings) {
  return run(rule, subject, bindings, true);
}

void Moves::Sequence::adopt(Rewrite step) {
  candidate_.value = step.result = replay(step, candidate_.value);
  candidate_.steps.push_back(std::move(step));
}

void Moves::propose(absl::FunctionRef<void(Sequence&)> move) {
  if (frontier_.is_spent()) return;
  unless_it_fails([&] {
    Sequence sequence(form_, rewriter_);
    move(sequence);
    if (!sequence.is_refused_) frontier_.add(std::move(sequence.candidate_));
  });
}

void Moves::add_guess(Rewrite step) {
  if (frontier_.is_spent()) return;
  Expression value = replay(step, form_);
  frontier_.add({.value = std::move(value), .guess = std::move(step)});
}

void Moves::guess(const Index& part, const Index& replacement) {
  if (part == replacement) return;
  unless_it_fails([&] {
    const Index whole = folded(form_);
    const Rewrite local{.before = part, .after = replacement};
    if (samples_.may_be_equal(part, replacement)) {
      add_guess(local);
    } else if (const Index changed = folded(replay(local, form_));
               std::holds_alternative<Predicate>(form_)) {
      guess_condition(changed);
    } else if (samples_.may_be_equal(whole, changed)) {
      add_guess({.before = whole, .after = changed});
    }
  });
}

void Moves::guess_condition(const Index& condition) {
  unless_it_fails([&] {
    if (samples_.may_be_equivalent(folded(form_), condition)) {
      add_guess({.before = form_, .after = unfolded(condition)});
    }
  });
}

std::vector<Index> absorbable_parts(const Index& sum, const Term& term) {
  std::vector<Index> parts;
  for (const auto& [coefficient, atom] : sum.terms()) {
    if (atom != term.atom && coefficient % term.coefficient == 0) {
      parts.push_back(coefficient / term.coefficient * atom);
    }
  }
  const size_t terms = parts.size();
  Index all;
  for (const Index& part : parts) all = all + part;
  if (terms > 1) parts.push_back(all);
  if (sum.offset() != 0 && sum.offset() >= -kUnbounded && sum.offset() % term.coefficient == 0) {
    parts.emplace_back(sum.offset() / term.coefficient);
    if (terms > 0) parts.push_back(all + parts.back());
  }
  return parts;
}

void propose_moves(Moves& moves) {
  unless_it_fails([&] { normalize_form(moves); });
  if (std::holds_alternative<Predicate>(moves.form())) {
    unless_it_fails([&] { move_conditions(moves); });
  }
  for (const IndexNode* atom : atoms_of(indices_of(moves.form()))) {
    if (!moves.frontier().is_spent()) normalize_atom(moves, atom->share());
  }
  for (const Index& sum : sums_of(moves.form())) {
    unless_it_fails([&] { guess_sum(moves, sum); });
    for (const Term& term : sum.terms()) {
      if (moves.frontier().is_spent()) return;
      unless_it_fails([&] {
        if (term.atom.kind() == Kind::Quotient) move_quotient(moves, sum, term);
        if (is_one_of(term.atom, kExtrema)) move_extremum(moves, sum, term);
        if (term.atom.kind() == Kind::Select) move_select(moves, sum, term);
      });
    }
  }
}

}  // namespace quorem::symbolic
