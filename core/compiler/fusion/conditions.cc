#include "core/compiler/fusion/conditions.h"

#include <algorithm>
#include <stdexcept>
#include <variant>

#include "quorem/symbolic/simplify.h"
#include "symbolic/expression/logic.h"

namespace quorem::fusion {

namespace {

using codegen::Operation;
using symbolic::Index;
using symbolic::Predicate;
using Coordinates = std::vector<Index>;

/// Steps looked at before giving up, so that a long or much shared graph costs nothing.
constexpr int kMostVisits = 64;
/// Tensors wrap where indices do not, so values must stay well inside int64.
constexpr int64_t kLargestValue = int64_t{1} << 40;

class Reader {
 public:
  explicit Reader(const graph::Program& program) : program_(program) {}

  /// Whether `predicate` may have given a disjunction.
  bool has_negated() const { return has_negated_; }

  std::optional<Predicate> predicate(int number, Coordinates coordinates) {
    const graph::Step* step = behind_views(number, coordinates);
    const auto* elementwise = step ? std::get_if<graph::Elementwise>(&step->primitive) : nullptr;
    if (elementwise == nullptr) return std::nullopt;
    const Operation operation = elementwise->operation;
    has_negated_ = has_negated_ || operation == Operation::Not || operation == Operation::Or ||
                   operation == Operation::NotEqual;
    if (operation == Operation::Not) {
      const auto operand = predicate(step->operands[0], coordinates);
      return operand ? std::optional(!*operand) : std::nullopt;
    }
    if (operation == Operation::And || operation == Operation::Or) {
      const auto left = predicate(step->operands[0], coordinates);
      const auto right = left ? predicate(step->operands[1], coordinates) : std::nullopt;
      if (!left || !right) return std::nullopt;
      return operation == Operation::And ? *left & *right : *left | *right;
    }
    if (step->operands.size() != 2) return std::nullopt;
    const auto left = index(step->operands[0], coordinates);
    const auto right = left ? index(step->operands[1], coordinates) : std::nullopt;
    if (!left || !right) return std::nullopt;
    if (operation == Operation::Less) return less(*left, *right);
    if (operation == Operation::LessEqual) return less_equal(*left, *right);
    if (operation == Operation::Equal) return equal(*left, *right);
    if (operation == Operation::NotEqual) return not_equal(*left, *right);
    return std::nullopt;
  }

 private:
  /// Looks through views without padding: returns their source, and maps `coordinates` to it.
  const graph::Step* behind_views(int number, Coordinates& coordinates) {
    while (++visits_ <= kMostVisits) {
      const graph::Step& step = program_.steps[number];
      const auto* move = std::get_if<graph::Move>(&step.primitive);
      if (move == nullptr) return &step;
      if (symbolic::pads(move->movement)) break;
      number = step.operands[0];
      coordinates =
          simplify(pull_back(move->movement, program_.steps[number].shape, {coordinates, {}}))
              .coordinates;
    }
    return nullptr;
  }

  std::optional<Index> index(int number, Coordinates coordinates) {
    const graph::Step* step = behind_views(number, coordinates);
    if (step == nullptr || step->dtype != DType::Int64) return std::nullopt;
    std::optional<Index> value = unchecked_index(*step, coordinates);
    if (!value) return std::nullopt;
    const symbolic::Interval range = bounds(*value);
    return range.lower >= -kLargestValue && range.upper <= kLargestValue ? value : std::nullopt;
  }

  std::optional<Index> unchecked_index(const graph::Step& step, const Coordinates& coordinates) {
    if (const auto* iota = std::get_if<graph::Iota>(&step.primitive)) {
      return iota->start + coordinates[0];
    }
    if (const auto* constant = std::get_if<graph::Constant>(&step.primitive)) {
      return constant->literal.to_integer();
    }
    const auto* elementwise = std::get_if<graph::Elementwise>(&step.primitive);
    if (elementwise == nullptr || step.operands.size() != 2) return std::nullopt;
    const auto left = index(step.operands[0], coordinates);
    const auto right = left ? index(step.operands[1], coordinates) : std::nullopt;
    if (!left || !right) return std::nullopt;
    if (elementwise->operation == Operation::Add) return *left + *right;
    if (elementwise->operation == Operation::Subtract) return *left - *right;
    if (elementwise->operation == Operation::Multiply &&
        (left->is_constant() || right->is_constant())) {
      return *left * *right;
    }
    return std::nullopt;
  }

  const graph::Program& program_;
  int visits_ = 0;
  bool has_negated_ = false;
};

bool is_conjunction(const Predicate& predicate) {
  return std::ranges::none_of(predicate.conditions(), [](const Index& condition) {
    return condition.terms().size() == 1 && symbolic::split(symbolic::Junction::Any, condition);
  });
}

}  // namespace

std::optional<PositionalMask> as_positional_mask(const graph::Program& program, int step,
                                                 const Coordinates& coordinates) {
  try {
    Reader reader(program);
    const std::optional<Predicate> mask = reader.predicate(step, coordinates);
    if (!mask) return std::nullopt;
    if (!reader.has_negated() || is_conjunction(*mask)) return PositionalMask{*mask};
    for (const bool value : {true, false}) {
      const Predicate simple = simplify(value ? *mask : !*mask);
      if (is_conjunction(simple)) return PositionalMask{simple, value};
    }
    return std::nullopt;
  } catch (const std::overflow_error&) {
    return std::nullopt;
  }
}

}  // namespace quorem::fusion
