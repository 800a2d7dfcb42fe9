#pragma once

#include <atomic>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace quorem::symbolic {

namespace detail {

struct IndexNode;

struct Counted {
  mutable std::atomic<size_t> references = 1;
};

void destroy(const Counted* counted) noexcept;

/// Shares an interned node. The count lives in the node, so that an atom can list itself as its
/// one term without keeping itself alive.
class Handle {
 public:
  Handle() = default;
  Handle(const Handle& other) : node_(other.node_) {
    if (node_ != nullptr) node_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Handle(Handle&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~Handle() {
    if (node_ != nullptr && node_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      destroy(node_);
    }
  }

  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Handle&) const = default;

 private:
  friend struct IndexNode;

  const Counted* node_ = nullptr;
};

}  // namespace detail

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
/// floor division, and `x % d` is held as `x - d*(x // d)`. Arithmetic that leaves int64, or atoms
/// nested past `kMaxDepth`, throw std::overflow_error.
class Index {
 public:
  /// The divisor of a `Quotient` is positive, and that of a `SignedQuotient` may be any integer.
  enum class Kind : uint8_t {
    Constant,
    Variable,
    Quotient,
    Product,
    Minimum,
    Maximum,
    Sum,
    Select,
    SignedQuotient,
  };

  static constexpr int kMaxDepth = 400;

  Index() = default;
  Index(int64_t value) : offset_(value) {}  // NOLINT(google-explicit-constructor)

  /// A variable from `lower` to `upper`, both included. The bounds may use other variables, and
  /// are facts wherever the variable appears. Its name and bounds together are its identity.
  static Index variable(std::string_view name, const Index& lower, const Index& upper);

  /// `Sum` for anything but a constant or one bare atom.
  Kind kind() const;
  bool is_constant() const { return !node_; }
  /// The constant `c`: the whole value when `is_constant()`.
  int64_t offset() const { return offset_; }
  /// Ordered by structure, never by address.
  std::span<const Term> terms() const;

  /// Of an atom: a variable's lower and upper bound, a quotient's numerator and divisor, or the
  /// two operands of a product, minimum or maximum. A select has three: it is the first where the
  /// third is not negative, and else the second.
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
  friend struct detail::IndexNode;

  int64_t offset_ = 0;
  detail::Handle node_;
};

struct Term {
  int64_t coefficient = 0;
  Index atom;
};

Index operator+(const Index& left, const Index& right);
Index operator-(const Index& left, const Index& right);
Index operator-(const Index& operand);
Index operator*(const Index& left, const Index& right);

/// The divisor is a constant of either sign, or an expression that the caller knows to be positive,
/// as a size is. The same goes for `ceil_divide` and `remainder`. Zero throws
/// std::invalid_argument.
Index floor_divide(const Index& numerator, const Index& divisor);
Index ceil_divide(const Index& numerator, const Index& divisor);
/// It has the sign of the divisor, as in Python.
Index remainder(const Index& numerator, const Index& divisor);

/// For a divisor of any sign. Where it is zero the quotient is zero, and so the remainder is the
/// numerator.
Index signed_floor_divide(const Index& numerator, const Index& divisor);
Index signed_remainder(const Index& numerator, const Index& divisor);

Index minimum(const Index& left, const Index& right);
Index maximum(const Index& left, const Index& right);

/// Variables and what replaces them, all at once. Other variables keep their bounds as they are.
using Substitution = std::vector<std::pair<Index, Index>>;

Index substitute(const Index& index, const Substitution& substitution);

/// Each variable that occurs in `index`, once. Variables in their bounds do not count.
std::vector<Index> variables(const Index& index);
bool depends_on(const Index& index, const Index& variable);

/// The value of `index` once `values` are put in. Throws std::invalid_argument, naming the
/// variable, if one is left.
int64_t evaluate(const Index& index, const Substitution& values);

/// How many terms `index` has when every shared part is written out. Takes constant time, so it is
/// the measure by which to bound an expression's growth.
int64_t written_size(const Index& index);

/// The work of computing some expressions as they are held, each shared atom counted once.
struct Complexity {
  int64_t divisions = 0;
  /// Of every kind, divisions among them.
  int64_t operators = 0;
  auto operator<=>(const Complexity&) const = default;
};

Complexity complexity(std::span<const Index> indices);
Complexity complexity(const Index& index);

/// Python syntax, as a person would write it: `12*i0 + 4*i1 + i2 % 4`.
std::string to_string(const Index& index);

}  // namespace quorem::symbolic

template <>
struct std::hash<quorem::symbolic::Index> {
  size_t operator()(const quorem::symbolic::Index& index) const { return index.hash(); }
};
