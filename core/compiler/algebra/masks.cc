#include "core/compiler/algebra/masks.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "codegen/ir/reference.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::algebra {

namespace {

using codegen::Expression;
using codegen::ExpressionPool;
using codegen::Index;
using codegen::Literal;
using codegen::Operation;
using codegen::Predicate;
using Kind = codegen::ExpressionNode::Kind;
using Operands = std::vector<Expression>;

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

bool is_literal(Expression value) { return value->kind == Kind::Constant; }

bool equals(Expression value, double number) {
  return is_literal(value) && value->literal.to_double() == number;
}

Expression truth(ExpressionPool& pool, bool value) {
  return pool.constant(Literal::from_integer(DType::Bool, value ? 1 : 0));
}

/// The value of an int32 or an int64 as an index. Tensors wrap where indices do not, so it must
/// stay well inside both.
std::optional<Index> as_index(Expression value) {
  constexpr int64_t kLargest = int64_t{1} << 30;
  if (value->dtype != DType::Int32 && value->dtype != DType::Int64) return std::nullopt;
  if (!is_literal(value) && value->kind != Kind::IndexValue) return std::nullopt;
  const Index index = is_literal(value) ? Index(value->literal.to_integer()) : value->indices[0];
  const symbolic::Interval range = bounds(index);
  return range.lower > -kLargest && range.upper < kLargest ? std::optional(index) : std::nullopt;
}

class MaskLifter {
 public:
  MaskLifter(ExpressionPool& pool, const std::function<bool(Expression)>& may_absorb)
      : pool_(pool), may_absorb_(may_absorb) {}

  Expression run(Expression root) const {
    absl::flat_hash_map<Expression, Expression> lifted;
    for (const Expression node : nodes_of(root)) {
      Operands operands;
      operands.reserve(node->operands.size());
      for (const Expression operand : node->operands) operands.push_back(lifted.at(operand));
      Expression result = node;
      if (node->kind == Kind::Apply) {
        result = lift(node->operation, node->dtype, operands);
      } else if (node->kind == Kind::Reduce && operands != node->operands) {
        result = bound_reduction(node, operands[0]);
      }
      lifted[node] = result;
    }
    return lifted.at(root);
  }

 private:
  /// `f(where(p, x, c), y) = where(p, f(x, y), f(c, y))`, if `f(c, y)` is a constant.
  Expression lift(Operation operation, DType dtype, const Operands& operands) const {
    if (const Expression folded = fold(operation, dtype, operands)) return folded;
    if (const Expression compared = fold_positions(operation, dtype, operands)) return compared;
    for (const Expression operand : operands) {
      for (const Masked& mask : as_masked(pool_, operand)) {
        const Operands hidden = sides(operands, mask.visible, &Masked::outside);
        Expression outside = fold(operation, dtype, hidden);
        if (outside == nullptr) {
          outside = absorb(operation, hidden);
          if (outside != nullptr && std::ranges::none_of(operands, may_absorb_)) continue;
        }
        if (outside == nullptr || !is_literal(outside)) continue;
        const Operands shown = sides(operands, mask.visible, &Masked::inside);
        return merge(mask.visible, lift(operation, dtype, shown), outside);
      }
    }
    return pool_.apply(operation, dtype, operands);
  }

  /// The operands on one side of a mask.
  Operands sides(Operands operands, const Predicate& visible, Expression Masked::* side) const {
    for (Expression& operand : operands) {
      for (const Masked& mask : as_masked(pool_, operand)) {
        if (mask.visible == visible) operand = mask.*side;
      }
    }
    return operands;
  }

  /// `where(p, where(q, x, c), c) = where(p and q, x, c)`.
  Expression merge(Predicate visible, Expression inside, Expression outside) const {
    for (const Masked& mask : as_masked(pool_, inside)) {
      if (mask.outside != outside) continue;
      visible = simplify(visible & mask.visible);
      inside = mask.inside;
      break;
    }
    if (inside == outside) return outside;
    if (inside == truth(pool_, true)) {
      if (outside == truth(pool_, false)) return pool_.condition(visible);
    }
    return pool_.where(visible, inside, outside);
  }

