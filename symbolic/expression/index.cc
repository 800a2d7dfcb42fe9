#include "quorem/symbolic/index.h"

#include <algorithm>
#include <stdexcept>

#include "symbolic/expression/linear.h"
#include "symbolic/expression/polynomial.h"

namespace quorem::symbolic {
namespace {

Index shifted(const Index& index, int64_t amount) {
  const int64_t offset = checked_add(index.offset(), amount);
  return index.is_constant() ? offset : IndexNode::of(index)->share(offset);
}

Index add_scaled(const Index& left, const Index& right, int64_t factor) {
  if (right.is_constant()) return shifted(left, checked_multiply(right.offset(), factor));
  if (left.is_constant() && factor == 1) return shifted(right, left.offset());
  Linear sum(left);
  sum.add(right, factor);
  return sum.build();
}

Index extremum(Kind kind, const Index& left, const Index& right) {
  if (IndexNode::of(left) == IndexNode::of(right)) {
    return (left.offset() < right.offset()) == (kind == Kind::Minimum) ? left : right;
  }
  return Index::compare(left, right) > 0 ? IndexNode::atom(kind, left, right)
                                         : IndexNode::atom(kind, right, left);
}

}  // namespace

Index Index::variable(std::string_view name, const Index& lower, const Index& upper) {
  return IndexNode::atom(Kind::Variable, lower, upper, 0, name);
}

Kind Index::kind() const {
  if (is_constant()) return Kind::Constant;
  return offset_ == 0 ? IndexNode::of(*this)->kind : Kind::Sum;
}

std::span<const Term> Index::terms() const {
  if (is_constant()) return {};
  return IndexNode::of(*this)->terms;
}

std::span<const Index> Index::operands() const {
  if (is_constant() || kind() == Kind::Sum) {
    throw std::invalid_argument(to_string(*this) + " is not an atom");
  }
  return std::span(IndexNode::of(*this)->operands).first(kind() == Kind::Select ? 3 : 2);
}

const std::string& Index::name() const {
  if (kind() != Kind::Variable)
    throw std::invalid_argument(to_string(*this) + " is not a variable");
  return IndexNode::of(*this)->name;
}

std::strong_ordering Index::compare(const Index& left, const Index& right) {
  const auto order = compare_structure(IndexNode::of(left), IndexNode::of(right));
  return order != 0 ? order : left.offset_ <=> right.offset_;
}

Index operator+(const Index& left, const Index& right) { return add_scaled(left, right, 1); }

Index operator-(const Index& left, const Index& right) { return add_scaled(left, right, -1); }

Index operator-(const Index& operand) { return add_scaled(0, operand, -1); }

Index operator*(const Index& left, const Index& right) {
  if (left.is_constant()) return add_scaled(0, right, left.offset());
  if (right.is_constant()) return add_scaled(0, left, right.offset());
  return multiply_out(left, right);
}

Index floor_divide(const Index& numerator, const Index& divisor) {
  if (divisor.is_constant()) {
    if (divisor == 0) throw std::invalid_argument("an index's divisor must not be zero");
    if (divisor.offset() < 0) return floor_divide(-numerator, -divisor);
    if (divisor == 1) return numerator;
    if (numerator.is_constant()) return floor_quotient(numerator.offset(), divisor.offset());
  }
  return IndexNode::atom(Kind::Quotient, numerator, divisor);
}

Index ceil_divide(const Index& numerator, const Index& divisor) {
  if (divisor.is_constant() && divisor.offset() < 0) return ceil_divide(-numerator, -divisor);
  if (numerator.is_constant() && divisor.is_constant() && divisor.offset() > 0) {
    return ceil_quotient(numerator.offset(), divisor.offset());
  }
  return floor_divide(numerator + (divisor - 1), divisor);
}

Index remainder(const Index& numerator, const Index& divisor) {
  if (numerator.is_constant() && divisor.is_constant() && divisor.offset() > 0) {
    return floor_remainder(numerator.offset(), divisor.offset());
  }
  return numerator - divisor * floor_divide(numerator, divisor);
}

Index signed_floor_divide(const Index& numerator, const Index& divisor) {
  const Interval range = plain_range(divisor);
  if (range.lower > 0) return floor_divide(numerator, divisor);
  if (range.upper < 0) return floor_divide(-numerator, -divisor);
  if (numerator == 0 || divisor == 0) return 0;
  return IndexNode::atom(Kind::SignedQuotient, numerator, divisor);
}

Index signed_remainder(const Index& numerator, const Index& divisor) {
  if (divisor.is_constant() && divisor != 0) return remainder(numerator, divisor);
  return numerator - divisor * signed_floor_divide(numerator, divisor);
}

Index minimum(const Index& left, const Index& right) {
  return extremum(Kind::Minimum, left, right);
}

Index maximum(const Index& left, const Index& right) {
  return extremum(Kind::Maximum, left, right);
}

Index combine(Kind kind, const Index& first, const Index& second, const Index& third) {
  switch (kind) {
    case Kind::Quotient:
      return floor_divide(first, second);
    case Kind::SignedQuotient:
      return signed_floor_divide(first, second);
    case Kind::Product:
      return first * second;
    case Kind::Select:
      if (third.is_constant() || first == second) return third.offset() >= 0 ? first : second;
      return IndexNode::atom(kind, first, second, third);
    default:
      return extremum(kind, first, second);
  }
}

}  // namespace quorem::symbolic
