#pragma once

#include <cstddef>
#include <cstdint>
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
    // Conditions.
    Never,
    Less,
    LessEqual,
    Equal,
    All,  // Of any number of operands, so that with none it is `True`.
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
    return form == Form::Never || form == Form::Less || form == Form::LessEqual ||
           form == Form::Equal || form == Form::All;
  }
};

/// Reads the Python subset of docs/simplifier.md. Throws ParseError.
Syntax parse_syntax(std::string_view text);

/// Reads the output of `to_string`, for display. It may nest deeper, its variables may be called
/// `min` or `or`, and `(name := value)` is a Name with one operand. Throws ParseError.
Syntax parse_printed(std::string_view text);

/// What each name stands for. The index must outlive the call that asks.
using Scope = absl::FunctionRef<const Index&(const Syntax& name)>;

Index build_index(const Syntax& syntax, Scope scope);
Predicate build_predicate(const Syntax& syntax, Scope scope);

/// Each comparison in a condition.
void for_each_comparison(const Syntax& condition, absl::FunctionRef<void(const Syntax&)> visit);

}  // namespace quorem::symbolic
