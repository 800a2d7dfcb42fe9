#include "core/ops/equations/recurrences/pieces.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/ir/sizes.h"
#include "core/ops/equations/sizes.h"
#include "core/ops/roles/pattern.h"
#include "core/tensor/checks.h"
#include "core/tensor/control.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::equations {
namespace {

using Form = Syntax::Form;

constexpr double kSecondsForAPoint = 2;

/// Works out each statement's box, and so each tensor's shape.
class BoxReader {
 public:
  BoxReader(Pieces& pieces, std::span<const Equation> statements, const Arguments& known,
            std::span<const Equation> all)
      : pieces_(pieces), text_(pieces.setting.text), known_(known), sizes_(sizes_of(known)) {
    for (const Equation& statement : all) {
      for (const Syntax& index : statement.left.operands) {
        if (index.form != Form::Range) continue;
        index.for_each([&](const Syntax& part) {
          if (part.form == Form::Name) in_ranges_.insert(part.name);
        });
      }
    }
    for (const Equation& statement : statements) add(statement);
  }

  /// The spans of each statement. Gives each tensor its shape.
  std::vector<std::vector<Piece::Span>> run() && {
    while (infer_from_reads() || settle_an_axis() || infer_from_scope()) {
    }
    std::vector<std::vector<Piece::Span>> all;
    for (const Box& box : boxes_) {
      all.emplace_back();
      for (size_t axis = 0; axis < box.spans.size(); ++axis) {
        const Open& span = box.spans[axis];
        const std::optional<Size>& size = shapes_[box.tensor][axis];
        if (!size && !span.stop) {
          text_.fail<ShapeError>(box.statement->left.operands[axis].position, "the range of ",
                                 span.name, " cannot be inferred; give it as ", span.name, "=...");
        }
        all.back().push_back({span.name, span.start, span.stop ? *span.stop : *size});
      }
    }
    for (size_t k = 0; k < boxes_.size(); ++k) {
      Shape& shape = pieces_.tensors[boxes_[k].tensor].shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        shape[axis] = simplify(maximum(shape[axis], all[k][axis].stop));
      }
    }
    return all;
  }

 private:
  struct Open {
    std::string name;
    Size start;
    /// A coordinate without a range spans its axis, unless it indexes another tensor alone.
    std::optional<Size> stop;
  };
  struct Box {
    const Equation* statement = nullptr;
    int tensor = 0;
    std::vector<Open> spans;
  };

  void add(const Equation& statement) {
    const Syntax& left = statement.left;
    if (pieces_.tensor_of(left) < 0) {
      pieces_.tensors.push_back({left.name, Shape(left.operands.size())});
      shapes_.emplace_back(left.operands.size());
    }
    Box& box = boxes_.emplace_back(Box{&statement, pieces_.tensor_of(left)});
    if (left.operands.size() != shapes_[box.tensor].size()) {
      text_.fail<ShapeError>(left.position, left.name, " has ", shapes_[box.tensor].size(),
                             " indices elsewhere, not ", left.operands.size());
    }
    for (const Syntax& index : left.operands) box.spans.push_back(read(index));
  }

  Size required_size(const Syntax& syntax) const {
    if (const std::optional<Size> size = size_of(syntax, sizes_)) return *size;
    syntax.for_each([&](const Syntax& part) {
      if (part.form != Form::Name || roles::find_size(sizes_, part.name) != nullptr) return;
      text_.fail<ShapeError>(part.position, "this must be a size, but no integer is given for ",
                             part.name, "; a coordinate can be limited by `where`");
    });
    text_.fail<ShapeError>(syntax.position, "a size is made of integers, with + - * and //");
  }

  Size required_start(const Syntax& syntax) const {
    const Size start = required_size(syntax);
    if (graph::provably_at_most(0, start)) return start;
    text_.fail<ShapeError>(syntax.position, "an index on the left cannot be negative, as ", start,
                           start.is_constant() ? " is" : " may be");
  }

