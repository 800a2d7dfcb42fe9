#include "core/ops/equations/evaluator.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "core/ir/sizes.h"
#include "core/ops/equations/lowering.h"
#include "core/tensor/checks.h"
#include "core/tensor/formula.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "quorem/elementwise.h"
#include "quorem/reductions.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::equations {
namespace {

using codegen::Literal;
using codegen::Operation;
using Form = Syntax::Form;

constexpr double kProverSeconds = 2;

struct Function {
  std::string_view name;
  Tensor (*of_tensor)(const Tensor&);
  double (*of_number)(double);
  bool keeps_integers = false;
};

constexpr std::array<Function, 9> kFunctions = {{
    {"abs", abs, std::fabs, true},
    {"cos", cos, std::cos},
    {"erf", erf, std::erf},
    {"exp", exp, std::exp},
    {"floor", floor, std::floor, true},
    {"log", log, std::log},
    {"sin", sin, std::sin},
    {"sqrt", sqrt, std::sqrt},
    {"tanh", tanh, std::tanh},
}};

bool is_plain(const Scalar& number) {
  return std::holds_alternative<double>(number.value()) ||
         std::holds_alternative<int64_t>(number.value());
}

bool is_float(const Operand& value) {
  return value.tensor() != nullptr ? is_inexact(value.tensor()->dtype())
                                   : is_inexact(ops::default_dtype(*value.scalar()));
}

const Syntax& without_brackets(const Syntax& syntax) {
  const Syntax* inner = &syntax;
  while (inner->form == Form::Brackets) inner = &inner->operands.front();
  return *inner;
}

/// Constant folding. The result stays a weakly typed scalar, which takes its other operand's dtype.
std::optional<Scalar> fold(std::string_view symbol, const Scalar& left, const Scalar& right) {
  const auto* first = std::get_if<int64_t>(&left.value());
  const auto* second = std::get_if<int64_t>(&right.value());
  const bool are_whole = first != nullptr && second != nullptr;
  if (are_whole && (symbol == "+" || symbol == "-" || symbol == "*")) {
    const Size a = *first;
    return symbol == "+" ? a + *second : symbol == "-" ? a - *second : a * *second;
  }
  if (are_whole && (symbol == "//" || symbol == "%") && *second > 0) {
    return symbol == "%" ? symbolic::remainder(*first, *second)
                         : symbolic::floor_divide(*first, *second);
  }
  if (are_whole && (symbol == "min" || symbol == "max")) {
    return symbol == "min" ? std::min(*first, *second) : std::max(*first, *second);
  }
  if (!is_plain(left) || !is_plain(right) || symbol == "//" || symbol == "%") return std::nullopt;
  const double a = ops::to_double(left);
  const double b = ops::to_double(right);
  if (symbol == "min" || symbol == "max")
    return std::isnan(a) || (symbol == "min" ? a < b : a > b) ? a : b;
  return symbol == "+" ? a + b : symbol == "-" ? a - b : symbol == "*" ? a * b : a / b;
}

Operand negate(const Operand& value) {
  if (value.tensor() != nullptr) return -*value.tensor();
  const Scalar::Value& number = value.scalar()->value();
  if (number == Scalar::Value(uint64_t{1} << 63)) return std::numeric_limits<int64_t>::min();
  const std::optional<Scalar> folded = fold("*", -1, *value.scalar());
  return folded ? Operand(*folded) : Operand(multiply(-1, value));
}

class Evaluator {
 public:
  Evaluator(const Setting& setting, const Scope& scope, Frame frame, Recursion* recursion)
      : text_(setting.text),
        scope_(scope),
        device_(setting.device),
        floats_(setting.floats),
        frame_(std::move(frame)),
        recursion_(recursion),
        all_(scope.coordinates()),
        open_(frame_.coordinates),
        facts_(frame_.facts) {}

