#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "quorem/symbolic/predicate.h"

namespace quorem::symbolic {

/// An expression as it was written, before any normalising. Rules are held in this form, so that
/// the engine and the prover read one object.
struct Syntax {
  enum class Form : uint8_t {
    // Integers.
    Number,
    Name,
    Negation,
    Sum,  // Of any number of operands.
    Product,
    Quotient,
    Remainder,
    Minimum,
    Maximum,
    Select,  // `first if second else third`, which is a condition if its branches are.
    // Conditions.
    Never,
    Less,
    LessEqual,
    Equal,
    NotEqual,
    All,  // Of any number of operands, so that with none it is `True`.
    Any,
    Not,
  };

  Form form = Form::Number;
  int64_t number = 0;
  std::string name;
  std::vector<Syntax> operands;
  /// Where an error points, in bytes from the start of the text.
  size_t position = 0;
  /// The bytes that it covers, without any brackets around it.
  size_t start = 0;
  size_t end = 0;

  bool is_condition() const {
    if (form == Form::Select) return operands[0].is_condition();
    return is_comparison() || form == Form::Never || form == Form::All || form == Form::Any ||
           form == Form::Not;
  }
  bool is_comparison() const {
    return form == Form::Less || form == Form::LessEqual || form == Form::Equal ||
           form == Form::NotEqual;
  }
};

/// Reads the Python subset of docs/simplifier.md. Throws ParseError.
Syntax parse_syntax(std::string_view text);

/// Reads the output of `to_string`, for display. It may nest deeper, its variables may be called
/// `min` or `or`, and `(name := value)` is a Name with one operand. Throws ParseError.
Syntax parse_printed(std::string_view text);

/// What each name stands for. The index must outlive the call that asks.
using Scope = absl::FunctionRef<const Index&(const Syntax& name)>;

/// Whether a divisor is taken to be positive, as in a rule, or may have any sign.
enum class Divisors : uint8_t { Positive, Signed };

Index build_index(const Syntax& syntax, Scope scope, Divisors divisors = Divisors::Positive);
Predicate build_predicate(const Syntax& syntax, Scope scope);

/// Gives a name the variable of that name, or else one with no bounds.
class Names {
 public:
  /// Throws std::invalid_argument if two different variables have one name.
  explicit Names(std::span<const Index> variables);

  const Index& operator()(const Syntax& name) const;

 private:
  mutable std::map<std::string, Index> known_;
};

/// The value of `syntax`, which was read from `text`. Throws ParseError.
Expression build_expression(const Syntax& syntax, std::string_view text, Scope scope);

/// Each operand of a conjunction.
void for_each_comparison(const Syntax& condition, absl::FunctionRef<void(const Syntax&)> visit);

}  // namespace quorem::symbolic