  /// Constant folding, where that gives the bits that a kernel would. Null if nothing folds.
  Expression fold(Operation operation, DType dtype, const Operands& operands) const {
    if (operation == Operation::Where) {
      if (is_literal(operands[0])) return operands[operands[0]->literal.bits != 0 ? 1 : 2];
      return operands[1] == operands[2] ? operands[1] : nullptr;
    }
    if (dtype == DType::Bool && (operation == Operation::And || operation == Operation::Or)) {
      for (const int side : {0, 1}) {
        if (!is_literal(operands[side])) continue;
        const bool decides = (operands[side]->literal.bits != 0) == (operation == Operation::Or);
        return operands[decides ? side : 1 - side];
      }
    }
    const bool is_exact =
        traits(operation).ulps == 0 ||
        (operation == Operation::Exp && equals(operands[0], kMinusInfinity)) ||
        (operation == Operation::Log && (equals(operands[0], 0) || equals(operands[0], 1)));
    if (!is_exact || !std::ranges::all_of(operands, is_literal)) return nullptr;
    std::vector<Literal> literals;
    literals.reserve(operands.size());
    for (const Expression operand : operands) literals.push_back(operand->literal);
    return pool_.constant(reference_result(operation, dtype, literals));
  }

  /// Sums and comparisons of positions become indices and conditions. Null for anything else.
  Expression fold_positions(Operation operation, DType dtype, const Operands& operands) const {
    if (operands.size() != 2) return nullptr;
    const std::optional<Index> left = as_index(operands[0]);
    const std::optional<Index> right = left ? as_index(operands[1]) : std::nullopt;
    if (!left || !right) return nullptr;
    switch (operation) {
      case Operation::Add:
        return pool_.cast(pool_.index_value(*left + *right), dtype);
      case Operation::Subtract:
        return pool_.cast(pool_.index_value(*left - *right), dtype);
      case Operation::Less:
        return pool_.condition(simplify(less(*left, *right)));
      case Operation::LessEqual:
        return pool_.condition(simplify(less_equal(*left, *right)));
      default:
        return nullptr;
    }
  }

  /// `0 * x = 0 / x = 0` and `-inf + x = -inf - x = -inf`, which hold unless the result is NaN.
  Expression absorb(Operation operation, const Operands& operands) const {
    const bool commutes = operation == Operation::Multiply || operation == Operation::Add;
    const bool scales = operation == Operation::Multiply || operation == Operation::Divide;
    if (!commutes && !scales && operation != Operation::Subtract) return nullptr;
    const double element = scales ? 0 : kMinusInfinity;
    if (!equals(operands[0], element) && !(commutes && equals(operands[1], element)))
      return nullptr;
    return pool_.constant(Literal::from_double(operands[0]->dtype, element));
  }

  /// The pool makes a mask of the identity the reduction's guard. The conditions that bound none of
  /// its loops go on outwards.
  Expression bound_reduction(Expression reduction, Expression term) const {
    const Operation operation = reduction->operation;
    const Expression neutral = pool_.constant(identity(operation, reduction->dtype));
    Predicate guard = reduction->predicate;
    for (const Masked& mask : as_masked(pool_, term)) {
      if (mask.outside != neutral) continue;
      guard = simplify(guard & mask.visible);
      term = mask.inside;
      break;
    }
    std::vector<Index> bounding;
    std::vector<Index> others;
    for (const Index& condition : guard.conditions()) {
      const auto uses = [&](const Index& loop) { return depends_on(condition, loop); };
      (std::ranges::any_of(reduction->indices, uses) ? bounding : others).push_back(condition);
    }
    return pool_.where(
        Predicate(std::move(others)),
        pool_.reduce(operation, reduction->indices, term, Predicate(std::move(bounding))), neutral);
  }

  ExpressionPool& pool_;
  const std::function<bool(Expression)>& may_absorb_;
};

}  // namespace

std::vector<Masked> as_masked(ExpressionPool& pool, Expression value) {
  const bool is_condition = value->kind == Kind::Condition;
  if (!is_condition &&
      (!value->applies(Operation::Where) || value->operands[0]->kind != Kind::Condition)) {
    return {};
  }
  const Predicate& holds = (is_condition ? value : value->operands[0])->predicate;
  const Expression taken = is_condition ? truth(pool, true) : value->operands[1];
  const Expression otherwise = is_condition ? truth(pool, false) : value->operands[2];
  std::vector<Masked> ways;
  if (is_literal(otherwise)) ways.push_back({holds, taken, otherwise});
  // A predicate is a conjunction, so only a single condition has an opposite.
  if (is_literal(taken) && holds.conditions().size() == 1) {
    ways.push_back({simplify(less(holds.conditions()[0], 0)), otherwise, taken});
  }
  return ways;
}

Expression lift_masks(ExpressionPool& pool, Expression root,
                      const std::function<bool(Expression)>& may_absorb) {
  return MaskLifter(pool, may_absorb).run(root);
}

}  // namespace quorem::algebra