  Tensor result(const Syntax& right) {
    Shape shape;
    std::vector<roles::Axis> axes;
    std::vector<int> reversed;
    for (const Scope::Packing& packing : scope_.result()) {
      roles::Factors factors;
      for (const Affine::Digit& digit : packing) {
        if (digit.is_reversed) reversed.push_back(static_cast<int>(open_.size()));
        open_.push_back(digit.coordinate);
        factors.push_back({role_of(digit.coordinate.name()), extent_of(digit.coordinate)});
      }
      shape.push_back(roles::size_of(factors));
      axes.push_back(factors.empty() ? roles::unknown_axis(1)
                                     : roles::Axis{roles::rejoin(factors)});
      axes.back().history.record(factors.size() > 1 ? "packed" : "named");
    }
    ops::check_shape("let", extents());
    const Tensor elements = primitives::broadcast(tensor(value(right)), extents());
    return roles::with_roles(primitives::reshape(elements.flip(reversed), shape), std::move(axes));
  }

  Operand value(const Syntax& syntax) {
    if (recursion_ != nullptr && !recursion_->is_read_by(syntax)) {
      Recursion* const recursion = std::exchange(recursion_, nullptr);
      const Operand whole = value(syntax);
      recursion_ = recursion;
      return whole.tensor() != nullptr ? recursion->bring_in(*whole.tensor()) : whole;
    }
    switch (syntax.form) {
      case Form::Number:
        return syntax.number;
      case Form::Name:
        return named(syntax);
      case Form::Brackets:
        return value(syntax.operands[0]);
      case Form::Negation:
        return negate(value(syntax.operands[0]));
      case Form::Binary:
        return binary(syntax);
      case Form::Relation:
        return compare(syntax);
      case Form::Call:
        return call(syntax);
      case Form::Access:
        return read(syntax, std::nullopt, zero(scope_.tensor(syntax).dtype()));
      case Form::Reduction:
        return reduction(syntax);
      default:
        return guarded(syntax);
    }
  }

 private:
  /// A condition of a `where`, deferred until the reduction that binds its coordinates.
  struct Pending {
    Index condition;
    bool is_applied = false;
  };

  Shape extents() const {
    Shape shape;
    for (const Index& coordinate : open_) shape.push_back(extent_of(coordinate));
    return shape;
  }

  /// A coordinate that `index` uses and that is not in scope, or null.
  const Index* closed_coordinate(const Index& index) const {
    const auto found = std::ranges::find_if(all_, [&](const Index& coordinate) {
      return depends_on(index, coordinate) && std::ranges::count(open_, coordinate) == 0;
    });
    return found == all_.end() ? nullptr : &*found;
  }

  Index open_index(const Syntax& syntax) const {
    Index index = substitute(scope_.index(syntax), frame_.values);
    if (const Index* closed = closed_coordinate(index)) {
      text_.fail(syntax.position, closed->name(), " is used outside its reduction");
    }
    return index;
  }

  Tensor tensor(const Operand& operand) const {
    if (operand.tensor() != nullptr) return *operand.tensor();
    const DType own = ops::default_dtype(*operand.scalar());
    return ops::to_tensor("let", operand,
                          is_complex(own)    ? complex_dtype(floats_)
                          : is_floating(own) ? floats_
                                             : own,
                          device_);
  }

  /// `value`, promoted for a binary op with `other`: an integer becomes a float if `other` is one,
  /// or if the op `divides`.
  Operand beside(const Operand& value, const Operand& other, bool divides = false) const {
    if (other.tensor() != nullptr && (is_float(other) || value.scalar() != nullptr)) return value;
    const Tensor x = tensor(value);
    return !is_float(x) && (divides || is_float(other)) ? x.astype(floats_) : x;
  }

  Tensor zero(DType dtype) const { return ops::to_tensor("let", 0, dtype, device_); }

  Tensor mask(const Predicate& guard) const {
    const Tensor truth = truth_of(guard, open_, device_);
    return recursion_ != nullptr ? recursion_->bring_in(truth) : truth;
  }