  /// A name alone is a coordinate, unless a range shows that it is a size.
  Open read(const Syntax& index) const {
    if (index.form == Form::Range) {
      return {index.name, required_start(index.operands[0]), required_size(index.operands[1])};
    }
    if (index.form != Form::Name || in_ranges_.contains(index.name)) {
      const Size start = required_start(index);
      return {"", start, start + 1};
    }
    if (!index.operands.empty()) return {index.name, 0, required_size(index.operands[0])};
    const bool is_given =
        std::ranges::count(known_, index.name, &Arguments::value_type::first) != 0;
    return {index.name, 0, is_given ? size_of(index, sizes_) : std::nullopt};
  }

  std::optional<Size> axis_size(const Syntax& access, size_t axis) const {
    if (const int tensor = pieces_.tensor_of(access); tensor >= 0) {
      return axis < shapes_[tensor].size() ? shapes_[tensor][axis] : std::nullopt;
    }
    const auto given = std::ranges::find(known_, access.name, &Arguments::value_type::first);
    const Tensor* x = given == known_.end() ? nullptr : given->second.tensor();
    return x != nullptr && axis < x->shape().size() ? std::optional(x->shape()[axis])
                                                    : std::nullopt;
  }

  bool infer_from_reads() {
    bool progress = false;
    for (Box& box : boxes_) {
      box.statement->right.for_each([&](const Syntax& part) {
        for (size_t axis = 0; part.form == Form::Access && axis < part.operands.size(); ++axis) {
          const auto span = std::ranges::find(box.spans, part.operands[axis].name, &Open::name);
          if (part.operands[axis].form != Form::Name || span == box.spans.end() || span->stop)
            continue;
          span->stop = axis_size(part, axis);
          progress |= span->stop.has_value();
        }
      });
    }
    return progress;
  }

  /// Fixed indices give an axis its size only if no statement has a coordinate there.
  bool settle_an_axis() {
    for (size_t tensor = 0; tensor < shapes_.size(); ++tensor) {
      for (size_t axis = 0; axis < shapes_[tensor].size(); ++axis) {
        if (shapes_[tensor][axis]) continue;
        Size size = 0;
        bool has_range = false;
        bool is_open = false;
        for (const Box& box : boxes_) {
          if (std::cmp_not_equal(box.tensor, tensor)) continue;
          const Open& span = box.spans[axis];
          size = simplify(maximum(size, span.stop.value_or(0)));
          has_range |= span.stop && !span.name.empty();
          is_open |= !span.stop;
        }
        if (is_open && !has_range) continue;
        shapes_[tensor][axis] = size;
        return true;
      }
    }
    return false;
  }

  /// Tries a single equation's rules, on a statement without its reads of the tensors being
  /// defined.
  bool infer_from_scope() {
    for (Box& box : boxes_) {
      const auto is_open = [&](const Open& span) {
        return !span.stop && !shapes_[box.tensor][&span - box.spans.data()];
      };
      if (std::ranges::none_of(box.spans, is_open)) continue;
      Equation equation{.left = {.form = Form::Access}, .right = box.statement->right};
      drop_recursive_reads(equation.right);
      for (const Open& span : box.spans) {
        if (span.name.empty()) continue;
        Syntax& name = equation.left.operands.emplace_back(Syntax{
            .form = Form::Name, .position = box.statement->left.position, .name = span.name});
        const std::optional<Size> stop =
            span.stop ? span.stop : shapes_[box.tensor][&span - box.spans.data()];
        if (stop) name.operands = {{.number = *stop}};
      }
      const Arguments used = used_by(equation, known_);
      try {
        const Scope scope(text_, equation, used);
        for (Open& span : box.spans) {
          if (is_open(span)) span.stop = extent_of(*scope.coordinate(span.name));
        }
        return true;
      } catch (const ShapeError&) {
        continue;  // Another statement may tell.
      }
    }
    return false;
  }

  void drop_recursive_reads(Syntax& syntax) const {
    if (syntax.form == Form::Access && pieces_.tensor_of(syntax) >= 0) syntax = {};
    for (Syntax& operand : syntax.operands) drop_recursive_reads(operand);
  }

