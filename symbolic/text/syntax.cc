#include "symbolic/text/syntax.h"

#include <map>

#include "quorem/symbolic/parse.h"
#include "symbolic/expression/linear.h"

namespace quorem::symbolic {
namespace {

using Form = Syntax::Form;

class Builder {
 public:
  explicit Builder(Scope scope) : scope_(scope) {}

  Index index(const Syntax& syntax) {
    if (syntax.form == Form::Number) return syntax.number;
    if (syntax.form == Form::Name) return scope_(syntax);
    if (syntax.form == Form::Negation || syntax.form == Form::Sum || syntax.form == Form::Product) {
      Sum sum;
      add(sum, syntax, 1);
      return sum.linear.build();
    }
    const Index first = index(syntax.operands[0]);
    const Index second = index(syntax.operands[1]);
    position_ = syntax.position;
    if (syntax.form == Form::Quotient) return floor_divide(first, second);
    if (syntax.form == Form::Remainder) return remainder(first, second);
    return syntax.form == Form::Minimum ? minimum(first, second) : maximum(first, second);
  }

  Predicate predicate(const Syntax& syntax) {
    std::vector<Index> conditions;
    for_each_comparison(syntax, [&](const Syntax& comparison) {
      if (comparison.form == Form::Never) {
        conditions.emplace_back(-1);
        return;
      }
      Sum sum;
      add(sum, comparison.operands[1], 1);
      add(sum, comparison.operands[0], -1);
      const Index excess = sum.linear.build();
      conditions.push_back(comparison.form == Form::Less ? excess - 1 : excess);
      if (comparison.form == Form::Equal) conditions.push_back(-excess);
    });
    return Predicate(std::move(conditions));
  }

  /// Of the last operator that was applied, which is the one at fault after a throw.
  size_t position() const { return position_; }

 private:
  /// Added up without interning its parts.
  struct Sum {
    Linear linear;
    absl::InlinedVector<Index, 4> held;

    void hold(Index index, int64_t factor) {
      linear.add(index, factor);
      held.push_back(std::move(index));
    }
  };

  void add(Sum& sum, const Syntax& syntax, int64_t factor) {
    if (syntax.form == Form::Name) {
      sum.linear.add(scope_(syntax), factor);
    } else if (syntax.form == Form::Negation) {
      add(sum, syntax.operands[0], checked_multiply(factor, -1));
    } else if (syntax.form == Form::Sum) {
      for (const Syntax& operand : syntax.operands) {
        position_ = operand.position;
        add(sum, operand, factor);
      }
    } else if (syntax.form != Form::Product) {
      sum.hold(index(syntax), factor);
    } else if (const Index left = index(syntax.operands[0]); left.is_constant()) {
      position_ = syntax.position;
      add(sum, syntax.operands[1], checked_multiply(factor, left.offset()));
    } else {
      const Index right = index(syntax.operands[1]);
      position_ = syntax.position;
      sum.hold(left * right, factor);
    }
  }

  Scope scope_;
  size_t position_ = 0;
};

template <typename Wanted>
Wanted parse_as(std::string_view text, std::span<const Index> variables, std::string_view reason) {
  Expression expression = parse(text, variables);
  if (auto* wanted = std::get_if<Wanted>(&expression)) return std::move(*wanted);
  throw ParseError(text, 0, reason);
}

}  // namespace

Index build_index(const Syntax& syntax, Scope scope) { return Builder(scope).index(syntax); }

void for_each_comparison(const Syntax& condition, absl::FunctionRef<void(const Syntax&)> visit) {
  if (condition.form != Form::All) {
    visit(condition);
    return;
  }
  for (const Syntax& operand : condition.operands) for_each_comparison(operand, visit);
}

Predicate build_predicate(const Syntax& syntax, Scope scope) {
  return Builder(scope).predicate(syntax);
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
  Builder builder(scope);
  try {
    if (syntax.is_condition()) return builder.predicate(syntax);
    return builder.index(syntax);
  } catch (const std::overflow_error& error) {
    throw ParseError(text, builder.position(), error.what());
  } catch (const std::invalid_argument& error) {
    throw ParseError(text, builder.position(), error.what());
  }
}

Index parse_index(std::string_view text, std::span<const Index> variables) {
  return parse_as<Index>(text, variables, "expected an integer, not a condition");
}

Predicate parse_predicate(std::string_view text, std::span<const Index> variables) {
  return parse_as<Predicate>(text, variables, "expected a condition, not an integer");
}

}  // namespace quorem::symbolic
