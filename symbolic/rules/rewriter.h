#pragma once

#include <optional>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "quorem/symbolic/trace.h"
#include "symbolic/bounds/domain.h"

namespace quorem::symbolic {

/// The steps of a derivation so far, or null where nobody listens.
using Steps = std::vector<Rewrite>*;

/// Applies the rules, innermost atom first, until none applies. The outcome is the normal form.
class Rewriter {
 public:
  explicit Rewriter(Predicate facts);

  Index normalize(const Index& index, Steps steps);
  /// Normalises indices that are used together, also removing each quotient that is a combination
  /// of others among them. `steps` is empty, or has an entry for each index.
  void normalize_together(std::span<Index> indices, std::span<const Steps> steps);
  /// The outcome of the first rule that changes the condition `condition >= 0` or its atoms.
  /// The `result` of each step is what that condition has become.
  std::optional<Predicate> rewrite_condition(const Index& condition, Steps steps);

  /// The outcome of `simplify(start)`, which is `work()`, memoised.
  template <typename Value, typename Work>
  Value simplified(const Value& start, const Work& work) {
    auto& known = std::get<Outcomes<Value>>(simplified_);
    if (const auto found = known.find(start); found != known.end()) return found->second;
    Value result = work();
    known.emplace(start, result);
    return result;
  }

  const Predicate& facts() const { return facts_; }
  BoundsContext& domain() { return domain_; }

 private:
  template <typename Value>
  using Outcomes = absl::flat_hash_map<Value, Value, std::hash<Value>>;

  std::optional<Predicate> derive_condition(const Index& condition, Steps steps);
  bool remove_dependent_quotient(std::span<Index> indices, std::span<const Steps> steps);
  void use_equalities(Index& index, Steps steps);
  std::optional<Predicate> decide_exhaustively(const Index& condition, Rewrite* record);
  bool is_known_normal(const Index& index) const;
  Index normalize_sum(const Index& index);
  Index normalize_atom(const Index& atom);
  Index normalize_stepwise(Index index, std::vector<Rewrite>& steps);

  Predicate facts_;
  BoundsContext domain_;
  /// Each atom, kept alive, and its normal form.
  absl::flat_hash_map<const IndexNode*, std::pair<Index, Index>> done_;
  absl::flat_hash_map<Index, std::optional<Predicate>, std::hash<Index>> conditions_;
  std::tuple<Outcomes<Index>, Outcomes<Predicate>> simplified_;
};

/// Puts the coordinates of one element in normal form, in which they share their quotients, and
/// tells the listeners.
void normalize_coordinates(std::span<Index> coordinates, Rewriter& rewriter);

/// The normal form of a conjunction.
Predicate normalize(const Predicate& predicate, Rewriter& rewriter, Steps steps);

/// What `simplify` gives, with no word to the listeners.
Expression simplest_normal_form(const Expression& expression, Rewriter& rewriter, Steps steps);

/// `expression`, where each signed quotient whose divisor has one sign wherever `facts` hold has
/// become a plain quotient. Such a quotient must not be used where they do not.
Expression settle_signs(const Expression& expression, const Predicate& facts, Steps steps);
/// The same for the facts themselves.
Predicate settle_signs(const Predicate& facts);

/// Of the forms that each quotient has by `extract-multiple` and `mirror`, picks the one with the
/// fewest operators. `index` is in normal form. Quotients that `facts` hold stay as they are.
Index shorten(const Index& index, const Predicate& facts, Steps steps);

}  // namespace quorem::symbolic
