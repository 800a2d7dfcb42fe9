#include "symbolic/prover/query.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "symbolic/bounds/divisors.h"
#include "symbolic/expression/traversal.h"

namespace quorem::symbolic {

using smt::call;

std::string Query::declare(const Index& atom) {
  std::string symbol = absl::StrCat("a", symbols_.size());
  symbols_.emplace(atom, symbol);
  problem_.script += smt::declaration(symbol);
  if (atom.kind() == Kind::Variable) problem_.shown.emplace_back(atom.name(), symbol);
  return symbol;
}

std::string Query::atom(const Index& atom) {
  if (const auto found = symbols_.find(atom); found != symbols_.end()) return found->second;
  const std::string first = term(atom.operands()[0]);
  const std::string second = term(atom.operands()[1]);
  const std::string third = atom.kind() == Kind::Select ? term(atom.operands()[2]) : "";
  std::string symbol = declare(atom);
  switch (atom.kind()) {
    case Kind::Variable:
      assume(within_bounds(atom));
      break;
    case Kind::Quotient:
      quotients_.push_back(atom);
      if (atom.operands()[1].is_constant()) {
        assume(smt::is_quotient(symbol, first, second));
        break;
      }
      problem_.nonlinear = true;
      assume(call("ite", {call(">=", {second, "1"}), smt::is_quotient(symbol, first, second),
                          smt::equal(symbol, first)}));
      break;
    case Kind::SignedQuotient:
      quotients_.push_back(atom);
      problem_.nonlinear = true;
      assume(smt::is_signed_quotient(symbol, first, second));
      break;
    case Kind::Select:
      assume(smt::equal(symbol, call("ite", {call(">=", {third, "0"}), first, second})));
      break;
    case Kind::Product:
      problem_.nonlinear = true;
      assume(smt::equal(symbol, call("*", {first, second})));
      break;
    default: {
      const std::string order = call(atom.kind() == Kind::Minimum ? "<=" : ">=", {first, second});
      assume(smt::equal(symbol, call("ite", {order, first, second})));
    }
  }
  return symbol;
}

std::string Query::term(const Index& index) {
  if (index.is_constant()) return smt::number(index.offset());
  std::vector<std::string> summands = {smt::number(index.offset())};
  for (const Term& part : index.terms()) {
    summands.push_back(call("*", {smt::number(part.coefficient), atom(part.atom)}));
  }
  return call("+", summands);
}

std::string Query::formula(const Predicate& predicate) {
  std::vector<std::string> conditions;
  for (const Index& condition : predicate.conditions()) {
    conditions.push_back(call(">=", {term(condition), "0"}));
  }
  return smt::all(conditions);
}

std::string Query::same(const Expression& left, const Expression& right) {
  if (left.index() != right.index()) {
    throw std::invalid_argument("an integer cannot be compared with a condition");
  }
  if (const auto* index = std::get_if<Index>(&left)) {
    return call("=", {term(*index), term(std::get<Index>(right))});
  }
  return call("=", {formula(std::get<Predicate>(left)), formula(std::get<Predicate>(right))});
}

std::string Query::within_bounds(const Index& variable) {
  std::vector<std::string> chain;
  if (variable.lower() != -kUnbounded) chain.push_back(term(variable.lower()));
  chain.push_back(atom(variable));
  if (variable.upper() != kUnbounded) chain.push_back(term(variable.upper()));
  return chain.size() == 1 ? "true" : call("<=", chain);
}

std::string Query::divisors_are_positive(const Expression& expression) {
  std::vector<std::string> formulas;
  for (const IndexNode* node : atoms_of(indices_of(expression))) {
    if (node->kind == Kind::Quotient && !node->operands[1].is_constant()) {
      formulas.push_back(call(">=", {term(node->operands[1]), "1"}));
    }
  }
  return smt::all(formulas);
}

void Query::define(const Index& variable, const Index& value) {
  const std::string definition = term(value);
  assume(smt::equal(declare(variable), definition));
}

void Query::relate_quotients() {
  for (size_t k = 0; k < quotients_.size(); ++k) {
    const std::span<const Index> own = quotients_[k].operands();
    for (const Index& other : std::span(quotients_).first(k)) {
      if (other.kind() != quotients_[k].kind() || other.operands()[1] != own[1]) continue;
      assume(smt::implies(same(own[0], other.operands()[0]), same(quotients_[k], other)));
    }
  }
}

Verdict Query::prove(const std::string& claim, Solver& solver) const {
  Problem problem = problem_;
  problem.script += smt::assertion(call("not", {claim}));
  return solver.refute(problem);
}

Verdict prove_equal(const Expression& left, const Expression& right, const Predicate& facts,
                    Timeout timeout) {
  Solver solver(timeout);
  const auto prove = [&](const Expression& first, const Expression& second,
                         const Predicate& given) {
    Query query;
    const std::string claim = query.same(first, second);
    query.assume(query.formula(given));
    return query.prove(claim, solver);
  };
  bool is_undecided = false;
  require_positive_divisors(
      std::array{left, right}, facts, [&](const Index& divisor, const Predicate& known) {
        const Verdict::Status status = prove(less(0, divisor), Predicate(), known).status;
        is_undecided = is_undecided || status == Verdict::Status::Unknown;
        return status != Verdict::Status::Refuted;
      });
  if (is_undecided) return {};
  // Z3 does much better once a divisor is shown to be positive, by the facts that do not need that.
  std::array<Expression, 3> parts = {left, right, facts};
  const auto settle = [&](const IndexNode* node) {
    if (node->kind != Kind::SignedQuotient) return false;
    const std::span<const Index> all = indices_of(parts[2]);
    std::vector<Index> known;
    std::ranges::copy_if(all, std::back_inserter(known), [](const Index& fact) {
      return !contains(fact, kinds_of(Kind::SignedQuotient));
    });
    const auto [numerator, divisor] = node->pair();
    const Verdict is_positive = prove(less(0, divisor), Predicate(), Predicate(std::move(known)));
    if (is_positive.status != Verdict::Status::Proven) return false;
    const Substitution change = {{node->share(), floor_divide(numerator, divisor)}};
    for (Expression& part : parts) {
      part = map_indices(part, [&](const Index& index) { return substitute(index, change); });
    }
    return true;
  };
  for (bool changed = true; changed;) {
    std::vector<Index> held;
    for (const Expression& part : parts)
      std::ranges::copy(indices_of(part), std::back_inserter(held));
    changed = std::ranges::any_of(atoms_of(held), settle);
  }
  return prove(parts[0], parts[1], std::get<Predicate>(parts[2]));
}

}  // namespace quorem::symbolic
