// Moves for minima, maxima and selects.

#include <numeric>

#include "symbolic/expression/logic.h"
#include "symbolic/expression/polynomial.h"
#include "symbolic/expression/traversal.h"
#include "symbolic/rules/memo.h"
#include "symbolic/search/moves.h"

namespace quorem::symbolic {
namespace {

std::string_view extraction_rule(const Index& choice) {
  return choice.kind() == Kind::Select ? "extract-from-select" : "extract-common";
}

/// Takes the term `r` out of both operands of `choice`, and returns the choice that is left.
Index shift_choice(Moves::Sequence& sequence, const Index& choice, const Index& r) {
  if (r == 0 || !is_one_of(choice, kChoices)) return choice;
  const auto& [x, y, c] = IndexNode::of(choice)->operands;
  return sequence.apply(extraction_rule(choice), choice,
                        {.c = c, .m = 1, .r = r, .x = x - r, .y = y - r}) -
         r;
}

void factor_choice(Moves& moves, const Index& choice, const Index& m) {
  const auto& [first, second, c] = IndexNode::of(choice)->operands;
  const std::optional<Index> x = divide_exactly(first, m);
  const std::optional<Index> y = divide_exactly(second, m);
  if (m == 1 || !x || !y) return;
  moves.propose([&, &c = c](Moves::Sequence& sequence) {
    sequence.apply(extraction_rule(choice), choice, {.c = c, .m = m, .x = *x, .y = *y});
  });
}

/// Moves terms and factors into a choice and out of it, and guesses that an operand never counts.
void move_choice(Moves& moves, const Index& sum, const Term& term) {
  const Index& choice = term.atom;
  const std::span<const Index> branches = choice.operands().first(2);
  std::vector<Index> shifts;
  for (const Index& part : absorbable_parts(sum, term)) shifts.push_back(-part);
  shifts.push_back(common_terms(branches[0], branches[1]));
  int64_t content = 0;
  for (const Index& branch : branches) {
    moves.guess(choice, branch);
    shifts.emplace_back(branch.offset());
    for (const auto& [coefficient, atom] : branch.terms()) shifts.push_back(coefficient * atom);
    content = std::gcd(std::gcd(content, Linear(branch).content()), magnitude(branch.offset()));
  }
  for (const Index& r : shifts) {
    moves.propose([&](Moves::Sequence& sequence) { shift_choice(sequence, choice, r); });
  }
  factor_choice(moves, choice, content);
  if (choice.kind() == Kind::Select) factor_choice(moves, choice, -content);
  if (!branches[0].is_constant()) {
    for (const IndexNode* factor : factors_of(IndexNode::of(branches[0].terms().back().atom))) {
      factor_choice(moves, choice, factor->share());
    }
  }
  const int64_t m = choice.kind() == Kind::Select ? term.coefficient : magnitude(term.coefficient);
  if (m == 1) return;
  moves.propose([&](Moves::Sequence& sequence) {
    const Index& c = IndexNode::of(choice)->operands[2];
    sequence.undo(extraction_rule(choice), m * choice,
                  {.c = c, .m = m, .x = branches[0], .y = branches[1]});
  });
}

/// Calls `visit(one, other)` with the first two operands of `atom` in each order.
void in_each_order(const Index& atom, absl::FunctionRef<void(const Index&, const Index&)> visit) {
  visit(atom.operands()[0], atom.operands()[1]);
  visit(atom.operands()[1], atom.operands()[0]);
}

/// The terms of `sum` that are one atom of this kind, each with the rest of the sum.
std::vector<std::pair<Index, Index>> unit_terms(const Index& sum, Kind kind) {
  std::vector<std::pair<Index, Index>> found;
  for (const auto& [coefficient, atom] : sum.terms()) {
    if (coefficient == 1 && atom.kind() == kind) found.emplace_back(atom, sum - atom);
  }
  return found;
}

void reassociate(Moves& moves, const Index& extremum) {
  const Kind kind = extremum.kind();
  in_each_order(extremum, [&](const Index& own, const Index& k) {
    for (const auto& [inner, rest] : unit_terms(own, kind)) {
      in_each_order(inner, [&, &inner = inner, &rest = rest](const Index& x, const Index& y) {
        moves.propose([&](Moves::Sequence& sequence) {
          const Index chain = shift_choice(sequence, inner, -rest);
          sequence.apply("associate", combine(kind, chain, k),
                         {.k = k, .x = x + rest, .y = y + rest});
        });
      });
    }
  });
}

void distribute(Moves& moves, const Index& extremum) {
  const Kind inner = extremum.kind() == Kind::Minimum ? Kind::Maximum : Kind::Minimum;
  for (const auto& left : unit_terms(extremum.operands()[0], inner)) {
    for (const auto& right : unit_terms(extremum.operands()[1], inner)) {
      in_each_order(left.first, [&](const Index& k, const Index& x) {
        in_each_order(right.first, [&](const Index& other, const Index& y) {
          if (k + left.second != other + right.second) return;
          moves.propose([&](Moves::Sequence& sequence) {
            const Index first = shift_choice(sequence, left.first, -left.second);
            const Index second = shift_choice(sequence, right.first, -right.second);
            sequence.apply("distribute", combine(extremum.kind(), first, second),
                           {.k = k + left.second, .x = x + left.second, .y = y + right.second});
          });
        });
      });
    }
  }
}

void merge_quotients(Moves& moves, const Index& extremum) {
  in_each_order(extremum, [&](const Index& own, const Index& other) {
    for (const auto& left : unit_terms(own, Kind::Quotient)) {
      const Index& c = left.first.operands()[1];
      const auto merge = [&](const Index& k, const Index& y) {
        moves.propose([&](Moves::Sequence& sequence) {
          sequence.apply("merge-quotients", extremum,
                         {.c = c, .k = k, .r = left.second, .x = left.first.operands()[0], .y = y});
        });
      };
      if (c.is_constant()) merge(other, 0);
      for (const auto& [quotient, k] : unit_terms(other, Kind::Quotient)) {
        if (quotient.operands()[1] == c) merge(k, quotient.operands()[0]);
      }
    }
  });
}

/// For `extremum` beside another of its kind that is subtracted from it, or it from.
void merge_clamps(Moves& moves, const Index& extremum, const Index& other) {
  in_each_order(extremum, [&](const Index& value, const Index& limit) {
    in_each_order(other, [&](const Index& x, const Index& y) {
      const Index r = value - x;
      if (!(limit - r - y).is_constant()) return;
      moves.propose([&](Moves::Sequence& sequence) {
        sequence.apply("clamp", extremum, {.k = limit - r, .r = r, .x = x, .y = y});
      });
    });
  });
}

/// `index` where `condition` is known to hold, or to fail.
Index in_branch(const Index& index, const Index& condition, bool holds, Moves& moves) {
  Index result = index;
  for (bool changed = true; changed;) {
    const Index before = result;
    for (const IndexNode* atom : atoms_of({&before, 1})) {
      if (atom->kind != Kind::Select) continue;
      const Index& test = atom->operands[2];
      if (test != condition && test != opposite(condition)) continue;
      result =
          replaced(before, atom->share(), atom->operands[(test == condition) == holds ? 0 : 1]);
      break;
    }
    changed = result != before;
  }
  const Predicate known = unfolded(holds ? condition : opposite(condition));
  const Index normal = Memo::rewriter(moves.rewriter().facts() & known)->normalize(result, nullptr);
  return complexity(normal) < complexity(result) ? normal : result;
}

/// Shannon's expansion of `part` by the condition of a select in it.
void guess_expansion(Moves& moves, const Index& part, const Index& condition) {
  moves.guess(part, combine(Kind::Select, in_branch(part, condition, true, moves),
                            in_branch(part, condition, false, moves), condition));
}

/// `x if a else (x if b else y)` is `x if a or b else y`, and so on.
void guess_merged_selects(Moves& moves, const Index& outer) {
  for (const size_t side : {0, 1}) {
    const Index& inner = outer.operands()[side];
    const Index& shared = outer.operands()[1 - side];
    if (inner.kind() != Kind::Select) continue;
    const auto takes = [](const Index& choice, size_t branch) {
      return branch == 0 ? choice.operands()[2] : opposite(choice.operands()[2]);
    };
    for (const size_t branch : {0, 1}) {
      if (inner.operands()[1 - branch] != shared) continue;
      const Index both = join(Junction::All, takes(outer, side), takes(inner, branch));
      moves.guess(outer, combine(Kind::Select, inner.operands()[branch], shared, both));
    }
  }
}

/// `x // d if c else y // d` is `(x if c else y) // d`, and the same for `%`, `min` and `max`.
void guess_shared_operation(Moves& moves, const Index& choice) {
  const auto& [first, second, condition] = IndexNode::of(choice)->operands;
  const std::vector<const IndexNode*> others = atoms_of({&second, 1});
  for (const IndexNode* left : atoms_of({&first, 1})) {
    for (const IndexNode* right : others) {
      if (left == right || left->kind != right->kind ||
          (kinds_of(left->kind) & (kQuotients | kExtrema)) == 0 ||
          left->operands[1] != right->operands[1]) {
        continue;
      }
      const Index operand =
          combine(choice.kind(), left->operands[0], right->operands[0], condition);
      const Index shared = combine(left->kind, operand, left->operands[1]);
      moves.guess(choice, shared);
      moves.guess(choice, operand - left->operands[1] * shared);
    }
  }
}

}  // namespace

void move_extremum(Moves& moves, const Index& sum, const Term& term) {
  const Index& extremum = term.atom;
  const Index& x = extremum.operands()[0];
  const Index& y = extremum.operands()[1];
  move_choice(moves, sum, term);
  std::vector<Index> mirrors = {0, x + y};
  for (const Index& part : absorbable_parts(sum, term)) mirrors.push_back(-part);
  for (const Index& r : mirrors) {
    moves.propose([&](Moves::Sequence& sequence) {
      sequence.apply("reflect", extremum, {.r = r, .x = x, .y = y});
    });
  }
  reassociate(moves, extremum);
  distribute(moves, extremum);
  merge_quotients(moves, extremum);
  for (const auto& [coefficient, other] : sum.terms()) {
    if (other.kind() == extremum.kind() && coefficient == -term.coefficient) {
      merge_clamps(moves, extremum, other);
    }
  }
}

void move_select(Moves& moves, const Index& sum, const Term& term) {
  const Index& choice = term.atom;
  const auto& [first, second, condition] = IndexNode::of(choice)->operands;
  move_choice(moves, sum, term);
  moves.guess(choice, minimum(first, second));
  moves.guess(choice, maximum(first, second));
  for (const Index& other : equivalent_conditions(condition, moves)) {
    moves.guess(choice, combine(Kind::Select, first, second, other));
  }
  guess_merged_selects(moves, choice);
  guess_shared_operation(moves, choice);
  guess_expansion(moves, choice, condition);
  for (const auto& [coefficient, other] : sum.terms()) {
    if (other.kind() == Kind::Select && other != choice) {
      guess_expansion(moves, term.coefficient * choice + coefficient * other, condition);
    }
  }
  if (sum != choice) guess_expansion(moves, sum, condition);
  for (const IndexNode* node : atoms_of(indices_of(moves.form()))) {
    const Index around = node->share();
    if (around != choice && depends_on(around, choice)) guess_expansion(moves, around, condition);
  }
}

}  // namespace quorem::symbolic
