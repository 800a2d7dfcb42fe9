#include "core/ir/lowering/parts.h"

#include <utility>

namespace quorem::graph::lowering {

Real Real::add(Primitive primitive, DType dtype, Shape shape,
               const std::vector<Real>& operands) const {
  Step step{std::move(primitive), dtype, std::move(shape), {}, emitter_->provenance};
  for (const Real& operand : operands) step.operands.push_back(operand.number_);
  return {*emitter_, emitter_->builder.add(std::move(step))};
}

Real Real::filled(double value) const {
  return {*emitter_,
          emitter_->builder.constant(codegen::Literal::from_double(dtype(), value), shape())};
}

Real Real::move(const symbolic::Movement& movement) const {
  return {*emitter_, emitter_->builder.move(number_, movement)};
}

Real Real::narrow(int axis, const Index& start, const Index& count) const {
  symbolic::Shrink shrink;
  for (const Index& size : step().shape) shrink.ranges.emplace_back(0, size);
  shrink.ranges[axis] = {start, start + count};
  return move(shrink);
}

std::optional<Real> Real::negated() const {
  if (step().primitive != Primitive(Elementwise{Operation::Negate})) return std::nullopt;
  return Real(*emitter_, step().operands[0]);
}

Real compute(Operation operation, const Real& x) {
  return x.add(Elementwise{operation}, x.dtype(), x.shape(), {x});
}

Real compute(Operation operation, const Term& x, const Term& y) {
  const Real left = x.beside(y);
  return left.add(Elementwise{operation}, is_comparison(operation) ? DType::Bool : left.dtype(),
                  left.shape(), {left, y.beside(x)});
}

Real where(const Real& condition, const Term& x, const Term& y) {
  const Real taken = x.beside(y);
  return taken.add(Elementwise{Operation::Where}, taken.dtype(), taken.shape(),
                   {condition, taken, y.beside(x)});
}

Real operator-(const Real& x) {
  const std::optional<Real> positive = x.negated();
  return positive ? *positive : compute(Operation::Negate, x);
}

Real operator+(const Term& x, const Term& y) {
  if (const auto positive = y.beside(x).negated())
    return compute(Operation::Subtract, x, *positive);
  if (const auto positive = x.beside(y).negated())
    return compute(Operation::Subtract, y, *positive);
  return compute(Operation::Add, x, y);
}

Real operator-(const Term& x, const Term& y) {
  const std::optional<Real> positive = y.beside(x).negated();
  return positive ? x + *positive : compute(Operation::Subtract, x, y);
}

Real interleave(const Parts& z) {
  Shape shape = z.re.shape();
  const auto last = static_cast<int>(shape.size());
  shape.emplace_back(1);
  const std::vector columns = {z.re.reshape(shape), z.im.reshape(shape)};
  shape.back() = 2;
  return z.re.add(Stack{{last}}, z.re.dtype(), shape, columns);
}

Parts deinterleave(const Real& pairs, int axis, const Shape& shape) {
  return {pairs.narrow(axis, 0, 1).reshape(shape), pairs.narrow(axis, 1, 1).reshape(shape)};
}

}  // namespace quorem::graph::lowering
