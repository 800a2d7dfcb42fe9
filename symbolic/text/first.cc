#include "absl/strings/str_cat.h"
#include "quorem/symbolic/movement.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/expression/traversal.h"

namespace quorem::symbolic {

std::string to_string(const Index& index) {
  std::string text;
  for (const auto& [coefficient, atom] : index.terms()) {
    text += text.empty() ? (coefficient < 0 ? "-" : "") : (coefficient < 0 ? " - " : " + ");
    if (magnitude(coefficient) != 1) absl::StrAppend(&text, magnitude(coefficient), "*");
    const std::string a = to_string(atom.operands()[0]);
    const std::string b = to_string(atom.operands()[1]);
    if (atom.kind() == Kind::Variable) text += atom.name();
    if (atom.kind() == Kind::Quotient) absl::StrAppend(&text, "((", a, ") // (", b, "))");
    if (atom.kind() == Kind::Product) absl::StrAppend(&text, a, "*", b);
    if (atom.kind() == Kind::Minimum) absl::StrAppend(&text, "min(", a, ", ", b, ")");
    if (atom.kind() == Kind::Maximum) absl::StrAppend(&text, "max(", a, ", ", b, ")");
  }
  if (text.empty()) return absl::StrCat(index.offset());
  if (index.offset() == 0) return text;
  return absl::StrCat(text, index.offset() < 0 ? " - " : " + ", magnitude(index.offset()));
}

std::string to_string(const Predicate& predicate) {
  if (predicate.is_false()) return "False";
  std::string text;
  for (const Index& x : predicate.conditions()) {
    absl::StrAppend(&text, text.empty() ? "" : " and ", to_string(x), " >= 0");
  }
  return text.empty() ? "True" : text;
}

Interval bounds(const Index& index, const Predicate& /*facts*/) { return plain_range(index); }

Index simplify(const Index& index, const Predicate& /*facts*/) {
  return map_terms(index, [](const Index& atom) {
    const Interval range = plain_range(atom);
    return range.lower == range.upper ? Index(range.lower) : atom;
  });
}

Predicate simplify(const Predicate& predicate, const Predicate& /*facts*/) {
  std::vector<Index> kept;
  for (const Index& x : predicate.conditions()) {
    if (plain_range(x).upper < 0) return Predicate::never();
    if (plain_range(x).lower < 0) kept.push_back(simplify(x));
  }
  return Predicate(std::move(kept));
}

Position simplify(const Position& position) {
  Position result{{}, simplify(position.valid)};
  for (const Index& x : position.coordinates) result.coordinates.push_back(simplify(x));
  return result;
}

}  // namespace quorem::symbolic
