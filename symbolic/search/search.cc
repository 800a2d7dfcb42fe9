// Best-first search for the shortest text. The normal form is where equal things look alike, but it
// may be long: it has `513*x // 512 - 3*(171*x // 512)` for `x % 512 % 3`.

#include "symbolic/search/search.h"

#include <algorithm>
#include <queue>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "quorem/symbolic/formula.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/bounds/divisors.h"
#include "symbolic/bounds/overflow.h"
#include "symbolic/expression/logic.h"
#include "symbolic/expression/traversal.h"
#include "symbolic/process/interruption.h"
#include "symbolic/rules/cases.h"
#include "symbolic/rules/listeners.h"
#include "symbolic/rules/memo.h"
#include "symbolic/search/definedness.h"
#include "symbolic/search/moves.h"
#include "symbolic/text/writer.h"

namespace quorem::symbolic {
namespace {

/// A round ends after this many forms are expanded with no gain.
constexpr int kPatience = 12;
/// How many operators longer than the best a form may be, and still be expanded.
constexpr int64_t kLongestDetour = 3;
/// The terms of all the forms that one round may write.
constexpr int64_t kMostWork = 40000;
constexpr int64_t kLargestSearched = 1000;
constexpr int kMostRounds = 16;

bool is_within(Complexity cost, Complexity limit) {
  return cost.divisions <= limit.divisions && cost.operators <= limit.operators;
}

int64_t weight_of(Complexity cost) { return cost.operators + 2 * cost.divisions; }

int64_t size_of(const Expression& expression) {
  int64_t size = 1;
  for (const Index& index : indices_of(expression)) size = add_upper(size, 1, written_size(index));
  return size;
}

/// Whether the text of `expression` never divides by zero where `where` holds. Its value would be
/// right all the same, but Python would raise.
bool is_defined(const Expression& expression, const Predicate& where) {
  if (where.is_false() || !contains(folded(expression), kinds_of(Kind::SignedQuotient)))
    return true;
  try {
    const Predicate needed = where_defined(Formula(expression));
    return std::ranges::all_of(needed.conditions(), [&](const Index& condition) {
      return std::ranges::count(where.conditions(), condition) != 0 ||
             never_negative(condition, where.conditions());
    });
  } catch (const std::overflow_error&) {
    return false;
  }
}

struct ExpressionHash {
  size_t operator()(const Expression& expression) const {
    return std::visit([](const auto& value) { return value.hash(); }, expression);
  }
};

/// One search, from an expression and from its normal form.
class Round final : public Frontier {
 public:
  Round(const Expression& start, Complexity limit, const Predicate& defined, Rewriter& rewriter,
        Samples& samples)
      : start_(start), limit_(limit), defined_(defined), rewriter_(rewriter), samples_(samples) {}

  /// Anything shorter than the limit wins. Of the forms that only meet it, the normal form does.
  Expression run(Steps steps) {
    Candidate normal{start_};
    normal.value =
        simplest_normal_form(start_, rewriter_, steps == nullptr ? nullptr : &normal.steps);
    add(std::move(normal));
    if (!forms_.empty() && is_within(forms_[0].cost, limit_) &&
        is_defined(forms_[0].candidate.value, defined_)) {
      best_ = 0;
    }
    add({start_});
    if (size_of(start_) <= kLargestSearched) explore();
    if (best_ < 0) return start_;
    if (steps != nullptr) collect_steps(best_, *steps);
    return forms_[best_].candidate.value;
  }

  Complexity best_cost() const { return best_ < 0 ? limit_ : forms_[best_].cost; }

  bool is_spent() const override { return work_ > kMostWork; }

  bool is_new(const Expression& value) const override { return !reached_.contains(value); }

  void add(Candidate candidate) override {
    const Expression& value = candidate.value;
    if (!is_new(value) || (candidate.guess && !guessed_.insert(value).second)) return;
    if (!stays_computable(folded(start_), folded(value)) ||
        brings_doubtful_divisor(start_, value, rewriter_.domain())) {
      return;
    }
    work_ = add_upper(work_, 1, size_of(value));
    const Complexity cost = written_cost(value);
    const bool is_best =
        is_within(cost, limit_) && cost < best_cost() && is_defined(value, defined_);
    if (candidate.guess && is_best && !confirm(candidate)) return;
    if (!candidate.guess) reached_.insert(value);
    const int number = static_cast<int>(forms_.size());
    queue_.emplace(weight_of(cost), size_of(value), number);
    forms_.push_back({std::move(candidate), cost, expanding_});
    if (is_best) {
      best_ = number;
      idle_ = 0;
    }
  }

