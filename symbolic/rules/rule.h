#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "quorem/symbolic/trace.h"
#include "symbolic/bounds/domain.h"
#include "symbolic/text/syntax.h"

namespace quorem::symbolic {

/// What the letters of a rule stand for. By custom `a`, `b` and `c` are divisors or strides.
struct Bindings {
  Index a, b, c, k, m, q, r, x, y;

  const Index& operator[](char letter) const;
};

class Attempt;

/// Proposes bindings for a subject until one is accepted, and says whether one was. A matcher is
/// not trusted: a fault in one can lose a simplification, but never give a wrong one.
using Matcher = bool (*)(const Index& subject, Attempt& attempt);

/// `before` equals `after` wherever `guard` holds and the divisors in `before` are positive.
struct Rule {
  /// What a rule's matcher is tried on. A rule for `None` has no matcher: a pass that sees the
  /// whole expression proposes its bindings.
  enum class Subject : uint8_t {
    Atom,
    Quotient,
    SignedQuotient,
    Minimum,
    Maximum,
    Extremum,
    Select,
    Condition,
    None,
  };

  /// Where `//` takes a divisor of any sign. Elsewhere, divisors are positive.
  enum class Signed : uint8_t { Nowhere, Before, Throughout };

  struct Text {
    std::string_view name;
    Subject subject = Subject::Quotient;
    std::string_view before;
    std::string_view after;
    std::string_view guard = "True";
    /// The guard need hold only at the points where the condition `before` does.
    bool guard_assumes_before = false;
    /// If given, the rule also holds under this guard with `min` and `max` exchanged.
    std::string_view dual_guard;
    /// The guard is proven by case analysis, where bounds fail.
    bool by_cases = false;
    Signed signed_divisors = Signed::Nowhere;
    std::string_view purpose;
    Matcher matcher = nullptr;
  };

  explicit Rule(const Text& text);

  Text text;
  Syntax before;
  Syntax after;
  Syntax guard;
  /// Those that `before`, `after` and `guard` use, in alphabetical order.
  std::string letters;
  /// With `min` and `max` exchanged, or null.
  std::shared_ptr<const Rule> dual;
};

/// Every rule, in the order in which they are tried. The engine and the prover both read this.
std::span<const Rule> rules();

/// Throws std::invalid_argument if there is none of that name.
const Rule& find_rule(std::string_view name);

/// The trusted step: applies one rule to one subject, if a proposal fits.
class Attempt {
 public:
  /// The subject of a condition is the index that is not negative, and of several their minimum. If
  /// `record` is given, it receives the rule, the two sides, the bindings and the evidence.
  Attempt(const Rule& rule, const Index& subject, BoundsContext& domain, Rewrite* record)
      : rule_(rule), subject_(subject), domain_(domain), record_(record) {}

  /// Accepts `bindings` if they make `before` the subject and the bounds prove the guard.
  bool operator()(const Bindings& bindings);

  /// Lets the guard be proven by enumeration where the bounds are too weak.
  Attempt& exhaustive() {
    exhaustive_ = true;
    return *this;
  }

  /// Lets the guard be proven by case analysis, which is slower still.
  Attempt& by_cases() {
    by_cases_ = true;
    return *this;
  }

  /// Applies the rule from right to left. It must not divide.
  Attempt& backwards() {
    backwards_ = true;
    return *this;
  }

  /// Where the guard must hold.
  BoundsContext& domain();
  /// After a proposal was accepted.
  Expression take_result() { return std::move(result_); }

 private:
  bool applies(const Rule& rule, const Bindings& bindings);
  bool proves(const Syntax& comparison, Scope scope);
  void note(const Index& subject, Interval range);

  const Rule& rule_;
  const Index& subject_;
  BoundsContext& domain_;
  std::unique_ptr<BoundsContext> narrowed_;
  Rewrite* record_;
  bool exhaustive_ = false;
  bool by_cases_ = false;
  bool backwards_ = false;
  Expression result_;
};

/// Whether the matcher of `rule` is for atoms of this kind.
bool is_tried_on(const Rule& rule, Kind kind);

/// The outcome of the first rule that applies to an atom, or to the condition `subject >= 0`.
std::optional<Expression> apply_first_rule(const Index& subject, bool is_condition,
                                           BoundsContext& domain, Rewrite* record);

}  // namespace quorem::symbolic
