#pragma once

#include <span>
#include <vector>

#include "core/ops/equations/scope/scope.h"

// Evaluates the right-hand side of an equation. Each tensor has an axis for each coordinate in
// scope, of size 1 where it does not depend on that coordinate.

namespace quorem::equations {

/// What all the statements of one `let` share.
struct Setting {
  const Text& text;
  Device device;
  /// The dtype of floats that are computed from scalars and integers alone.
  DType floats = DType::Float32;
};

/// The points at which a statement is evaluated.
struct Frame {
  /// The first axes of every tensor.
  std::vector<Index> coordinates;
  /// The statement's own coordinates, in terms of those.
  symbolic::Substitution values;
  /// Where the value is used.
  Predicate facts;
  /// Whether to check the roles and the bounds of each read.
  bool is_checked = true;
};

/// Stands for the tensors that a recurrence is defining.
class Recursion {
 public:
  virtual ~Recursion() = default;

  virtual bool is_read_by(const Syntax& syntax) const = 0;
  /// The value of an Access to one of them, over `coordinates`. It is used where `element` is
  /// valid.
  virtual Tensor read(const Syntax& access, const symbolic::Position& element,
                      std::span<const Index> coordinates) = 0;
  /// Brings in a value that reads none of them.
  virtual Tensor bring_in(const Tensor& value) = 0;
};

/// The tensor that an equation defines by itself.
Tensor evaluate(const Setting& setting, const Scope& scope, const Syntax& right);

Operand evaluate(const Setting& setting, const Scope& scope, const Syntax& right,
                 const Frame& frame, Recursion* recursion = nullptr);

}  // namespace quorem::equations
