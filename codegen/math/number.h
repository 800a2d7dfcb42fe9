#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "codegen/ir/kernel/builder.h"

namespace quorem::codegen {

/// The layout of float32 or float64.
struct FloatFormat {
  explicit FloatFormat(DType dtype)
      : is_single(dtype == DType::Float32),
        width(8 * itemsize(dtype)),
        fraction_bits(codegen::fraction_bits(dtype)),
        bias(exponent_bias(dtype)) {}

  uint64_t sign_mask() const { return uint64_t{1} << (width - 1); }
  uint64_t fraction_mask() const { return (uint64_t{1} << fraction_bits) - 1; }
  uint64_t exponent_mask() const { return sign_mask() - 1 - fraction_mask(); }

  bool is_single;
  int width;
  int fraction_bits;
  int bias;
};

/// An SSA value together with its builder, so that generating arithmetic reads like a formula. Each
/// operator emits one instruction, and a plain number beside a Number becomes a constant of that
/// Number's dtype.
class Number {
 public:
  Number(Builder& builder, Value value) : builder_(&builder), value_(value) {}

  Builder& builder() const { return *builder_; }
  Value value() const { return value_; }
  DType dtype() const { return value_.type.dtype; }
  int lanes() const { return value_.type.lanes; }
  FloatFormat format() const { return FloatFormat(dtype()); }

  /// Another value of the same builder.
  Number with(Value value) const { return {*builder_, value}; }
  /// Scalar constants of this dtype.
  Number constant(double value) const;
  Number pattern(uint64_t bits) const;

  Number convert(DType dtype) const { return with(builder_->convert(value_, dtype)); }
  Number bitcast(DType dtype) const { return with(builder_->bitcast(value_, dtype)); }
  Number broadcast(int lanes) const { return with(builder_->broadcast(value_, lanes)); }
  /// As an unsigned integer.
  Number bits() const { return bitcast(unsigned_integer(itemsize(dtype()))); }

 private:
  Builder* builder_;
  Value value_;
};

/// A Number, or a plain number that takes the dtype of the Number beside it.
class Operand {
 public:
  Operand(Number number) : number_(number) {}  // NOLINT(google-explicit-constructor)
  Operand(double value) : value_(value) {}     // NOLINT(google-explicit-constructor)
  Operand(int value) : value_(value) {}        // NOLINT(google-explicit-constructor)

  const std::optional<Number>& number() const { return number_; }
  Number like(Number model) const { return number_ ? *number_ : model.constant(value_); }

 private:
  std::optional<Number> number_;
  double value_ = 0;
};

Number operator+(const Operand& left, const Operand& right);
Number operator-(const Operand& left, const Operand& right);
Number operator*(const Operand& left, const Operand& right);
Number operator/(const Operand& left, const Operand& right);
Number operator<<(const Operand& left, const Operand& right);
Number operator>>(const Operand& left, const Operand& right);
Number operator&(Number left, Number right);
Number operator|(Number left, Number right);
Number operator^(Number left, Number right);
Number operator&(Number left, uint64_t bits);
Number operator|(Number left, uint64_t bits);
Number operator^(Number left, uint64_t bits);
Number operator==(Number left, const Operand& right);
Number operator!=(Number left, const Operand& right);
Number operator<(Number left, const Operand& right);
Number operator<=(Number left, const Operand& right);
Number operator>(Number left, const Operand& right);
Number operator>=(Number left, const Operand& right);
Number operator-(Number x);
/// Of a bool or an integer.
Number operator~(Number x);

Number multiply_add(const Operand& a, const Operand& b, const Operand& c);
/// The minimum and the maximum. Like x86's, both give `b` if either operand is NaN.
Number lesser(const Operand& a, const Operand& b);
Number greater(const Operand& a, const Operand& b);
/// At least one of `yes` and `no` is a Number.
Number select(Number condition, const Operand& yes, const Operand& no);

/// `repair()` if any lane of `needed` is set, and otherwise `usual`: for rare, costly cases.
Number if_any(Number needed, const std::function<Number()>& repair, Number usual);

Number absolute(Number x);
Number square_root(Number x);
/// Limits `x` to a range. NaN stays NaN.
Number clamp(Number x, double lower, double upper);
/// `magnitude`, whose sign bit is clear, with the sign of `sign`.
Number with_sign(Number magnitude, Number sign);
/// `x`, negated where the sign bit of `sign` is set.
Number times_sign(Number x, Number sign);
/// Evaluates a polynomial by Horner's rule, with `single` for float32 and `wide` for float64. The
/// coefficients run from the constant term up.
Number polynomial(Number x, std::span<const double> single, std::span<const double> wide);
/// The same with half the latency, by Horner's rule on its even and odd terms side by side.
Number short_polynomial(Number x, std::span<const double> single, std::span<const double> wide);

/// A double-word ("double-double") number: an unevaluated sum, with twice a float's precision.
struct Pair {
  Number high;
  Number low;
};

/// Dekker's Fast2Sum. Exact if `large` is zero or has no smaller an exponent than `small`.
Pair exact_sum(Number large, Number small);
/// TwoProduct: the rounded product and its error. Exact with a fused multiply-add, and otherwise
/// nearly so.
Pair exact_product(Number a, Number b);
/// Splits a float into high and low halves, for Dekker's product. The product of two halves is
/// exact, unless both are low ones.
Pair split(Number x);

}  // namespace quorem::codegen
