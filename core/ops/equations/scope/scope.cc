#include "core/ops/equations/scope/scope.h"

#include <algorithm>
#include <stdexcept>

#include "core/ir/sizes.h"
#include "core/ops/roles/pattern.h"

namespace quorem::equations {
namespace {

using Form = Syntax::Form;

constexpr size_t kMostCoordinates = 64;
/// In terms, with each remainder written out as a quotient.
constexpr int64_t kLargestIndex = 20000;
constexpr int64_t kProvisionalRange = int64_t{1} << 40;

}  // namespace

std::optional<Size> as_size(const Scalar& scalar) {
  if (const auto* integer = std::get_if<int64_t>(&scalar.value())) return *integer;
  if (const auto* size = std::get_if<Size>(&scalar.value())) return *size;
  return std::nullopt;
}

Scope::Scope(const Text& text, const Equation& equation, const Arguments& arguments)
    : text_(text), equation_(equation), arguments_(arguments) {
  read_arguments();
  for (const Syntax& index : equation.left.operands) targets_.push_back(read_target(index));
  result_.resize(targets_.size());
  read_right();
  infer();
}

void Scope::read_arguments() {
  for (const auto& [name, value] : arguments_) {
    if (value.scalar() == nullptr) continue;
    if (const std::optional<Size> size = as_size(*value.scalar())) sizes_.emplace_back(name, *size);
  }
}

void Scope::read_right() {
  const size_t on_the_left = coordinates_.size();
  equation_.right.for_each([&](const Syntax& part) {
    if (part.form == Form::Comparison) comparisons_.push_back(&part);
    if (part.form == Form::Access) {
      const Tensor& x = tensor(part);
      for (int axis = 0; axis < x.ndim(); ++axis)
        readings_.push_back({&part.operands[axis], &x, axis});
    }
    if (part.form != Form::Reduction) return;
    if (part.operands.size() == 1) text_.fail(part.position, "name the coordinates to reduce");
    for (const Syntax& name : std::span(part.operands).first(part.operands.size() - 1)) {
      if (name.form != Form::Name) text_.fail(name.position, "expected a coordinate");
      const Coordinate* known = find(name.name);
      introduce(name, known == nullptr || known >= coordinates_.data() + on_the_left);
    }
  });
  // The Dims in the tensors' shapes go by their own names.
  for (const Reading& reading : readings_) {
    for (const Index& dim : symbolic::variables(reading.size()))
      sizes_.emplace_back(dim.name(), dim);
  }
  for (Coordinate& known : coordinates_) {
    const std::string& name = known.introduction->name;
    const Operand* given = argument(name);
    if (given == nullptr || given->scalar() == nullptr) continue;
    const std::optional<Size> extent = as_size(*given->scalar());
    if (!extent) text_.fail<ShapeError>(known.introduction->position, "a range must be an integer");
    set_range(known, *extent);
    known.is_stated = true;
  }
  for (const Syntax* side : {&equation_.left, &equation_.right}) {
    side->for_each([this](const Syntax& part) {
      if (part.form != Form::Name || part.operands.empty()) return;
      Coordinate* known = find(part.name);
      if (known == nullptr) text_.fail(part.position, "only a coordinate can have a range");
      state_range(*known, part);
    });
  }
}

void Scope::introduce(const Syntax& name, bool may_repeat) {
  if (find(name.name) != nullptr) {
    if (!may_repeat) text_.fail(name.position, name.name, " is already a coordinate of the result");
    return;
  }
  if (coordinates_.size() == kMostCoordinates) {
    text_.fail(name.position, "an equation has at most ", kMostCoordinates, " coordinates");
  }
  coordinates_.push_back({&name, make_coordinate(name.name, kProvisionalRange)});
}

void Scope::state_range(Coordinate& known, const Syntax& name) {
  const Size extent = index(name.operands.front());
  if (has_coordinate(extent)) text_.fail(name.position, "a range cannot depend on a coordinate");
  if (known.has_range && extent != extent_of(known.variable)) {
    text_.fail<ShapeError>(name.position, "the range of ", name.name, " is already ",
                           extent_of(known.variable));
  }
  set_range(known, extent);
  known.is_stated = true;
}

Scope::Coordinate* Scope::find(const std::string& name) {
  const auto found = std::ranges::find_if(
      coordinates_, [&name](const Coordinate& known) { return known.introduction->name == name; });
  return found == coordinates_.end() ? nullptr : &*found;
}

std::vector<Index> Scope::coordinates() const {
  std::vector<Index> variables;
  variables.reserve(coordinates_.size());
  for (const Coordinate& known : coordinates_) variables.push_back(known.variable);
  return variables;
}

const Index* Scope::coordinate(const std::string& name) const {
  for (const Coordinate& known : coordinates_) {
    if (known.introduction->name == name) return &known.variable;
  }
  return nullptr;
}

const Operand* Scope::argument(const std::string& name) const {
  const auto found = std::ranges::find(arguments_, name, &Arguments::value_type::first);
  return found == arguments_.end() ? nullptr : &found->second;
}

const Size* Scope::size(const std::string& name) const { return roles::find_size(sizes_, name); }

const Tensor& Scope::tensor(const Syntax& access) const {
  const Operand* given = argument(access.name);
  if (given == nullptr || given->tensor() == nullptr) {
    text_.fail(access.position, "no tensor is given for ", access.name);
  }
  const Tensor& x = *given->tensor();
  if (access.operands.size() != x.shape().size()) {
    text_.fail<ShapeError>(access.position, access.name, " has shape ", x.shape(), ", so it takes ",
                           x.ndim(), " indices, not ", access.operands.size(), roles::note({x}));
  }
  return x;
}

bool Scope::is_known(const Syntax& syntax) const {
  bool known = true;
  syntax.for_each([&](const Syntax& part) {
    known &=
        part.form != Form::Name || coordinate(part.name) != nullptr || size(part.name) != nullptr;
  });
  return known;
}

bool Scope::has_coordinate(const Index& index) const {
  return std::ranges::any_of(coordinates_, [&index](const Coordinate& known) {
    return depends_on(index, known.variable);
  });
}

bool Scope::is_packing(const Syntax& syntax) const {
  return syntax.is_operator("*") &&
         std::ranges::all_of(factors_of(syntax), [this](const Syntax* factor) {
           return factor->form == Form::Name && coordinate(factor->name) != nullptr;
         });
}

Index Scope::index(const Syntax& syntax) const {
  try {
    if (!is_packing(syntax)) return build(syntax);
    Index packed;
    for (const Syntax* factor : factors_of(syntax)) {
      const Index& digit = *coordinate(factor->name);
      if (depends_on(packed, digit)) text_.fail(factor->position, factor->name, " is packed twice");
      packed = packed * extent_of(digit) + digit;
    }
    return packed;
  } catch (const std::overflow_error& error) {
    text_.fail<ShapeError>(syntax.position, error.what());
  }
}

Index Scope::build(const Syntax& syntax) const {
  switch (syntax.form) {
    case Form::Number:
      if (const std::optional<Size> value = as_size(syntax.number)) return *value;
      text_.fail(syntax.position, "an index is made of integers that fit int64");
    case Form::Name:
      if (const Index* variable = coordinate(syntax.name)) return *variable;
      if (const Size* value = size(syntax.name)) return *value;
      text_.fail(syntax.position, syntax.name, " is not a coordinate of the result or of a ",
                 "reduction, and no integer is given for it");
    case Form::Brackets:
      return build(syntax.operands[0]);
    case Form::Negation:
      return -build(syntax.operands[0]);
    case Form::Binary:
      return build_binary(syntax);
    case Form::Call:
      if ((syntax.name == "min" || syntax.name == "max") && syntax.operands.size() >= 2) {
        Index value = build(syntax.operands[0]);
        for (const Syntax& operand : std::span(syntax.operands).subspan(1)) {
          value = syntax.name == "min" ? minimum(value, build(operand))
                                       : maximum(value, build(operand));
        }
        return value;
      }
      [[fallthrough]];
    default:
      text_.fail(syntax.position, "an index has only coordinates, sizes, + - * // %, min and max");
  }
}

Index Scope::build_binary(const Syntax& syntax) const {
  const Index left = build(syntax.operands[0]);
  const Index right = build(syntax.operands[1]);
  if (written_size(left) + written_size(right) > kLargestIndex) {
    text_.fail(syntax.position, "the index is too large to be worked with");
  }
  if (syntax.name == "+") return left + right;
  if (syntax.name == "-") return left - right;
  if (syntax.name == "/") text_.fail(syntax.position, "an index is divided with '//'");
  if (syntax.name == "*") {
    if (has_coordinate(left) && has_coordinate(right)) {
      text_.fail(syntax.position,
                 "coordinates are packed only by a product that stands alone as an index");
    }
    return left * right;
  }
  // `explain` may write `-i // 3` as `i // -3`.
  const bool is_negative = right.is_constant() && right.offset() < 0;
  if (has_coordinate(right) || !(is_negative || graph::provably_at_most(1, right))) {
    text_.fail<ShapeError>(syntax.position, "the divisor must be a positive size, not ", right);
  }
  return syntax.name == "%" ? remainder(left, right) : floor_divide(left, right);
}

std::vector<Index> Scope::conditions(const Syntax& all) const {
  std::vector<Index> found;
  for (const Syntax& chain : all.operands) {
    if (chain.relations.empty() && !std::get<bool>(chain.operands[0].number.value())) {
      found.emplace_back(-1);
    }
    for (size_t k = 0; k < chain.relations.size(); ++k) {
      const std::string_view relation = chain.relations[k];
      const Index excess = build(chain.operands[k + 1]) - build(chain.operands[k]);
      const int64_t margin = relation.size() == 1 ? 1 : 0;
      if (relation.front() != '>') found.push_back(excess - margin);
      if (relation.front() != '<') found.push_back(-excess - margin);
    }
  }
  return found;
}

}  // namespace quorem::equations
