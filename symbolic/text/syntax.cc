#include "symbolic/text/syntax.h"

#include "quorem/symbolic/parse.h"
#include "symbolic/expression/linear.h"
#include "symbolic/expression/logic.h"

namespace quorem::symbolic {
namespace {

using Form = Syntax::Form;

class Builder {
 public:
  Builder(Scope scope, Divisors divisors) : scope_(scope), divisors_(divisors) {}

  Index index(const Syntax& syntax) {
    if (syntax.form == Form::Number) return syntax.number;
    if (syntax.form == Form::Name) return scope_(syntax);
    if (syntax.form == Form::Negation || syntax.form == Form::Sum || syntax.form == Form::Product) {
      Sum sum;
      add(sum, syntax, 1);
      return sum.linear.build();
    }
    const Index first = index(syntax.operands[0]);
    const Index second = index(syntax.operands.back());
    if (syntax.form == Form::Select) return select(predicate(syntax.operands[1]), first, second);
    position_ = syntax.position;
    const bool is_signed = divisors_ == Divisors::Signed && !second.is_constant();
    if (syntax.form == Form::Quotient) {
      return is_signed ? signed_floor_divide(first, second) : floor_divide(first, second);
    }
    if (syntax.form == Form::Remainder) {
      return is_signed ? signed_remainder(first, second) : remainder(first, second);
    }
    return syntax.form == Form::Minimum ? minimum(first, second) : maximum(first, second);
  }

  Predicate predicate(const Syntax& syntax) {
    std::vector<Index> conditions;
    for_each_comparison(syntax, [&](const Syntax& comparison) {
      if (!comparison.is_comparison() || comparison.form == Form::NotEqual) {
        const Predicate part = compound(comparison);
        conditions.insert(conditions.end(), part.conditions().begin(), part.conditions().end());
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

  /// A condition that is no conjunction of inequalities.
  Predicate compound(const Syntax& syntax) {
    const std::vector<Syntax>& operands = syntax.operands;
    if (syntax.form == Form::Not) return !predicate(operands[0]);
    if (syntax.form == Form::NotEqual) {
      const Index left = index(operands[0]);
      return not_equal(left, index(operands[1]));
    }
    if (syntax.form == Form::Select) {
      const Predicate test = predicate(operands[1]);
      return (test & predicate(operands[0])) | ((!test) & predicate(operands[2]));
    }
    // `False` is a disjunction of nothing.
    std::vector<Index> options;
    options.reserve(operands.size());
    for (const Syntax& operand : operands) options.push_back(folded(predicate(operand)));
    return unfolded(join(Junction::Any, options));
  }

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
  Divisors divisors_;
  size_t position_ = 0;
};

template <typename Wanted>
Wanted parse_as(std::string_view text, std::span<const Index> variables, std::string_view reason) {
  Expression expression = parse(text, variables);
  if (auto* wanted = std::get_if<Wanted>(&expression)) return std::move(*wanted);
  throw ParseError(text, 0, reason);
}

}  // namespace

Index build_index(const Syntax& syntax, Scope scope, Divisors divisors) {
  return Builder(scope, divisors).index(syntax);
}

void for_each_comparison(const Syntax& condition, absl::FunctionRef<void(const Syntax&)> visit) {
  if (condition.form != Form::All) {
    visit(condition);
    return;
  }
  for (const Syntax& operand : condition.operands) for_each_comparison(operand, visit);
}

Predicate build_predicate(const Syntax& syntax, Scope scope) {
  return Builder(scope, Divisors::Positive).predicate(syntax);
}

Index unbounded_variable(std::string_view name) {
  return Index::variable(name, -kUnbounded, kUnbounded);
}

Names::Names(std::span<const Index> variables) {
  for (const Index& variable : variables) {
    if (known_.emplace(variable.name(), variable).first->second != variable) {
      throw std::invalid_argument("two different variables are named " + variable.name());
    }
  }
}

const Index& Names::operator()(const Syntax& name) const {
  const auto [entry, is_new] = known_.try_emplace(name.name);
  if (is_new) entry->second = unbounded_variable(name.name);
  return entry->second;
}

Expression build_expression(const Syntax& syntax, std::string_view text, Scope scope) {
  Builder builder(scope, Divisors::Signed);
  try {
    if (syntax.is_condition()) return builder.predicate(syntax);
    return builder.index(syntax);
  } catch (const std::overflow_error& error) {
    throw ParseError(text, builder.position(), error.what());
  } catch (const std::invalid_argument& error) {
    throw ParseError(text, builder.position(), error.what());
  }
}

Expression parse(std::string_view text, std::span<const Index> variables) {
  const Syntax syntax = parse_syntax(text);
  return build_expression(syntax, text, Names(variables));
}

Index parse_index(std::string_view text, std::span<const Index> variables) {
  return parse_as<Index>(text, variables, "expected an integer, not a condition");
}

Predicate parse_predicate(std::string_view text, std::span<const Index> variables) {
  return parse_as<Predicate>(text, variables, "expected a condition, not an integer");
}

}  // namespace quorem::symbolic