  Tensor compare(const Syntax& syntax) {
    const Operand left = value(syntax.operands[0]);
    const Operand right = value(syntax.operands[1]);
    const Operand first = beside(left, right);
    const std::string& symbol = syntax.name;
    if (symbol == "==") return quorem::equal(first, right);
    if (symbol == "!=") return quorem::not_equal(first, right);
    if (symbol == "<") return quorem::less(first, right);
    if (symbol == ">") return quorem::greater(first, right);
    return symbol == "<=" ? quorem::less_equal(first, right) : quorem::greater_equal(first, right);
  }

  Operand named(const Syntax& name) {
    if (scope_.coordinate(name.name) != nullptr) return values_of(open_index(name), open_, device_);
    const Operand* given = scope_.argument(name.name);
    if (given == nullptr) return Scalar(scope_.index(name));
    return given->tensor() != nullptr ? scope_.tensor(name) : *given;
  }

  Operand binary(const Syntax& syntax) {
    const Operand left = value(syntax.operands[0]);
    Operand right = value(syntax.operands[1]);
    const std::string& symbol = syntax.name;
    if (left.scalar() != nullptr && right.scalar() != nullptr) {
      if (const auto folded = fold(symbol, *left.scalar(), *right.scalar())) return *folded;
    }
    const Operand first = beside(left, right, symbol == "/");
    if (right.tensor() != nullptr) right = beside(right, first, symbol == "/");
    if (symbol == "+") return add(first, right);
    if (symbol == "-") return subtract(first, right);
    if (symbol == "*") return multiply(first, right);
    if (symbol == "/") return divide(first, right);
    return symbol == "%" ? quorem::remainder(first, right) : quorem::floor_divide(first, right);
  }

  Operand call(const Syntax& syntax) {
    const bool is_extreme = syntax.name == "min" || syntax.name == "max";
    const auto* function = std::ranges::find(kFunctions, syntax.name, &Function::name);
    if (!is_extreme && function == kFunctions.end()) {
      text_.fail(syntax.position,
                 "the functions are abs, cos, erf, exp, floor, log, max, min, sin, ",
                 "sqrt and tanh");
    }
    if (is_extreme ? syntax.operands.size() < 2 : syntax.operands.size() != 1) {
      text_.fail(syntax.position, syntax.name,
                 is_extreme ? " takes two values or more" : " takes one value");
    }
    Operand first = value(syntax.operands[0]);
    if (!is_extreme) {
      const bool stays_whole = function->keeps_integers && !is_float(first);
      if (first.scalar() == nullptr || !is_plain(*first.scalar())) {
        return function->of_tensor(stays_whole || is_float(first) ? tensor(first)
                                                                  : tensor(first).astype(floats_));
      }
      if (!stays_whole) return function->of_number(ops::to_double(*first.scalar()));
      return syntax.name == "abs" && ops::to_double(*first.scalar()) < 0 ? negate(first) : first;
    }
    for (const Syntax& operand : std::span(syntax.operands).subspan(1)) {
      first = extreme(syntax, first, value(operand));
    }
    return first;
  }

  Operand extreme(const Syntax& syntax, const Operand& first, Operand second) const {
    if (first.scalar() != nullptr && second.scalar() != nullptr) {
      if (const auto folded = fold(syntax.name, *first.scalar(), *second.scalar())) return *folded;
    }
    const Operand left = beside(first, second);
    if (second.tensor() != nullptr) second = beside(second, left);
    return syntax.name == "min" ? quorem::minimum(left, second) : quorem::maximum(left, second);
  }

  /// `x`, with the roles that its indices give it.
  Tensor check_roles(const Syntax& access, const std::vector<Index>& indices) const {
    const Tensor& x = scope_.tensor(access);
    std::vector<roles::Axis> axes = roles::axes_of(x);
    for (int axis = 0; axis < x.ndim(); ++axis) {
      const Syntax& syntax = access.operands[axis];
      if (syntax.form == Form::Brackets) continue;
      const std::optional<roles::Axis> claimed = claim_of(indices[axis], open_, x.shape()[axis]);
      if (!claimed && misses_role(indices[axis], open_, axes[axis])) {
        text_.fail(
            syntax.position, "axis ", axis, " of ", access.name, " is ",
            to_string(axes[axis].factors, true),
            ", but its index has no such coordinate; if that is meant, put the index in brackets");
      }
      if (!claimed) continue;
      std::optional<roles::Axis> both = unify(axes[axis], *claimed);
      if (!both) {
        text_.fail(syntax.position,
                   conflict(message("axis ", axis, " of ", access.name), *claimed, axes[axis]));
      }
      axes[axis] = std::move(*both);
    }
    const roles::RolesPointer stated = roles::make_roles(std::move(axes), true);
    return same(stated, x.roles()) ? x : Tensor(x.node(), stated);
  }

