#include "tests/symbolic/support.h"

#include <algorithm>
#include <numeric>
#include <sstream>

namespace quorem::symbolic {
namespace {

using Integers = std::vector<int64_t>;

int64_t floored(int64_t numerator, int64_t divisor) {
  if (divisor == 0) return 0;
  return (numerator - ((numerator % divisor) + divisor) % divisor) / divisor;
}

Integers values_of(const Shape& shape, const Substitution& sizes) {
  Integers values;
  for (const Index& size : shape) values.push_back(evaluate(size, sizes));
  return values;
}

void for_each_element(const Integers& shape, const std::function<void(const Integers&)>& visit) {
  if (std::ranges::count(shape, 0) > 0) return;
  Integers element(shape.size());
  while (true) {
    visit(element);
    size_t axis = shape.size();
    while (axis > 0 && ++element[axis - 1] == shape[axis - 1]) element[--axis] = 0;
    if (axis == 0) return;
  }
}

/// The element of the input that an element of the output reads, which may lie outside the input.
Integers read_by(const Movement& movement, const Integers& input, const Integers& element,
                 const Substitution& sizes) {
  Integers from = element;
  for (size_t k = 0; k < input.size(); ++k) {
    if (const auto* x = std::get_if<Permute>(&movement)) from[x->axes[k]] = element[k];
    if (const auto* x = std::get_if<Shrink>(&movement))
      from[k] += evaluate(x->ranges[k].first, sizes);
    if (const auto* x = std::get_if<Pad>(&movement)) from[k] -= evaluate(x->widths[k].first, sizes);
    if (std::holds_alternative<Expand>(movement) && input[k] == 1) from[k] = 0;
  }
  if (const auto* flip = std::get_if<Flip>(&movement)) {
    for (const int k : flip->axes) from[k] = input[k] - 1 - element[k];
  }
  if (const auto* window = std::get_if<Window>(&movement)) {
    from[window->axis] = window->step * element[window->axis] + window->dilation * element.back();
  }
  return from;
}

}  // namespace

Variables::Variables(std::initializer_list<std::string> declarations) {
  for (const std::string& declaration : declarations) declare(declaration);
}

void Variables::declare(const std::string& declaration) {
  std::istringstream words(declaration);
  std::string name;
  std::string lower;
  std::string upper;
  std::getline(words >> name >> lower, upper);
  list_.push_back(Index::variable(name, index(lower), index(upper)));
}

int64_t value_at(const Syntax& syntax, const Point& point) {
  using enum Syntax::Form;
  if (syntax.form == Number) return syntax.number;
  if (syntax.form == Name) return point.at(syntax.name);
  if (syntax.form == Never) return 0;
  if (syntax.form == Sum || syntax.form == All) {
    int64_t total = 0;
    for (const Syntax& operand : syntax.operands) total += value_at(operand, point);
    return syntax.form == Sum ? total : static_cast<int64_t>(total == std::ssize(syntax.operands));
  }
  const auto holds = [&](const Syntax& operand) { return value_at(operand, point) != 0; };
  if (syntax.form == Any) return static_cast<int64_t>(std::ranges::any_of(syntax.operands, holds));
  if (syntax.form == Not) return static_cast<int64_t>(!holds(syntax.operands[0]));
  if (syntax.form == Select)
    return value_at(syntax.operands[holds(syntax.operands[1]) ? 0 : 2], point);
  const int64_t a = value_at(syntax.operands[0], point);
  if (syntax.form == Negation) return -a;
  const int64_t b = value_at(syntax.operands[1], point);
  switch (syntax.form) {
    case Product:
      return a * b;
    case Quotient:
      return floored(a, b);
    case Remainder:
      return a - b * floored(a, b);
    case Minimum:
      return std::min(a, b);
    case Maximum:
      return std::max(a, b);
    case NotEqual:
      return static_cast<int64_t>(a != b);
    default:
      return static_cast<int64_t>(syntax.form == Less    ? a < b
                                  : syntax.form == Equal ? a == b
                                                         : a <= b);
  }
}

void for_each_point(const std::vector<Index>& variables,
                    const std::function<void(const Point&)>& visit) {
  std::vector<std::pair<Syntax, Syntax>> ends;
  ends.reserve(variables.size());
  for (const Index& x : variables) {
    ends.emplace_back(parse_syntax(to_string(x.lower())), parse_syntax(to_string(x.upper())));
  }
  Point point;
  const std::function<void(size_t)> descend = [&](size_t k) {
    if (k == variables.size()) {
      visit(point);
      return;
    }
    const int64_t last = value_at(ends[k].second, point);
    int64_t& value = point[variables[k].name()];
    for (value = value_at(ends[k].first, point); value <= last; ++value) descend(k + 1);
  };
  descend(0);
}

std::string to_string(const Chain& chain) {
  std::string text = to_string(chain.source);
  for (const Movement& movement : chain.movements) text += "." + to_string(movement);
  return text;
}

std::vector<int64_t> addresses_of(const Chain& chain, const Substitution& sizes) {
  Shape shape = chain.source;
  Integers addresses(evaluate(element_count(shape), sizes));
  std::iota(addresses.begin(), addresses.end(), 0);
  for (const Movement& movement : chain.movements) {
    const Integers input = values_of(shape, sizes);
    shape = moved_shape(movement, shape);
    if (std::holds_alternative<Reshape>(movement)) continue;
    Integers moved;
    for_each_element(values_of(shape, sizes), [&](const Integers& element) {
      const Integers from = read_by(movement, input, element, sizes);
      int64_t place = 0;
      bool inside = true;
      for (size_t k = 0; k < input.size(); ++k) {
        inside = inside && from[k] >= 0 && from[k] < input[k];
        place = place * input[k] + from[k];
      }
      moved.push_back(inside ? addresses[place] : -1);
    });
    addresses = std::move(moved);
  }
  return addresses;
}

std::vector<int64_t> addresses_of(const IndexMap& map, const Substitution& sizes) {
  const Syntax index = parse_syntax(to_string(map.index()));
  const Syntax valid = parse_syntax(to_string(map.valid()));
  Point point;
  for (const auto& [size, value] : sizes) point[size.name()] = value.offset();
  Integers addresses;
  for_each_element(values_of(map.shape(), sizes), [&](const Integers& element) {
    for (size_t k = 0; k < element.size(); ++k) point[map.coordinates()[k].name()] = element[k];
    addresses.push_back(value_at(valid, point) != 0 ? value_at(index, point) : -1);
  });
  return addresses;
}

}  // namespace quorem::symbolic
