#include "symbolic/bounds/divisors.h"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "symbolic/bounds/domain.h"
#include "symbolic/expression/traversal.h"

namespace quorem::symbolic {
namespace {

/// The divisors in `expressions` that are not constants.
std::vector<Index> divisors_of(std::span<const Expression> expressions) {
  std::vector<Index> divisors;
  for (const Expression& expression : expressions) {
    for (const IndexNode* atom : atoms_of(indices_of(expression), /*with_bounds=*/true)) {
      if (atom->kind != Kind::Quotient || atom->operands[1].is_constant()) continue;
      if (std::ranges::count(divisors, atom->operands[1]) == 0)
        divisors.push_back(atom->operands[1]);
    }
  }
  return divisors;
}

}  // namespace

Predicate positive_divisors(std::span<const Expression> expressions) {
  std::vector<Index> conditions = divisors_of(expressions);
  for (Index& condition : conditions) condition = condition - 1;
  return Predicate(std::move(conditions));
}

bool brings_doubtful_divisor(const Expression& before, const Expression& after,
                             BoundsContext& domain) {
  const std::vector<Index> old = divisors_of({&before, 1});
  return std::ranges::any_of(divisors_of({&after, 1}), [&](const Index& divisor) {
    return std::ranges::count(old, divisor) == 0 && !domain.never_negative(divisor - 1);
  });
}

Expression with_signed_divisors(const Expression& expression) {
  // Operands come first, so each atom finds what they have become.
  absl::flat_hash_map<const IndexNode*, Index> changed;
  const auto convert = [&](const Index& sum) {
    return map_terms(sum, [&](const Index& atom) {
      const auto found = changed.find(IndexNode::of(atom));
      return found == changed.end() ? atom : found->second;
    });
  };
  for (const IndexNode* atom : atoms_of(indices_of(expression))) {
    if (atom->kind == Kind::Variable) continue;
    const auto [first, second] = atom->pair();
    changed.emplace(atom, atom->kind == Kind::Quotient
                              ? signed_floor_divide(convert(first), convert(second))
                              : map_operands(atom->share(), convert));
  }
  return map_indices(expression, convert);
}

void require_positive_divisors(std::span<const Expression> expressions, const Predicate& facts,
                               const PositivityTest& is_positive) {
  std::vector<Expression> all(expressions.begin(), expressions.end());
  all.emplace_back(facts);
  std::vector<Index> doubted = divisors_of(all);
  const auto is_defined = [&](const Expression& expression) {
    return std::ranges::none_of(divisors_of({&expression, 1}), [&](const Index& divisor) {
      return std::ranges::count(doubted, divisor) != 0;
    });
  };
  while (!doubted.empty()) {
    std::vector<Index> conditions;
    std::ranges::copy_if(facts.conditions(), std::back_inserter(conditions), is_defined);
    const Predicate known(std::move(conditions));
    const auto passed = std::ranges::find_if(doubted, [&](const Index& divisor) {
      return is_defined(divisor) && is_positive(divisor, known);
    });
    if (passed == doubted.end()) {
      const std::string divisor = to_string(doubted.front());
      throw std::invalid_argument("a divisor must be positive, and " + divisor +
                                  " may not be; bound its variables, or add the condition " +
                                  divisor + " >= 1");
    }
    doubted.erase(passed);
  }
}

}  // namespace quorem::symbolic