  void check_inside(const Syntax& access, int axis, const Index& index) const {
    const Size& size = scope_.tensor(access).shape()[axis];
    for (const Index& margin : {index, size - 1 - index}) {
      Search found = search(margin, facts_, open_);
      if (!found.is_decided) found = search_by_prover(margin, facts_, open_, kProverSeconds);
      if (found.holds()) continue;
      std::string example;
      for (const auto& [variable, value] :
           found.counterexample.value_or(symbolic::Substitution())) {
        if (!depends_on(margin, variable)) continue;
        example += message(example.empty() ? " at " : ", ", variable.name(), " = ", value);
      }
      text_.fail<ShapeError>(
          access.operands[axis].position, "the index ",
          found.is_decided ? message("is ", substitute(index, *found.counterexample), example, ",")
                           : "may be",
          " outside axis ", axis, " of ", access.name, ", which has size ", size,
          "; narrow a range, or guard it with `where`");
    }
  }

  /// `padding` stands where `guard` fails. With no guard, it stands where the value is not used.
  Tensor read(const Syntax& access, const std::optional<Predicate>& guard, const Tensor& padding) {
    symbolic::Position element;
    for (const Syntax& index : access.operands) element.coordinates.push_back(open_index(index));
    const Tensor x = frame_.is_checked ? check_roles(access, element.coordinates)
                                       : scope_.tensor(access).unnamed();
    const bool is_empty = graph::is_empty(extents());
    for (int axis = 0; frame_.is_checked && !is_empty && axis < x.ndim(); ++axis) {
      check_inside(access, axis, element.coordinates[axis]);
    }
    if (recursion_ != nullptr) {
      return recursion_->read(access, {element.coordinates, is_empty ? Predicate::never() : facts_},
                              open_);
    }
    if (is_empty) return primitives::broadcast(padding, extents());
    if (guard) element.valid = *guard;
    // Outer conditions mask the value only after it is read, so the read must protect itself.
    if (facts_ != element.valid)
      element.valid = element.valid & inside(element.coordinates, x.shape());
    return read_elements(x, open_, element, padding).unnamed();
  }

  Tensor guarded(const Syntax& syntax) {
    const std::optional<Operand> otherwise =
        syntax.operands.size() > 2 ? std::optional(value(syntax.operands[2])) : std::nullopt;
    std::vector<Index> now;
    const size_t first_pending = pending_.size();
    for (const Index& written : scope_.conditions(syntax.operands[1])) {
      const Index condition = substitute(written, frame_.values);
      if (closed_coordinate(condition) == nullptr) {
        now.push_back(condition);
      } else {
        pending_.push_back({condition});
      }
    }
    if (otherwise && now.empty() && pending_.size() > first_pending) {
      text_.fail(syntax.operands[2].position,
                 "this is never taken, since the conditions only leave terms out of a reduction; "
                 "put the `where` inside it");
    }
    const Predicate guard(std::move(now));
    const Predicate outer = std::exchange(facts_, facts_ & guard);
    const Tensor result = choose(without_brackets(syntax.operands[0]), guard, otherwise);
    facts_ = outer;
    for (; pending_.size() > first_pending; pending_.pop_back()) {
      if (pending_.back().is_applied) continue;
      text_.fail(syntax.position, "no reduction before this `where` has all of ",
                 to_string(Predicate({pending_.back().condition})), " in scope");
    }
    return result;
  }

