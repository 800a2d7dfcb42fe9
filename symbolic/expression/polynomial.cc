#include "symbolic/expression/polynomial.h"

#include <algorithm>
#include <iterator>
#include <vector>

#include "symbolic/expression/linear.h"

namespace quorem::symbolic {
namespace {

/// Multiplying out grows exponentially, so text such as `(a+b+c)*(a+b+c)*...` must be stopped.
constexpr size_t kMaxTerms = 4096;

/// A graded monomial order: by degree and then by factors. Multiplication preserves it.
bool monomial_precedes(const Term& left, const Term& right) {
  const Factors a = factors_of(IndexNode::of(left.atom));
  const Factors b = factors_of(IndexNode::of(right.atom));
  if (a.size() != b.size()) return a.size() < b.size();
  return std::lexicographical_compare(a.rbegin(), a.rend(), b.rbegin(), b.rend(), precedes);
}

}  // namespace

Factors factors_of(const IndexNode* atom) {
  Factors factors;
  for (; atom->kind == Kind::Product; atom = IndexNode::of(atom->operands[0])) {
    factors.push_back(IndexNode::of(atom->operands[1]));
  }
  factors.push_back(atom);
  std::ranges::reverse(factors);
  return factors;
}

Index monomial(Factors factors) {
  if (factors.empty()) return 1;
  std::ranges::sort(factors, precedes);
  Index product = factors[0]->share();
  for (size_t k = 1; k < factors.size(); ++k) {
    product = IndexNode::atom(Kind::Product, product, factors[k]->share());
  }
  return product;
}

Index multiply_out(const Index& left, const Index& right) {
  if (left.terms().size() * right.terms().size() > kMaxTerms) {
    throw std::overflow_error("a product of index expressions has too many terms");
  }
  std::vector<Index> monomials;
  Linear product;
  product.add(left, right.offset());
  for (const Term& b : right.terms()) {
    product.add(b.atom, checked_multiply(left.offset(), b.coefficient));
    for (const Term& a : left.terms()) {
      Factors factors = factors_of(IndexNode::of(a.atom));
      std::ranges::copy(factors_of(IndexNode::of(b.atom)), std::back_inserter(factors));
      monomials.push_back(monomial(std::move(factors)));
      product.add(monomials.back(), checked_multiply(a.coefficient, b.coefficient));
    }
  }
  return product.build();
}

Division divide_out(const Index& dividend, const Index& divisor) {
  const Term& leading = *std::ranges::max_element(divisor.terms(), monomial_precedes);
  const Factors wanted = factors_of(IndexNode::of(leading.atom));
  Division division{0, dividend};
  while (true) {
    const Term* greatest = nullptr;
    for (const Term& term : division.rest.terms()) {
      if (term.coefficient % leading.coefficient == 0 &&
          std::ranges::includes(factors_of(IndexNode::of(term.atom)), wanted, precedes) &&
          (greatest == nullptr || monomial_precedes(*greatest, term))) {
        greatest = &term;
      }
    }
    if (greatest == nullptr) return division;
    Factors others;
    std::ranges::set_difference(factors_of(IndexNode::of(greatest->atom)), wanted,
                                std::back_inserter(others), precedes);
    const Index step = greatest->coefficient / leading.coefficient * monomial(std::move(others));
    division = {division.quotient + step, division.rest - step * divisor};
  }
}

std::optional<Index> divide_exactly(const Index& dividend, const Index& divisor) {
  if (!divisor.is_constant()) {
    const Division division = divide_out(dividend, divisor);
    return division.rest == 0 ? std::optional(division.quotient) : std::nullopt;
  }
  const int64_t value = divisor.offset();
  if (value == -1) return -dividend;
  Linear quotient(dividend);
  if (value == 0 || quotient.content() % value != 0 || quotient.offset % value != 0) {
    return std::nullopt;
  }
  quotient.offset /= value;
  for (Addend& addend : quotient.addends) addend.coefficient /= value;
  return quotient.build();
}

}  // namespace quorem::symbolic