 private:
  struct Form {
    Candidate candidate;
    Complexity cost;
    int parent = -1;
  };
  using Rank = std::tuple<int64_t, int64_t, int>;

  bool confirm(Candidate& candidate) {
    work_ += 8 * size_of(candidate.value);
    return prove_guess(candidate, rewriter_);
  }

  void explore() {
    // The start is always expanded, since its parts may be all that can be shortened.
    expand(static_cast<int>(forms_.size()) - 1);
    while (!queue_.empty() && idle_ < kPatience && !is_spent() && best_cost().operators > 0) {
      const auto [weight, size, number] = queue_.top();
      queue_.pop();
      if (weight > weight_of(best_cost()) + kLongestDetour) return;
      Candidate& candidate = forms_[number].candidate;
      if (candidate.guess) {
        if (!is_new(candidate.value) || !confirm(candidate)) continue;
        reached_.insert(candidate.value);
      }
      expand(number);
    }
  }

  void expand(int number) {
    if (!expanded_.insert(number).second) return;
    process::check_interruption();
    ++idle_;
    expanding_ = number;
    const Expression value = forms_[number].candidate.value;
    Moves moves(value, rewriter_, samples_, *this);
    propose_moves(moves);
  }

  void collect_steps(int number, std::vector<Rewrite>& steps) const {
    std::vector<int> path;
    for (; number >= 0; number = forms_[number].parent) path.push_back(number);
    for (auto next = path.rbegin(); next != path.rend(); ++next) {
      const std::vector<Rewrite>& own = forms_[*next].candidate.steps;
      steps.insert(steps.end(), own.begin(), own.end());
    }
  }

  const Expression& start_;
  Complexity limit_;
  const Predicate& defined_;
  Rewriter& rewriter_;
  Samples& samples_;
  std::vector<Form> forms_;
  std::priority_queue<Rank, std::vector<Rank>, std::greater<>> queue_;
  absl::flat_hash_set<Expression, ExpressionHash> reached_;
  absl::flat_hash_set<Expression, ExpressionHash> guessed_;
  absl::flat_hash_set<int> expanded_;
  int best_ = -1;
  int expanding_ = -1;
  int idle_ = 0;
  int64_t work_ = 0;
};

/// Bounds make little of a fact that is piecewise, so its shortest form is added to it.
Predicate usable_facts(const Predicate& facts) {
  Predicate known = settle_signs(facts);
  if (!contains(folded(known), kChoices)) return known;
  const Listeners::Absence absence;
  const Expression shortest = minimize(known, written_cost(known), {});
  return known & simplify(std::get<Predicate>(shortest));
}

}  // namespace

Expression minimize(const Expression& expression, Complexity limit, const Predicate& facts,
                    const Predicate& defined) {
  const Memo memo;
  const Predicate known = usable_facts(facts);
  const std::shared_ptr<Rewriter> rewriter = Memo::rewriter(known);
  const Predicate safe = defined & known;
  Derivation derivation{expression, known, {}};
  const Steps steps = Listeners::present() ? &derivation.steps : nullptr;
  Expression current = settle_signs(expression, known, steps);
  // The last round finds nothing, so simplifying the result again changes nothing.
  for (int count = 0; count < kMostRounds; ++count) {
    Samples samples(indices_of(current), known);
    Round round(current, limit, safe, *rewriter, samples);
    Expression next = round.run(steps);
    limit = round.best_cost();
    if (next == current) break;
    current = std::move(next);
  }
  if (!is_within(written_cost(current), limit) || !is_defined(current, safe)) return expression;
  if (steps != nullptr) Listeners::tell(std::move(derivation));
  return current;
}

Formula simplify(const Formula& formula, const Predicate& facts) {
  const Complexity limit = complexity(formula);
  const Expression start = formula.value();
  const bool may_divide_by_zero = contains(folded(start), kinds_of(Kind::SignedQuotient));
  const Predicate defined = may_divide_by_zero ? where_defined(formula) : Predicate::never();
  const Expression best = minimize(start, limit, facts, defined);
  Formula result(with_signed_divisors(best));
  const bool is_safe = best != start || is_defined(best, defined & facts);
  return is_safe && is_within(complexity(result), limit) ? result : formula;
}

}  // namespace quorem::symbolic