  Tensor choose(const Syntax& body, const Predicate& guard,
                const std::optional<Operand>& otherwise) {
    if (body.form == Form::Access && recursion_ == nullptr) {
      // A guarded read is a padded view, if the tensor's dtype holds the padding.
      const Tensor& x = scope_.tensor(body);
      if (!otherwise) return read(body, guard, zero(x.dtype()));
      if (otherwise->scalar() != nullptr && ops::promote("let", x, *otherwise) == x.dtype()) {
        return read(body, guard, ops::to_tensor("let", *otherwise, x.dtype(), device_));
      }
    }
    const Operand taken = value(body);
    if (guard.is_true() && !otherwise) return tensor(taken);
    Operand other = otherwise ? *otherwise : zero(tensor(taken).dtype());
    const Operand first = beside(taken, other);
    if (other.tensor() != nullptr) other = beside(other, first);
    return where(mask(guard), first, other);
  }

  Operation reducer(const Syntax& syntax) const {
    if (syntax.name == "sum") return Operation::Add;
    if (syntax.name == "prod") return Operation::Multiply;
    if (syntax.name == "max") return Operation::Maximum;
    if (syntax.name == "min") return Operation::Minimum;
    text_.fail(syntax.position, "the reductions are sum, prod, max and min");
  }

  Tensor reduction(const Syntax& syntax) {
    const Operation operation = reducer(syntax);
    const size_t outer_count = open_.size();
    std::vector<size_t> closed;
    for (size_t k = 0; k < pending_.size(); ++k) {
      if (closed_coordinate(pending_[k].condition) != nullptr) closed.push_back(k);
    }
    std::vector<int> axes;
    for (const Syntax& name : std::span(syntax.operands).first(syntax.operands.size() - 1)) {
      const Index& coordinate = *scope_.coordinate(name.name);
      if (std::ranges::count(open_, coordinate) > 0)
        text_.fail(name.position, name.name, " is already in use");
      axes.push_back(static_cast<int>(open_.size()));
      open_.push_back(coordinate);
    }
    ops::check_shape("let", extents());
    std::vector<Index> conditions;
    for (const size_t k : closed) {
      if (closed_coordinate(pending_[k].condition) != nullptr) continue;
      conditions.push_back(pending_[k].condition);
      pending_[k].is_applied = true;
    }
    const Predicate guard(std::move(conditions));
    const Predicate outer = std::exchange(facts_, facts_ & guard);
    Tensor terms = tensor(value(syntax.operands.back()));
    facts_ = outer;
    if (!guard.is_true()) {
      const Literal neutral =
          operation == Operation::Maximum || operation == Operation::Minimum
              ? identity(operation, terms.dtype())
              : Literal::from_integer(terms.dtype(), operation == Operation::Add ? 0 : 1);
      terms = where(mask(guard), terms, primitives::constant(neutral, device_));
    }
    Shape shape = terms.ndim() > 0 ? terms.shape() : Shape(open_.size(), 1);
    for (const int axis : axes) shape[axis] = extent_of(open_[axis]);
    terms = primitives::broadcast(terms, shape);
    open_.resize(outer_count);
    if (operation == Operation::Add) return sum(terms, axes);
    if (operation == Operation::Multiply) return prod(terms, axes);
    return operation == Operation::Maximum ? max(terms, axes) : min(terms, axes);
  }

  const Text& text_;
  const Scope& scope_;
  Device device_;
  /// The dtype of floats that are computed from scalars and integers alone.
  DType floats_;
  Frame frame_;
  /// Null within a value that reads no tensor of a recurrence.
  Recursion* recursion_;
  std::vector<Index> all_;
  /// The coordinates in scope: the result's, and then those of each enclosing reduction.
  std::vector<Index> open_;
  /// The conditions that hold wherever the current value is used.
  Predicate facts_;
  std::vector<Pending> pending_;
};

}  // namespace

Tensor evaluate(const Setting& setting, const Scope& scope, const Syntax& right) {
  return Evaluator(setting, scope, {}, nullptr).result(right);
}

Operand evaluate(const Setting& setting, const Scope& scope, const Syntax& right,
                 const Frame& frame, Recursion* recursion) {
  return Evaluator(setting, scope, frame, recursion).value(right);
}

}  // namespace quorem::equations
