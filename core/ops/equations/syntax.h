#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/ops/roles/scanner.h"
#include "quorem/scalar.h"

namespace quorem::equations {

using roles::Text;

/// A value, an index or a condition, as it was written.
struct Syntax {
  enum class Form : uint8_t {
    Number,
    /// Where a coordinate is introduced, its range may be the operand.
    Name,
    /// `name in a..b`, on the left or in the brackets of a reduction.
    Range,
    Brackets,
    Negation,
    /// `name` is the operator: `+ - * / // %`.
    Binary,
    /// A comparison of two values, in brackets. `name` is the operator.
    Relation,
    Call,
    /// `name[operands]`.
    Access,
    /// `name[coordinates](body)`. The body is the last operand.
    Reduction,
    /// A value, its comparisons joined in an All, and perhaps the value otherwise.
    Where,
    All,
    /// A chain. `relations` stand between the operands.
    Comparison,
  };

  Form form = Form::Number;
  size_t position = 0;
  std::string name;
  Scalar number = 0;
  std::vector<Syntax> operands;
  std::vector<std::string_view> relations;
  int height = 1;

  bool is_operator(std::string_view symbol) const { return form == Form::Binary && name == symbol; }
  /// Calls `visit` with this and all that is in it, outermost first.
  template <class Visit>
  void for_each(const Visit& visit) const {
    visit(*this);
    for (const Syntax& operand : operands) operand.for_each(visit);
  }
  bool mentions(std::string_view word) const;
};

/// Whether they are written alike, but for spacing.
bool same_text(const Syntax& first, const Syntax& second);
/// The operands of a chain of `*`.
std::vector<const Syntax*> factors_of(const Syntax& product);
/// Puts `replacement` for each use of `name`, at the position of that use.
void replace(Syntax& syntax, const std::string& name, const Syntax& replacement);
bool is_reserved(std::string_view word);

struct Equation {
  /// An Access.
  Syntax left;
  Syntax right;
};

/// The statements of a text, with each index that a `where` binds written out. Throws RoleError.
std::vector<Equation> parse(const Text& text);

}  // namespace quorem::equations