  Pieces& pieces_;
  const Text& text_;
  const Arguments& known_;
  NamedSizes sizes_;
  std::set<std::string> in_ranges_;
  std::vector<Box> boxes_;
  std::vector<std::vector<std::optional<Size>>> shapes_;
};

void fill_in(Piece& piece, const Equation& statement, const Pieces& all, const Arguments& known) {
  piece.is_recursive = all.is_read_by(statement.right);
  piece.equation = {{.form = Form::Access, .position = piece.position}, statement.right};
  for (size_t axis = 0; axis < piece.spans.size(); ++axis) {
    const auto& [name, start, stop] = piece.spans[axis];
    piece.coordinates.push_back(make_coordinate(name.empty() ? message("_#", axis) : name,
                                                all.tensors[piece.tensor].shape[axis]));
    if (name.empty()) continue;
    const size_t position = statement.left.operands[axis].position;
    const Syntax bare{.form = Form::Name, .position = position, .name = name};
    piece.equation.left.operands.emplace_back(bare).operands = {
        {.position = position, .number = simplify(maximum(stop - start, 0))}};
    if (start == 0) continue;
    replace(piece.equation.right, name,
            {.form = Form::Binary, .name = "+", .operands = {bare, {.number = start}}});
  }
  piece.arguments = used_by(piece.equation, known);
  piece.scope.emplace(all.setting.text, piece.equation, piece.arguments);
}

/// Subtracts the boxes of `pieces` one after another from where `facts` hold, and returns what is
/// found of a point that is left.
Search find_unwritten(std::span<const Piece* const> pieces, std::span<const Index> element,
                      const Predicate& facts) {
  if (pieces.empty()) return find_first_point(facts, element);
  Search found = find_point(facts, element);
  if (found.holds()) return found;
  const Predicate box = pieces.front()->contains(element);
  if (box.is_false() || find_point(facts & box, element).holds()) {
    return find_unwritten(pieces.subspan(1), element, facts);
  }
  Predicate within = facts;
  for (const Index& condition : box.conditions()) {
    found = find_unwritten(pieces.subspan(1), element, within & less(condition, 0));
    if (!found.holds()) return found;
    within = within & Predicate({condition});
  }
  return {.is_decided = true};
}

void check_written_once(const Pieces& all, int tensor, size_t position) {
  std::vector<const Piece*> own;
  for (const Piece& piece : all.pieces) {
    if (piece.tensor == tensor) own.push_back(&piece);
  }
  std::vector<Index> element;
  for (const Size& size : all.tensors[tensor].shape) {
    element.push_back(make_coordinate(message("#", element.size()), size));
  }
  const auto require_none = [&](const Search& found, size_t place, std::string_view fault) {
    if (found.holds()) return;
    all.setting.text.fail<ShapeError>(
        place,
        found.is_decided ? all.describe(tensor, element, *found.counterexample) + " is "
                         : message("an element of ", all.tensors[tensor].name, " may be "),
        fault);
  };
  for (size_t later = 0; later < own.size(); ++later) {
    for (const Piece* earlier : std::span(own).first(later)) {
      require_none(
          find_first_point(earlier->contains(element) & own[later]->contains(element), element),
          own[later]->position, "written twice");
    }
  }
  if (graph::is_empty(all.tensors[tensor].shape)) return;
  require_none(find_unwritten(own, element, {}), position, "never written");
}

}  // namespace

Predicate Piece::contains(std::span<const Index> element) const {
  std::vector<Index> conditions;
  for (size_t axis = 0; axis < spans.size(); ++axis) {
    conditions.push_back(element[axis] - spans[axis].start);
    conditions.push_back(spans[axis].stop - 1 - element[axis]);
  }
  return simplify(Predicate(std::move(conditions)));
}

