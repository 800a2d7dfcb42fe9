#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "quorem/symbolic/index.h"

namespace quorem::symbolic {

/// A conjunction of conditions `index >= 0`, sorted and without repeats. The default always holds.
/// `x >= 0 or y >= 0` is the one condition `max(x, y) >= 0`.
class Predicate {
 public:
  Predicate() = default;
  /// Constant conditions are decided here.
  explicit Predicate(std::vector<Index> nonnegative);
  static Predicate never() { return Predicate({Index(-1)}); }

  bool is_true() const { return conditions_.empty(); }
  bool is_false() const { return !is_true() && conditions_.front().is_constant(); }
  std::span<const Index> conditions() const { return conditions_; }

  size_t hash() const;
  bool operator==(const Predicate&) const = default;

 private:
  std::vector<Index> conditions_;
};

Predicate less(const Index& left, const Index& right);
Predicate less_equal(const Index& left, const Index& right);
Predicate equal(const Index& left, const Index& right);
Predicate not_equal(const Index& left, const Index& right);
Predicate operator&(const Predicate& left, const Predicate& right);
Predicate operator|(const Predicate& left, const Predicate& right);
Predicate operator!(const Predicate& operand);

/// `if_true` where `condition` holds, and `if_false` elsewhere.
Index select(const Predicate& condition, const Index& if_true, const Index& if_false);

Predicate substitute(const Predicate& predicate, const Substitution& substitution);
bool depends_on(const Predicate& predicate, const Index& variable);
bool evaluate(const Predicate& predicate, const Substitution& values);

/// Python syntax: `1 <= i0 < 5 and i1 % 2 == 0`.
std::string to_string(const Predicate& predicate);

/// An address, written so that it shares divisions and sums with the text of its validity.
std::string to_string(const Index& index, const Predicate& beside);

/// Either kind of thing that can be parsed, simplified or proven.
using Expression = std::variant<Index, Predicate>;

}  // namespace quorem::symbolic

template <>
struct std::hash<quorem::symbolic::Predicate> {
  size_t operator()(const quorem::symbolic::Predicate& predicate) const { return predicate.hash(); }
};
