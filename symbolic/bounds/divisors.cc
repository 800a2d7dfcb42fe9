#include "symbolic/bounds/divisors.h"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <variant>
#include <vector>

#include "symbolic/expression/traversal.h"

namespace quorem::symbolic {
namespace {

/// The divisors in `expressions` that are not constants.
std::vector<Index> divisors_of(std::span<const Expression> expressions) {
  std::vector<Index> divisors;
  for (const Expression& expression : expressions) {
    const auto* index = std::get_if<Index>(&expression);
    const std::span<const Index> parts =
        index != nullptr ? std::span(index, 1) : std::get<Predicate>(expression).conditions();
    for (const IndexNode* atom : atoms_of(parts, /*with_bounds=*/true)) {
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
