#include "symbolic/rules/rewriter.h"

#include <algorithm>

#include "symbolic/bounds/overflow.h"
#include "symbolic/expression/traversal.h"
#include "symbolic/matchers/dependence.h"
#include "symbolic/rules/memo.h"
#include "symbolic/rules/rule.h"

namespace quorem::symbolic {
namespace {

/// The facts, and also their normal forms, whose atoms are those that rewriting will meet.
BoundsContext domain_of(const Predicate& facts) {
  if (std::ranges::all_of(facts.conditions(), is_affine)) return BoundsContext(facts.conditions());
  std::vector<Index> all(facts.conditions().begin(), facts.conditions().end());
  const std::shared_ptr<Rewriter> plain = Memo::rewriter({});
  for (const Index& fact : facts.conditions()) all.push_back(plain->normalize(fact, nullptr));
  return BoundsContext(all);
}

struct NamedRules {
  const Rule& drop_constant = find_rule("drop-constant");
  const Rule& constant_quotient = find_rule("constant-quotient");
  std::array<const Rule*, 2> deciders = {&find_rule("always-true"), &find_rule("always-false")};
};

const NamedRules& named_rules() {
  static const NamedRules kNamed;
  return kNamed;
}

// Found at load time, so that no fork can catch another thread in the middle of finding them.
[[maybe_unused]] const NamedRules& loaded_named_rules = named_rules();

}  // namespace

Rewriter::Rewriter(Predicate facts) : facts_(std::move(facts)), domain_(domain_of(facts_)) {}

bool Rewriter::is_known_normal(const Index& index) const {
  return index.is_constant() ||
         (!domain_.constrains(index) &&
          (is_affine(index) || IndexNode::of(index)->normal.load(std::memory_order_relaxed)));
}

Index Rewriter::normalize_sum(const Index& index) {
  if (is_known_normal(index)) return index;
  Index result = map_terms(index, [this](const Index& atom) { return normalize_atom(atom); });
  if (result == index && !domain_.constrains(index)) {
    IndexNode::of(index)->normal.store(true, std::memory_order_relaxed);
  }
  return result;
}

Index Rewriter::normalize_atom(const Index& atom) {
  if (is_known_normal(atom)) return atom;
  const IndexNode* node = IndexNode::of(atom);
  if (const auto found = done_.find(node); found != done_.end()) return found->second.second;
  Index result = atom;
  if (node->kind != Kind::Variable) {
    result = map_operands(atom, [this](const Index& operand) { return normalize_sum(operand); });
  }
  if (result == atom) {
    if (auto rewritten = apply_first_rule(atom, false, domain_, nullptr)) {
      result = std::get<Index>(std::move(*rewritten));
    }
  }
  if (result != atom) {
    result = normalize_sum(result);
  } else if (!domain_.constrains(atom)) {
    node->normal.store(true, std::memory_order_relaxed);
    return result;
  }
  done_.try_emplace(node, atom, result);
  return result;
}

// A rule's outcome depends on the atom and the facts alone, so taking one step at a time, through
// the whole expression, ends where `normalize_sum` does.
Index Rewriter::normalize_stepwise(Index index, std::vector<Rewrite>& steps) {
  for (bool changed = true; changed;) {
    changed = false;
    for (const IndexNode* node : atoms_of({&index, 1})) {
      const Index atom = node->share();
      Rewrite step;
      if (normalize_atom(atom) == atom || !apply_first_rule(atom, false, domain_, &step)) continue;
      index = substitute(index, {{atom, std::get<Index>(step.after)}});
      step.result = index;
      step.facts = facts_;
      steps.push_back(std::move(step));
      changed = true;
      break;
    }
  }
  return index;
}

Index Rewriter::normalize(const Index& index, Steps steps) {
  const size_t start = steps == nullptr ? 0 : steps->size();
  try {
    Index result = normalize_sum(index);
    if (result != index && !stays_computable(index, result)) return index;
    return steps != nullptr && result != index ? normalize_stepwise(index, *steps) : result;
  } catch (const std::overflow_error&) {
    // The normal form does not fit 64 bits, though the expression does.
    if (steps != nullptr) steps->resize(start);
    return index;
  }
}

void Rewriter::use_equalities(Index& index, Steps steps) {
  const Rule& rule = named_rules().drop_constant;
  const auto drop = [&](const Index& x, int64_t m) {
    const Interval range = domain_.range(x);
    if (range.lower != range.upper) return false;
    const Index y = index - m * x;
    const Index after = y + Index(m) * range.lower;
    if (written_size(after) >= written_size(index) || complexity(index) < complexity(after)) {
      return false;
    }
    Rewrite step{.facts = facts_};
    Attempt attempt(rule, index, domain_, steps == nullptr ? nullptr : &step);
    if (!attempt({.k = range.lower, .m = m, .x = x, .y = y})) return false;
    step.result = attempt.take_result();
    index = std::get<Index>(step.result);
    if (steps != nullptr) steps->push_back(std::move(step));
    return true;
  };
  const auto drop_relation = [&](const Index& relation) {
    return std::ranges::any_of(relation.terms(), [&](const Term& term) {
      const int64_t weight = coefficient_of(index, IndexNode::of(term.atom));
      return weight != 0 && weight % term.coefficient == 0 &&
             drop(relation, weight / term.coefficient);
    });
  };
  if (domain_.relations().empty()) return;
  while (domain_.constrains(index) &&
         (drop(Index(index), 1) || std::ranges::any_of(domain_.relations(), drop_relation))) {
    index = normalize(index, steps);
  }
}

bool Rewriter::remove_dependent_quotient(std::span<Index> indices, std::span<const Steps> steps) {
  const Rule& rule = named_rules().constant_quotient;
  for (const auto& [atom, value] : guess_dependent_quotients(indices)) {
    Rewrite step;
    BoundsContext everywhere;
    Attempt attempt(rule, atom, everywhere, steps.empty() ? nullptr : &step);
    const auto [x, c] = IndexNode::of(atom)->pair();
    if (!attempt.exhaustive()({.c = c, .k = value, .x = x})) continue;
    const Substitution change = {{atom, std::get<Index>(attempt.take_result())}};
    for (size_t k = 0; k < indices.size(); ++k) {
      const Index before = std::exchange(indices[k], substitute(indices[k], change));
      if (steps.empty() || indices[k] == before) continue;
      step.result = indices[k];
      steps[k]->push_back(step);
    }
    return true;
  }
  return false;
}

void Rewriter::normalize_together(std::span<Index> indices, std::span<const Steps> steps) {
  // Each round leaves fewer quotients, unless the facts bring one back.
  constexpr int kMaxRounds = 32;
  try {
    for (int round = 0;; ++round) {
      for (size_t k = 0; k < indices.size(); ++k) {
        const Steps own = steps.empty() ? nullptr : steps[k];
        indices[k] = normalize(indices[k], own);
        use_equalities(indices[k], own);
      }
      if (round == kMaxRounds || !remove_dependent_quotient(indices, steps)) return;
    }
  } catch (const std::overflow_error&) {
    return;  // Every form so far is right.
  }
}

std::optional<Predicate> Rewriter::decide_exhaustively(const Index& condition, Rewrite* record) {
  if (is_affine(condition) && std::ranges::all_of(domain_.relations(), is_affine)) return {};
  // What `|` and `select` make is worth a case analysis. A loop's bounds are too common for one.
  const bool has_cases = condition.terms().size() == 1
                             ? contains(condition, kPiecewise)
                             : contains(condition, kinds_of(Kind::Select, Kind::SignedQuotient));
  for (const Rule* rule : named_rules().deciders) {
    Attempt attempt(*rule, condition, domain_, record);
    if (has_cases) attempt.by_cases();
    if (attempt.exhaustive()({.x = condition})) return std::get<Predicate>(attempt.take_result());
  }
  return std::nullopt;
}

std::optional<Predicate> Rewriter::rewrite_condition(const Index& condition, Steps steps) {
  if (steps != nullptr) return derive_condition(condition, steps);
  if (const auto found = conditions_.find(condition); found != conditions_.end()) {
    return found->second;
  }
  std::optional<Predicate> result = derive_condition(condition, nullptr);
  conditions_.emplace(condition, result);
  return result;
}

std::optional<Predicate> Rewriter::derive_condition(const Index& condition, Steps steps) {
  const size_t start = steps == nullptr ? 0 : steps->size();
  const Index normal = normalize(condition, steps);
  if (normal != condition) {
    Index within = condition;
    for (size_t k = start; steps != nullptr && k < steps->size(); ++k) {
      Rewrite& step = (*steps)[k];
      step.within = std::exchange(within, std::get<Index>(step.result));
      step.result = Predicate({within});
    }
    return Predicate({normal});
  }
  std::optional<Rewrite> step;
  if (steps != nullptr) step.emplace().facts = facts_;
  Rewrite* record = step ? &*step : nullptr;
  std::optional<Expression> rewritten = apply_first_rule(condition, true, domain_, record);
  if (!rewritten) rewritten = decide_exhaustively(condition, record);
  if (!rewritten) return std::nullopt;
  if (step) {
    step->result = *rewritten;
    steps->push_back(std::move(*step));
  }
  return std::get<Predicate>(std::move(*rewritten));
}

}  // namespace quorem::symbolic
