#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace quorem::symbolic {

namespace detail {
struct Sum;
}

struct Term;

/// The integers from `lower` to `upper`, both included.
struct Interval {
  int64_t lower = 0;
  int64_t upper = 0;
  bool operator==(const Interval&) const = default;
};

/// An immutable integer expression `c + Σ k·atom`.
///
/// The sum is interned and the constant is held beside it, so a constant allocates nothing and
/// equality compares two words. Operators only normalise; `simplify` applies the rules. Division is
/// floor division by a positive divisor, and `x % d` is held as `x - d*(x // d)`. Arithmetic that
/// leaves int64 throws std::overflow_error.
class Index {
 public:
  enum class Kind : uint8_t { Constant, Variable, Quotient, Product, Minimum, Maximum, Sum };

  Index() = default;
  Index(int64_t value) : offset_(value) {}  // NOLINT(google-explicit-constructor)

  /// A variable from `lower` to `upper`, both included. The bounds may use other variables, and
  /// are facts wherever the variable appears. Its name and bounds together are its identity.
  static Index variable(std::string_view name, const Index& lower, const Index& upper);

  /// `Sum` for anything but a constant or one bare atom.
  Kind kind() const;
  bool is_constant() const { return sum_ == nullptr; }
  /// The constant `c`: the whole value when `is_constant()`.
  int64_t offset() const { return offset_; }
  /// Ordered by structure, never by address.
  std::span<const Term> terms() const;

  /// Of an atom: a variable's lower and upper bound, a quotient's numerator and divisor, or the
  /// two operands of a product, minimum or maximum.
  std::span<const Index> operands() const;
  /// Of a variable.
  const std::string& name() const;
  const Index& lower() const { return operands()[0]; }
  const Index& upper() const { return operands()[1]; }

  /// Depends on structure alone.
  size_t hash() const;
  bool operator==(const Index&) const = default;
  /// The structural order of terms, not the order of values.
  static std::strong_ordering compare(const Index& left, const Index& right);

 private:
  friend struct detail::Sum;

  int64_t offset_ = 0;
  std::shared_ptr<const detail::Sum> sum_;
};

struct Term {
  int64_t coefficient = 0;
  Index atom;
};

Index operator+(const Index& left, const Index& right);
Index operator-(const Index& left, const Index& right);
Index operator-(const Index& operand);
Index operator*(const Index& left, const Index& right);
Index floor_divide(const Index& numerator, const Index& divisor);
Index ceil_divide(const Index& numerator, const Index& divisor);
Index remainder(const Index& numerator, const Index& divisor);
Index minimum(const Index& left, const Index& right);
Index maximum(const Index& left, const Index& right);

/// Variables and what replaces them, all at once. Other variables keep their bounds as they are.
using Substitution = std::vector<std::pair<Index, Index>>;

Index substitute(const Index& index, const Substitution& substitution);

/// Each variable that occurs in `index`, once. Variables in their bounds do not count.
std::vector<Index> variables(const Index& index);
bool depends_on(const Index& index, const Index& variable);

/// Python syntax, as a person would write it: `12*i0 + 4*i1 + i2 % 4`.
std::string to_string(const Index& index);

}  // namespace quorem::symbolic

template <>
struct std::hash<quorem::symbolic::Index> {
  size_t operator()(const quorem::symbolic::Index& index) const { return index.hash(); }
};
