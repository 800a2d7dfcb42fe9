#include "core/ir/sizes.h"

#include <algorithm>
#include <stdexcept>

#include "symbolic/bounds/enumeration.h"
#include "symbolic/expression/traversal.h"
#include "symbolic/rules/cases.h"

namespace quorem::graph {
namespace {

using symbolic::Index;

int64_t evaluate_atom(const Index& atom, const Bindings& bindings) {
  if (atom.kind() == Index::Kind::Variable) {
    const auto found = std::ranges::find(bindings.variables, atom);
    if (found == bindings.variables.end()) throw std::logic_error(atom.name() + " has no value");
    return static_cast<int64_t>(bindings.values[found - bindings.variables.begin()]);
  }
  if (const auto plain = symbolic::lowered(atom)) return evaluate(*plain, bindings);
  const int64_t left = evaluate(atom.operands()[0], bindings);
  const int64_t right = evaluate(atom.operands()[1], bindings);
  switch (atom.kind()) {
    case Index::Kind::Quotient:
      if (right == 0) throw std::logic_error(to_string(atom) + " divides by zero");
      return left / right - (left % right < 0 ? 1 : 0);
    case Index::Kind::Product:
      return left * right;
    case Index::Kind::Minimum:
      return std::min(left, right);
    default:
      return std::max(left, right);
  }
}

}  // namespace

int64_t evaluate(const Index& size, const Bindings& bindings) {
  int64_t value = size.offset();
  if (size.is_constant()) return value;
  for (const symbolic::Term& term : size.terms()) {
    value += term.coefficient * evaluate_atom(term.atom, bindings);
  }
  return value;
}

namespace {

/// Whether `index >= 0`, by trying every value of its variables. Interval bounds miss some facts
/// about nested quotients.
bool is_negative_at_no_value(const Index& index) {
  constexpr int64_t kMostValues = 1 << 16;
  if (index.is_constant()) return index.offset() >= 0;
  const auto found = symbolic::enumerate(index, {}, kMostValues);
  return found && !found->counterexample;
}

}  // namespace

bool provably_at_most(const Index& left, const Index& right) {
  if (left.is_constant() && right.is_constant()) return left.offset() <= right.offset();
  return symbolic::never_negative(right - left) || is_negative_at_no_value(right - left);
}

bool provably_equal(const Index& left, const Index& right) {
  if (left == right) return true;
  if (left.is_constant() && right.is_constant()) return false;
  return symbolic::always_equal(left, right);
}

bool provably_equal(const symbolic::Shape& left, const symbolic::Shape& right) {
  return std::ranges::equal(left, right,
                            [](const Index& a, const Index& b) { return provably_equal(a, b); });
}

bool is_empty(const symbolic::Shape& shape) {
  return std::ranges::any_of(shape, [](const Index& size) { return size == 0; });
}

std::optional<int64_t> constant_count(const symbolic::Shape& shape) {
  if (is_empty(shape)) return 0;
  int64_t count = 1;
  for (const Index& size : shape) {
    if (!size.is_constant()) return std::nullopt;
    count *= size.offset();
  }
  return count;
}

}  // namespace quorem::graph
