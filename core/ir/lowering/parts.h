#pragma once

#include <optional>
#include <vector>

#include "core/ir/builder.h"

// Formulas on the steps of a program under construction, written as arithmetic.

namespace quorem::graph::lowering {

using codegen::Operation;

/// A builder, and the provenance of the steps that are being added to it.
struct Emitter {
  ProgramBuilder builder;
  Provenance provenance = {};
};

/// A step whose dtype is not complex.
class Real {
 public:
  Real(Emitter& emitter, int number) : emitter_(&emitter), number_(number) {}

  int number() const { return number_; }
  /// Valid until the next step is added.
  const Step& step() const { return emitter_->builder[number_]; }
  Shape shape() const { return step().shape; }
  DType dtype() const { return step().dtype; }

  /// Another step of the same program.
  Real add(Primitive primitive, DType dtype, Shape shape, const std::vector<Real>& operands) const;
  /// A constant with this step's dtype and shape.
  Real filled(double value) const;
  Real move(const symbolic::Movement& movement) const;
  Real reshape(const Shape& shape) const { return move(symbolic::Reshape{shape}); }
  Real narrow(int axis, const Index& start, const Index& count) const;
  /// What this step negates, if it is a negation.
  std::optional<Real> negated() const;

 private:
  Emitter* emitter_;
  int number_;
};

/// A step, or a number that takes the dtype and shape of the step beside it.
class Term {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Term(Real step) : step_(step) {}
  Term(double number) : number_(number) {}
  // NOLINTEND(google-explicit-constructor)

  Real beside(const Term& other) const {
    return step_ ? *step_ : other.step_.value().filled(number_);
  }

 private:
  std::optional<Real> step_;
  double number_ = 0;
};

Real compute(Operation operation, const Real& x);
Real compute(Operation operation, const Term& x, const Term& y);
Real where(const Real& condition, const Term& x, const Term& y);

// These absorb negations, which changes no result.
Real operator-(const Real& x);
Real operator+(const Term& x, const Term& y);
Real operator-(const Term& x, const Term& y);

inline Real operator*(const Term& x, const Term& y) { return compute(Operation::Multiply, x, y); }
inline Real operator/(const Term& x, const Term& y) { return compute(Operation::Divide, x, y); }
inline Real operator<(const Term& x, const Term& y) { return compute(Operation::Less, x, y); }
inline Real operator>(const Term& x, const Term& y) { return y < x; }
inline Real operator&(const Real& x, const Real& y) { return compute(Operation::And, x, y); }
inline Real operator|(const Real& x, const Real& y) { return compute(Operation::Or, x, y); }
inline Real equals(const Term& x, const Term& y) { return compute(Operation::Equal, x, y); }

/// A complex number.
struct Parts {
  Real re;
  Real im;

  /// `i*conj(z)`.
  Parts swapped() const { return {im, re}; }
};

inline Parts operator+(const Parts& z, const Parts& w) { return {z.re + w.re, z.im + w.im}; }
inline Parts operator-(const Parts& z, const Parts& w) { return {z.re - w.re, z.im - w.im}; }
inline Parts operator*(const Parts& z, const Parts& w) {
  return {(z.re * w.re) - (z.im * w.im), (z.re * w.im) + (z.im * w.re)};
}
inline Parts operator*(const Parts& z, const Term& x) { return {z.re * x, z.im * x}; }
inline Parts where(const Real& condition, const Parts& z, const Parts& w) {
  return {where(condition, z.re, w.re), where(condition, z.im, w.im)};
}

/// The parts side by side on a new last axis, as they lie in memory.
Real interleave(const Parts& z);
/// The two elements of `axis`, each with `shape`.
Parts deinterleave(const Real& pairs, int axis, const Shape& shape);

}  // namespace quorem::graph::lowering
