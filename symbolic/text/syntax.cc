#include "symbolic/text/syntax.h"

#include <map>

#include "quorem/symbolic/parse.h"
#include "symbolic/expression/linear.h"

namespace quorem::symbolic {
namespace {

using Form = Syntax::Form;

/// Adds up a sum without interning its parts.
class SumBuilder {
 public:
  explicit SumBuilder(Scope scope) : scope_(scope) {}

  void add(const Syntax& syntax, int64_t factor) {
    if (syntax.form == Form::Name) {
      sum_.add(scope_(syntax), factor);
    } else if (syntax.form == Form::Negation) {
      add(syntax.operands[0], checked_multiply(factor, -1));
    } else if (syntax.form == Form::Sum) {
      for (const Syntax& operand : syntax.operands) add(operand, factor);
    } else if (syntax.form == Form::Product) {
      const Index left = build_index(syntax.operands[0], scope_);
      if (left.is_constant()) {
        add(syntax.operands[1], checked_multiply(factor, left.offset()));
      } else {
        hold(left * build_index(syntax.operands[1], scope_), factor);
      }
    } else {
      hold(build_index(syntax, scope_), factor);
    }
  }

  Index build() const { return sum_.build(); }

 private:
  void hold(Index index, int64_t factor) {
    sum_.add(index, factor);
    held_.push_back(std::move(index));
  }

  Scope scope_;
  Linear sum_;
  absl::InlinedVector<Index, 4> held_;
};

/// The innermost part of `syntax` that cannot be built.
const Syntax& culprit(const Syntax& syntax, Scope scope) {
  for (const Syntax& operand : syntax.operands) {
    try {
      operand.is_condition() ? void(build_predicate(operand, scope))
                             : void(build_index(operand, scope));
    } catch (const std::exception&) {
      return culprit(operand, scope);
    }
  }
  return syntax;
}

template <typename Wanted>
Wanted parse_as(std::string_view text, std::span<const Index> variables, std::string_view reason) {
  Expression expression = parse(text, variables);
  if (auto* wanted = std::get_if<Wanted>(&expression)) return std::move(*wanted);
  throw ParseError(text, 0, reason);
}

}  // namespace

Index build_index(const Syntax& syntax, Scope scope) {
  const auto operand = [&](size_t k) { return build_index(syntax.operands[k], scope); };
  switch (syntax.form) {
    case Form::Number:
      return syntax.number;
    case Form::Name:
      return scope(syntax);
    case Form::Quotient:
      return floor_divide(operand(0), operand(1));
    case Form::Remainder:
      return remainder(operand(0), operand(1));
    case Form::Minimum:
      return minimum(operand(0), operand(1));
    case Form::Maximum:
      return maximum(operand(0), operand(1));
    default: {
      SumBuilder sum(scope);
      sum.add(syntax, 1);
      return sum.build();
    }
  }
}

void for_each_comparison(const Syntax& condition, absl::FunctionRef<void(const Syntax&)> visit) {
  if (condition.form != Form::All) {
    visit(condition);
    return;
  }
  for (const Syntax& operand : condition.operands) for_each_comparison(operand, visit);
}

Predicate build_predicate(const Syntax& syntax, Scope scope) {
  std::vector<Index> conditions;
  for_each_comparison(syntax, [&](const Syntax& comparison) {
    if (comparison.form == Form::Never) {
      conditions.emplace_back(-1);
      return;
    }
    SumBuilder builder(scope);
    builder.add(comparison.operands[1], 1);
    builder.add(comparison.operands[0], -1);
    const Index excess = builder.build();
    conditions.push_back(comparison.form == Form::Less ? excess - 1 : excess);
    if (comparison.form == Form::Equal) conditions.push_back(-excess);
  });
  return Predicate(std::move(conditions));
}

Index unbounded_variable(std::string_view name) {
  return Index::variable(name, -kUnbounded, kUnbounded);
}

Expression parse(std::string_view text, std::span<const Index> variables) {
  const Syntax syntax = parse_syntax(text);
  std::map<std::string, Index> known;
  for (const Index& variable : variables) {
    if (known.emplace(variable.name(), variable).first->second != variable) {
      throw std::invalid_argument("two different variables are named " + variable.name());
    }
  }
  const auto scope = [&](const Syntax& name) -> const Index& {
    const auto [entry, is_new] = known.try_emplace(name.name);
    if (is_new) entry->second = unbounded_variable(name.name);
    return entry->second;
  };
  try {
    if (syntax.is_condition()) return build_predicate(syntax, scope);
    return build_index(syntax, scope);
  } catch (const std::overflow_error& error) {
    throw ParseError(text, culprit(syntax, scope).position, error.what());
  } catch (const std::invalid_argument& error) {
    throw ParseError(text, culprit(syntax, scope).position, error.what());
  }
}

Index parse_index(std::string_view text, std::span<const Index> variables) {
  return parse_as<Index>(text, variables, "expected an integer, not a condition");
}

Predicate parse_predicate(std::string_view text, std::span<const Index> variables) {
  return parse_as<Predicate>(text, variables, "expected a condition, not an integer");
}

}  // namespace quorem::symbolic
