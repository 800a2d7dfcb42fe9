// Program proofs: each step of a real run, checked by itself.

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "symbolic/prover/query.h"

namespace quorem::symbolic {
namespace {

thread_local std::vector<Verifier*> verifiers;

std::string text_of(const Expression& expression) {
  return std::visit([](const auto& value) { return to_string(value); }, expression);
}

std::string text_of(const std::vector<Index>& loops) {
  return "(" +
         absl::StrJoin(loops, ", ",
                       [](std::string* out, const Index& loop) {
                         *out += loop.name() + " < " + to_string(loop.upper() + 1);
                       }) +
         ")";
}

size_t hash_of(const Expression& expression) {
  return std::visit([](const auto& value) { return value.hash(); }, expression);
}

/// Everything that the truth of a step depends on.
struct Claim {
  std::array<Expression, 6> parts;

  bool operator==(const Claim&) const = default;
  template <typename State>
  friend State AbslHashValue(State state, const Claim& claim) {
    for (const Expression& part : claim.parts)
      state = State::combine(std::move(state), hash_of(part));
    return state;
  }
};

/// The part is equal to its replacement.
Verdict check_part(const Rewrite& step, Solver& solver) {
  Query query;
  query.assume(query.formula(step.facts));
  query.assume(query.divisors_are_positive(step.facts));
  query.assume(query.divisors_are_positive(step.before));
  const std::string same = query.same(step.before, step.after);
  return query.prove(smt::all({same, query.divisors_are_positive(step.after)}), solver);
}

/// Given that, the whole is equal to the result.
Verdict check_whole(const Rewrite& step, const Expression& whole, const Predicate& facts,
                    Solver& solver) {
  Query query;
  query.assume(query.formula(facts));
  query.assume(query.divisors_are_positive(whole));
  const std::string same = query.same(step.before, step.after);
  query.assume(step.facts == facts ? same : smt::implies(query.formula(step.facts), same));
  const std::string claim = query.same(whole, step.result);
  query.relate_quotients();
  return query.prove(claim, solver);
}

/// The worse of two verdicts. The second is not sought if the first refutes.
template <typename Second>
Verdict both(const Verdict& first, const Second& second) {
  if (first.status == Verdict::Status::Refuted) return first;
  const Verdict other = second();
  return other.status == Verdict::Status::Proven ? first : other;
}

Verdict check(const Rewrite& step, const Expression& whole, const Predicate& facts,
              Solver& solver) {
  Verdict part = check_part(step, solver);
  if (whole == step.before && step.result == step.after && step.facts == facts) return part;
  return both(part, [&] { return check_whole(step, whole, facts, solver); });
}

std::string all_within_bounds(Query& query, const Substitution& defined) {
  std::vector<std::string> formulas;
  for (const auto& entry : defined) formulas.push_back(query.within_bounds(entry.first));
  return smt::all(formulas);
}

std::string all_equal(Query& query, const Substitution& pairs) {
  std::vector<std::string> formulas;
  for (const auto& [variable, value] : pairs) formulas.push_back(query.same(variable, value));
  return smt::all(formulas);
}

/// Each old iteration that does something is a new one, which does the same.
Verdict check_forwards(const RangeStep& step, Solver& solver) {
  Query query;
  for (const Index& loop : step.before.loops) query.term(loop);
  for (const auto& [loop, value] : step.inverse) query.define(loop, value);
  const std::string active = query.formula(step.before.guard);
  const std::string exists = all_within_bounds(query, step.inverse);
  std::vector<std::string> claims = {exists, query.formula(step.after.guard)};
  // Many old iterations become one only where a loop is removed.
  if (!step.inverse.empty()) claims.push_back(all_equal(query, step.substitution));
  for (size_t k = 0; k < step.before.accesses.size(); ++k) {
    const Access& before = step.before.accesses[k];
    const Access& after = step.after.accesses.at(k);
    query.assume(query.divisors_are_positive(before.address));
    query.assume(query.divisors_are_positive(before.valid));
    claims.push_back(query.same(before.valid, after.valid));
    claims.push_back(
        smt::implies(query.formula(before.valid), query.same(before.address, after.address)));
  }
  const std::string idle =
      smt::implies(exists, smt::call("not", {query.formula(step.after.guard)}));
  return query.prove(smt::call("ite", {active, smt::all(claims), idle}), solver);
}

/// Each new iteration is an old one, and no two are the same.
Verdict check_backwards(const RangeStep& step, Solver& solver) {
  Query query;
  for (const Index& loop : step.after.loops) query.term(loop);
  for (const auto& [loop, value] : step.substitution) query.define(loop, value);
  const std::string exists = all_within_bounds(query, step.substitution);
  return query.prove(smt::all({exists, all_equal(query, step.inverse)}), solver);
}

}  // namespace

struct Verifier::State {
  explicit State(Timeout timeout) : solver(timeout) {}

  Solver solver;
  int64_t proven = 0;
  std::vector<std::string> unchecked;
  absl::flat_hash_set<Claim> settled;
};

Verifier::Verifier(Timeout timeout) : state_(std::make_unique<State>(timeout)) {
  verifiers.push_back(this);
}

Verifier::~Verifier() { std::erase(verifiers, this); }

Verifier* Verifier::current() { return verifiers.empty() ? nullptr : verifiers.back(); }

int64_t Verifier::proven() const { return state_->proven; }

const std::vector<std::string>& Verifier::unchecked() const { return state_->unchecked; }

Solver& Verifier::solver() { return state_->solver; }

void Verifier::record(const Verdict& verdict, const std::function<std::string()>& what,
                      int64_t count) {
  if (verdict.status == Verdict::Status::Refuted) {
    throw ProofError(what() + ": " + to_string(verdict));
  }
  if (verdict.status == Verdict::Status::Proven) {
    state_->proven += count;
  } else {
    state_->unchecked.push_back(what());
  }
}

void Verifier::on_derivation(const Derivation& derivation) {
  const Expression* whole = &derivation.start;
  for (const Rewrite& step : derivation.steps) {
    Claim claim{{*whole, step.result, derivation.facts, step.before, step.after, step.facts}};
    if (!state_->settled.contains(claim)) {
      record(check(step, *whole, derivation.facts, solver()), [&] {
        return "rule " + std::string(step.rule) + " rewrote " + text_of(step.before) + " as " +
               text_of(step.after) +
               (step.facts.is_true() ? "" : " where " + to_string(step.facts));
      });
      state_->settled.insert(std::move(claim));
    }
    whole = &step.result;
  }
}

void Verifier::on_range_step(const RangeStep& step) {
  const Verdict verdict =
      both(check_backwards(step, solver()), [&] { return check_forwards(step, solver()); });
  record(verdict, [&] {
    return "step " + std::string(step.name) + " changed the loops " + text_of(step.before.loops) +
           " to " + text_of(step.after.loops);
  });
}

}  // namespace quorem::symbolic
