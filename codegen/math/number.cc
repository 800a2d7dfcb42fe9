#include "codegen/math/number.h"

#include <array>
#include <cmath>
#include <initializer_list>
#include <stdexcept>
#include <utility>
#include <vector>

#include "codegen/math/division.h"

namespace quorem::codegen {
namespace {

/// Plain numbers among `operands` take the dtype of the others. `values` go before them.
Number apply(Opcode opcode, std::initializer_list<Operand> operands, Values values = {}) {
  for (const Operand& candidate : operands) {
    const std::optional<Number>& model = candidate.number();
    if (!model) continue;
    values.reserve(values.size() + operands.size());
    for (const Operand& operand : operands) values.push_back(operand.like(*model).value());
    return model->with(model->builder().apply(opcode, std::move(values)));
  }
  throw std::logic_error("no operand settles the dtype");
}

bool has_exact_division(Number x) {
  const Target& target = x.builder().target();
  return !target.is_gpu() || target.gpu.divides_exactly || !is_floating(x.dtype());
}

}  // namespace

Number Number::constant(double value) const {
  return with(builder_->constant(Literal::from_double(dtype(), value)));
}

Number Number::pattern(uint64_t bits) const {
  const int spare = dtype() == DType::Bool ? 63 : 64 - (8 * itemsize(dtype()));
  return with(builder_->constant({dtype(), bits << spare >> spare}));
}

Number operator+(const Operand& left, const Operand& right) {
  return apply(Opcode::Add, {left, right});
}
Number operator-(const Operand& left, const Operand& right) {
  return apply(Opcode::Subtract, {left, right});
}
Number operator*(const Operand& left, const Operand& right) {
  return apply(Opcode::Multiply, {left, right});
}
Number operator/(const Operand& left, const Operand& right) {
  const std::optional<Number>& model = left.number() ? left.number() : right.number();
  if (!model || has_exact_division(*model)) return apply(Opcode::Divide, {left, right});
  return rounded_quotient(left.like(*model), right.like(*model));
}
Number operator<<(const Operand& left, const Operand& right) {
  return apply(Opcode::ShiftLeft, {left, right});
}
Number operator>>(const Operand& left, const Operand& right) {
  return apply(Opcode::ShiftRight, {left, right});
}

Number operator&(Number left, Number right) { return apply(Opcode::And, {left, right}); }
Number operator|(Number left, Number right) { return apply(Opcode::Or, {left, right}); }
Number operator^(Number left, Number right) { return apply(Opcode::Xor, {left, right}); }
Number operator&(Number left, uint64_t bits) { return left & left.pattern(bits); }
Number operator|(Number left, uint64_t bits) { return left | left.pattern(bits); }
Number operator^(Number left, uint64_t bits) { return left ^ left.pattern(bits); }

Number operator==(Number left, const Operand& right) { return apply(Opcode::Equal, {left, right}); }
Number operator!=(Number left, const Operand& right) {
  return apply(Opcode::NotEqual, {left, right});
}
Number operator<(Number left, const Operand& right) { return apply(Opcode::Less, {left, right}); }
Number operator<=(Number left, const Operand& right) {
  return apply(Opcode::LessEqual, {left, right});
}
Number operator>(Number left, const Operand& right) { return apply(Opcode::Less, {right, left}); }
Number operator>=(Number left, const Operand& right) {
  return apply(Opcode::LessEqual, {right, left});
}

Number operator-(Number x) {
  if (!is_floating(x.dtype())) return 0 - x;
  return (x.bits() ^ (uint64_t{1} << (8 * itemsize(x.dtype()) - 1))).bitcast(x.dtype());
}

Number operator~(Number x) { return x ^ ~uint64_t{0}; }

Number multiply_add(const Operand& a, const Operand& b, const Operand& c) {
  return apply(Opcode::MultiplyAdd, {a, b, c});
}

Number lesser(const Operand& a, const Operand& b) { return apply(Opcode::Min, {a, b}); }
Number greater(const Operand& a, const Operand& b) { return apply(Opcode::Max, {a, b}); }

Number select(Number condition, const Operand& yes, const Operand& no) {
  return apply(Opcode::Select, {yes, no}, {condition.value()});
}

Number if_any(Number needed, const std::function<Number()>& repair, Number usual) {
  Builder& builder = usual.builder();
  return usual.with(builder.branch(
      builder.apply(Opcode::Any, {needed.value()}), [&] { return Values{repair().value()}; },
      [&] { return Values{usual.value()}; })[0]);
}

Number absolute(Number x) {
  if (is_signed_integer(x.dtype())) return greater(x, -x);
  if (!is_floating(x.dtype())) return x;
  return (x.bits() & (~uint64_t{0} >> (65 - 8 * itemsize(x.dtype())))).bitcast(x.dtype());
}

Number square_root(Number x) {
  if (!has_exact_division(x)) return rounded_square_root(x);
  const Number root = apply(Opcode::SquareRoot, {x});
  // SPIR-V leaves the root of a negative number undefined.
  return x.builder().target().is_gpu() ? select(x < 0.0, std::nan(""), root) : root;
}

Number clamp(Number x, double lower, double upper) { return lesser(upper, greater(lower, x)); }

Number with_sign(Number magnitude, Number sign) {
  return (magnitude.bits() | (sign.bits() & sign.format().sign_mask())).bitcast(sign.dtype());
}

Number times_sign(Number x, Number sign) {
  return (x.bits() ^ (sign.bits() & x.format().sign_mask())).bitcast(x.dtype());
}

Number polynomial(Number x, std::span<const double> single, std::span<const double> wide) {
  const std::span<const double> coefficients = x.format().is_single ? single : wide;
  Number sum = x.constant(coefficients.back());
  for (size_t k = coefficients.size() - 1; k-- > 0;) sum = multiply_add(sum, x, coefficients[k]);
  return sum;
}

Number short_polynomial(Number x, std::span<const double> single, std::span<const double> wide) {
  const std::span<const double> coefficients = x.format().is_single ? single : wide;
  std::array<std::vector<double>, 2> halves;
  for (size_t power = 0; power < coefficients.size(); ++power) {
    halves[power % 2].push_back(coefficients[power]);
  }
  const Number square = x * x;
  const Number odd = polynomial(square, halves[1], halves[1]);
  return multiply_add(odd, x, polynomial(square, halves[0], halves[0]));
}

Pair exact_sum(Number large, Number small) {
  const Number sum = large + small;
  return {sum, small - (sum - large)};
}

Pair split(Number x) {
  const int low_bits = (x.format().fraction_bits / 2) + 1;
  const Number high = (x.bits() & (~uint64_t{0} << low_bits)).bitcast(x.dtype());
  return {high, x - high};
}

Pair exact_product(Number a, Number b) {
  const Number product = a * b;
  if (a.builder().target().fused_multiply_add) return {product, multiply_add(a, b, -product)};
  const auto [a_high, a_low] = split(a);
  const auto [b_high, b_low] = split(b);
  return {product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low};
}

}  // namespace quorem::codegen
