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
  /// What a rule is tried on.
  /// A sum is never matched: a pass that sees the whole expression proposes its bindings.
  enum class Subject : uint8_t { Atom, Quotient, Minimum, Maximum, Condition, Sum };

  struct Text {
    std::string_view name;
    Subject subject = Subject::Quotient;
    std::string_view before;
    std::string_view after;
    std::string_view guard = "True";
    /// The guard need hold only at the points where the condition `before` does.
    bool guard_assumes_before = false;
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
};

/// Every rule, in the order in which they are tried. The engine and the prover both read this.
std::span<const Rule> rules();

/// Throws std::invalid_argument if there is none of that name.
const Rule& find_rule(std::string_view name);

/// The trusted step: applies one rule to one subject, if a proposal fits.
class Attempt {
 public:
  /// The subject of a condition is the index that is not negative. If `record` is given, it
  /// receives the rule, the two sides, the bindings and the evidence.
  Attempt(const Rule& rule, const Index& subject, BoundsContext& domain, Rewrite* record)
      : rule_(rule), subject_(subject), domain_(domain), record_(record) {}

  /// Accepts `bindings` if they make `before` the subject and the bounds prove the guard.
  bool operator()(const Bindings& bindings);

  /// Lets the guard be proven by enumeration where the bounds are too weak.
  Attempt& exhaustive() {
    exhaustive_ = true;
    return *this;
  }

  /// Where the guard must hold.
  BoundsContext& domain();
  /// After a proposal was accepted.
  Expression take_result() { return std::move(result_); }

 private:
  bool proves(const Syntax& comparison, Scope scope);
  void note(const Index& subject, Interval range);

  const Rule& rule_;
  const Index& subject_;
  BoundsContext& domain_;
  std::unique_ptr<BoundsContext> narrowed_;
  Rewrite* record_;
  bool exhaustive_ = false;
  Expression result_;
};

/// The outcome of the first rule that applies to an atom, or to the condition `subject >= 0`.
std::optional<Expression> apply_first_rule(const Index& subject, bool is_condition,
                                           BoundsContext& domain, Rewrite* record);

}  // namespace quorem::symbolic
