#include "core/ops/equations/sizes.h"

#include <algorithm>
#include <utility>

#include "core/ir/sizes.h"
#include "core/ops/roles/pattern.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::equations {
namespace {

using Form = Syntax::Form;

/// `c`, if `syntax` is `name + c`.
std::optional<Size> shift_of(const Syntax& syntax, const std::string& name, NamedSizes sizes) {
  const Size unknown = Size::variable("#", 0, 1);
  sizes.insert(sizes.begin(), {name, unknown});
  const std::optional<Size> value = size_of(syntax, sizes);
  if (!value || depends_on(*value - unknown, unknown)) return std::nullopt;
  return *value - unknown;
}

/// The first value of the coordinate `name` at which a read of `right` passes the end of its axis.
std::optional<Size> end_of_reads(const Syntax& right, const std::string& name,
                                 const Arguments& arguments, const NamedSizes& sizes) {
  std::optional<Size> end;
  right.for_each([&](const Syntax& part) {
    const auto given = std::ranges::find(arguments, part.name, &Arguments::value_type::first);
    if (part.form != Form::Access || given == arguments.end()) return;
    const Tensor* x = given->second.tensor();
    if (x == nullptr || x->shape().size() != part.operands.size()) return;
    for (int axis = 0; axis < x->ndim(); ++axis) {
      if (const std::optional<Size> shift = shift_of(part.operands[axis], name, sizes)) {
        const Size own = x->shape(axis) - *shift;
        end = simplify(minimum(own, end.value_or(own)));
      }
    }
  });
  return end;
}

void expand_ranges(Syntax& syntax, const NamedSizes& sizes) {
  for (Syntax& operand : syntax.operands) expand_ranges(operand, sizes);
  if (syntax.form != Form::Reduction) return;
  Syntax conditions{.form = Form::All, .position = syntax.position};
  for (Syntax& range : syntax.operands) {
    if (range.form != Form::Range) continue;
    Syntax name{.form = Form::Name, .position = range.position, .name = range.name};
    conditions.operands.push_back({.form = Form::Comparison,
                                   .position = range.position,
                                   .operands = {range.operands[0], name, range.operands[1]},
                                   .relations = {"<=", "<"}});
    if (const std::optional<Size> end = size_of(range.operands[1], sizes)) {
      name.operands = {{.position = range.position, .number = simplify(maximum(*end, 0))}};
    }
    range = std::move(name);
  }
  if (conditions.operands.empty()) return;
  Syntax where{.form = Form::Where, .position = syntax.position};
  where.operands.push_back(std::move(syntax));
  where.operands.push_back(std::move(conditions));
  syntax = std::move(where);
}

}  // namespace

NamedSizes sizes_of(const Arguments& arguments) {
  NamedSizes sizes;
  for (const auto& [name, value] : arguments) {
    if (value.scalar() == nullptr) continue;
    if (const std::optional<Size> size = as_size(*value.scalar())) sizes.emplace_back(name, *size);
  }
  for (const auto& [name, value] : arguments) {
    for (int axis = 0; value.tensor() != nullptr && axis < value.tensor()->ndim(); ++axis) {
      for (const Size& dim : symbolic::variables(value.tensor()->shape(axis))) {
        sizes.emplace_back(dim.name(), dim);
      }
    }
  }
  return sizes;
}

std::optional<Size> size_of(const Syntax& syntax, const NamedSizes& sizes) {
  if (syntax.form == Form::Number) return as_size(syntax.number);
  if (syntax.form == Form::Name) {
    const Size* found = roles::find_size(sizes, syntax.name);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  std::vector<Size> values;
  for (const Syntax& operand : syntax.operands) {
    const std::optional<Size> value = size_of(operand, sizes);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  if (syntax.form == Form::Brackets) return values[0];
  if (syntax.form == Form::Negation) return -values[0];
  if (syntax.is_operator("+")) return values[0] + values[1];
  if (syntax.is_operator("-")) return values[0] - values[1];
  if (syntax.is_operator("*")) return values[0] * values[1];
  if (syntax.is_operator("//") && graph::provably_at_most(1, values[1])) {
    return symbolic::floor_divide(values[0], values[1]);
  }
  return std::nullopt;
}

void infer_range_ends(std::span<const Equation* const> statements, Arguments& arguments) {
  const NamedSizes sizes = sizes_of(arguments);
  NamedSizes found;
  for (const Equation* statement : statements) {
    for (const Syntax& range : statement->left.operands) {
      if (range.form != Form::Range) continue;
      range.operands[1].for_each([&](const Syntax& part) {
        if (part.form != Form::Name || roles::find_size(sizes, part.name) != nullptr ||
            std::ranges::count(arguments, part.name, &Arguments::value_type::first) != 0) {
          return;
        }
        const std::optional<Size> shift = shift_of(range.operands[1], part.name, sizes);
        const auto end = end_of_reads(statement->right, range.name, arguments, sizes);
        if (!shift || !end) return;
        const auto known = std::ranges::find(found, part.name, &NamedSizes::value_type::first);
        if (known == found.end()) {
          found.emplace_back(part.name, *end - *shift);
        } else {
          known->second = simplify(minimum(known->second, *end - *shift));
        }
      });
    }
  }
  for (const auto& [name, size] : found) arguments.emplace_back(name, size);
}

void expand_reduction_ranges(Equation& statement, const Arguments& arguments) {
  NamedSizes sizes = sizes_of(arguments);
  const auto forget = [&](const Syntax& coordinate) {
    std::erase_if(sizes, [&](const auto& size) { return size.first == coordinate.name; });
  };
  std::ranges::for_each(statement.left.operands, forget);
  statement.right.for_each([&](const Syntax& part) {
    if (part.form == Form::Reduction)
      std::for_each(part.operands.begin(), part.operands.end() - 1, forget);
  });
  expand_ranges(statement.right, sizes);
}

Arguments used_by(const Equation& statement, const Arguments& arguments) {
  Arguments used = arguments;
  std::erase_if(used, [&](const auto& argument) {
    bool is_used = statement.left.mentions(argument.first);
    statement.right.for_each([&](const Syntax& part) {
      is_used |=
          part.name == argument.first && (part.form == Form::Name || part.form == Form::Access);
    });
    return !is_used;
  });
  return used;
}

}  // namespace quorem::equations