Frame Piece::frame(std::vector<Index> frame_coordinates, std::span<const Index> element) const {
  Frame made{.coordinates = std::move(frame_coordinates), .facts = contains(element)};
  for (size_t axis = 0; axis < spans.size(); ++axis) {
    if (spans[axis].name.empty()) continue;
    made.values.emplace_back(*scope->coordinate(spans[axis].name),
                             element[axis] - spans[axis].start);
  }
  return made;
}

Pieces::Pieces(const Setting& given, std::span<const Equation> statements, const Arguments& known,
               std::span<const Equation> all)
    : setting(given) {
  const std::vector<std::vector<Piece::Span>> boxes =
      BoxReader(*this, statements, known, all).run();
  Arguments arguments = known;
  for (Defined& tensor : tensors) {
    ops::check_shape("let", tensor.shape);
    arguments.emplace_back(tensor.name,
                           control::placeholder(DType::Bool, tensor.shape, setting.device));
    for (const Size& size : tensor.shape) tensor.axes.push_back(roles::unknown_axis(size));
  }
  for (size_t k = 0; k < statements.size(); ++k) {
    const int number = tensor_of(statements[k].left);
    Defined& tensor = tensors[number];
    bool is_empty = false;
    for (size_t axis = 0; axis < boxes[k].size(); ++axis) {
      const auto& [name, start, stop] = boxes[k][axis];
      if (!name.empty()) tensor.axes[axis] = {{{role_of(name), tensor.shape[axis]}}};
      is_empty |= graph::provably_at_most(stop, start);
    }
    if (is_empty) continue;
    Piece& piece = pieces.emplace_back();
    piece.tensor = number;
    piece.position = statements[k].left.position;
    piece.spans = boxes[k];
    fill_in(piece, statements[k], *this, arguments);
  }
  for (int tensor = 0; tensor < std::ssize(tensors); ++tensor) {
    const auto defines = [&](const Equation& each) { return tensor_of(each.left) == tensor; };
    check_written_once(*this, tensor, std::ranges::find_if(statements, defines)->left.position);
  }
}

int Pieces::tensor_of(const Syntax& access) const {
  const auto found = std::ranges::find(tensors, access.name, &Defined::name);
  return found == tensors.end() ? -1 : static_cast<int>(found - tensors.begin());
}

bool Pieces::is_read_by(const Syntax& syntax) const {
  const int tensor = tensor_of(syntax);
  if (tensor >= 0 && syntax.form == Form::Name && tensors[tensor].shape.empty()) {
    setting.text.fail<ShapeError>(syntax.position, syntax.name, " is read before it is written");
  }
  return (tensor >= 0 && syntax.form == Form::Access) ||
         std::ranges::any_of(syntax.operands, [&](const Syntax& part) { return is_read_by(part); });
}

std::string Pieces::describe(int tensor, std::span<const Index> element,
                             const symbolic::Substitution& point) const {
  std::string text;
  for (const Index& index : element) {
    text += message(text.empty() ? "" : ", ", substitute(index, point));
  }
  return message(tensors[tensor].name, "[", text, "]");
}

Search find_point(const Predicate& facts, std::span<const Index> coordinates) {
  if (simplify(facts).is_false()) return {.is_decided = true};
  const Search found = search_by_enumeration(-1, facts, coordinates);
  return found.is_decided ? found : search_by_prover(-1, facts, coordinates, kSecondsForAPoint);
}

Search find_first_point(Predicate facts, std::span<const Index> coordinates) {
  Search found = find_point(facts, coordinates);
  for (size_t k = 0; found.counterexample && k < coordinates.size(); ++k) {
    const auto value = [&] { return substitute(coordinates[k], *found.counterexample).offset(); };
    for (int64_t least = 0; least < value();) {
      const int64_t middle = least + ((value() - least) / 2);
      Search earlier = find_point(facts & less_equal(coordinates[k], Index(middle)), coordinates);
      if (earlier.counterexample) {
        found = std::move(earlier);
      } else {
        least = middle + 1;
      }
    }
    facts = facts & less_equal(coordinates[k], Index(value()));
  }
  return found;
}

}  // namespace quorem::equations
