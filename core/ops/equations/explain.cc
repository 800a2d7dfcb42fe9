#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/ir/sizes.h"
#include "core/ops/equations/indices.h"
#include "core/ops/equations/syntax.h"
#include "core/tensor/view_chain.h"
#include "quorem/equations.h"
#include "quorem/symbolic/index_map.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/ranges.h"

namespace quorem {
namespace equations {
namespace {

using runtime::ViewChain;
using symbolic::Position;

/// The largest index to print, in terms. It is small enough for `let` to read back.
constexpr int64_t kLargestIndex = 4000;

/// The padding value in the syntax of `let`, or empty for zero.
std::string padding_text(const graph::Node& node) {
  std::optional<codegen::Literal> literal;
  if (const auto lock = graph::lock_graphs(); !node.is_realized()) {
    if (const auto* constant = std::get_if<graph::Constant>(&node.primitive()))
      literal = constant->literal;
    if (std::holds_alternative<graph::Parameter>(node.primitive()))
      literal = {node.dtype(), node.bits()};
  }
  if (!literal)
    throw std::invalid_argument("explain: the padding depends on a Dim, or is computed");
  if (literal->bits == 0) return "";
  if (literal->dtype == DType::Bool) return "True";
  if (std::isnan(literal->to_double())) return "nan";
  const std::string digits = to_string(*literal);
  const bool looks_whole = digits.find_first_of(".en") == std::string::npos;
  return is_floating(literal->dtype) && looks_whole ? digits + ".0" : digits;
}

/// Recovers the equation of a view. Each axis of the view is split into digits: first its roles,
/// and then wherever that removes a div or a mod.
class Recovery {
 public:
  Recovery(const Tensor& view, const ViewChain& chain)
      : has_roles_(view.roles() != nullptr), source_(roles::axes_of(chain.source)) {
    for (const Tensor* x : {&view, &chain.source}) {
      for (const Size& size : x->shape()) {
        for (const Index& dim : symbolic::variables(size)) names_.push_back(dim.name());
      }
    }
    Position element = begin(view);
    if (graph::is_empty(view.shape()) || graph::is_empty(chain.source.shape())) {
      indices_.resize(source_.size());
    } else {
      trace_back(std::move(element), chain);
      split();
    }
    name_digits();
    if (!graph::is_empty(view.shape())) guard_what_is_unproven(chain.source.shape());
  }

  std::string equation() {
    std::string right;
    for (size_t axis = 0; axis < source_.size(); ++axis)
      right += (axis > 0 ? ", " : "") + read(axis);
    std::string left;
    for (const std::vector<Digit>& axis : axes_) left += (left.empty() ? "" : ", ") + write(axis);
    std::string text = "y[" + left + "] = x[" + right + "]";
    for (const Guard& guard : guards_) {
      text += " where " + to_string(guard.condition);
      if (!guard.otherwise.empty()) text += " else " + guard.otherwise;
    }
    return text;
  }

 private:
  struct Digit {
    Index variable;
    std::string role;
    /// Whether `let` can infer its range from the right-hand side, so that it need not be written.
    bool is_inferred = false;
  };
  struct Guard {
    Predicate condition;
    std::string otherwise;
  };

  Index fresh(const Size& extent) { return make_coordinate(message("#", count_++), extent); }

  std::vector<Index> variables() const {
    std::vector<Index> all;
    for (const std::vector<Digit>& axis : axes_) {
      for (const Digit& digit : axis) all.push_back(digit.variable);
    }
    return all;
  }

  Position begin(const Tensor& view) {
    Position element;
    for (const roles::Axis& axis : roles::axes_of(view)) {
      Index packed;
      axes_.emplace_back();
      for (const roles::Factor& factor : axis.factors) {
        const bool has_name = !factor.is_fragment() && !factor.is_cut();
        axes_.back().push_back({fresh(factor.size), has_name ? factor.name : ""});
        if (factor.size != 1) packed = packed * factor.size + axes_.back().back().variable;
      }
      element.coordinates.push_back(packed);
    }
    return element;
  }

  void trace_back(Position element, const ViewChain& chain) {
    for (size_t k = chain.links.size(); k-- > 0 && !element.valid.is_false();) {
      const ViewChain::Link& link = chain.links[k];
      const Tensor& input = k == 0 ? chain.source : chain.links[k - 1].result;
      const Position read = pull_back(link.movement, input.shape(), {element.coordinates, {}});
      if (const Predicate guard = simplify(read.valid, element.valid); !guard.is_true()) {
        std::string otherwise = padding_text(*link.padding);
        if (guards_.empty() || guards_.front().otherwise != otherwise) {
          guards_.insert(guards_.begin(), {{}, std::move(otherwise)});
        }
        guards_.front().condition = guards_.front().condition & guard;
        element.valid = element.valid & guard;
      }
      element = simplify(Position{read.coordinates, element.valid});
      for (const Index& index : element.coordinates) {
        if (written_size(index) > kLargestIndex) {
          throw std::invalid_argument(message("explain: an index has more than ", kLargestIndex,
                                              " terms; give a later view as the source"));
        }
      }
    }
    indices_ = element.valid.is_false() ? std::vector<Index>(source_.size()) : element.coordinates;
  }

  void substitute_all(const symbolic::Substitution& substitution) {
    Predicate facts;
    for (size_t k = guards_.size(); k-- > 0;) {
      Predicate& condition = guards_[k].condition;
      condition = simplify(substitute(condition, substitution), facts);
      facts = facts & condition;
    }
    for (Index& index : indices_)
      index = facts.is_false() ? 0 : simplify(substitute(index, substitution), facts);
  }

  void split() {
    symbolic::LoopNest nest{.loops = variables()};
    for (const Index& index : indices_) nest.accesses.push_back({index, {}});
    const symbolic::RangeChange change =
        split_loops(nest, [this](const Size& extent) { return fresh(extent); });
    substitute_all(change.substitution);
    for (std::vector<Digit>& axis : axes_) {
      std::vector<Digit> digits;
      for (const Digit& digit : axis) {
        const Index whole = substitute(digit.variable, change.substitution);
        if (whole == digit.variable) {
          digits.push_back(digit);
          continue;
        }
        for (const Index& loop : change.loops) {
          if (depends_on(whole, loop)) digits.push_back({loop});
        }
      }
      axis = std::move(digits);
    }
  }

  /// If any digit has a role, the others are named `_0`, `_1`, ..., which claim none. Otherwise
  /// digits get letters, in the order of the source's axes.
  void name_digits() {
    std::vector<Digit*> digits;
    for (std::vector<Digit>& axis : axes_) {
      for (Digit& digit : axis) digits.push_back(&digit);
    }
    auto placed = digits.begin();
    for (const Index& index : indices_) {
      for (auto digit = placed; digit != digits.end(); ++digit) {
        if (depends_on(index, (*digit)->variable)) std::rotate(placed++, digit, digit + 1);
      }
    }
    constexpr std::string_view kLetters = "ijklmnpqrstuvw";
    symbolic::Substitution renaming;
    size_t unnamed = 0;
    for (Digit* digit : digits) {
      std::string name = digit->role;
      if (name.empty()) {
        name = !has_roles_ && unnamed < kLetters.size() ? std::string(1, kLetters[unnamed])
                                                        : message("_", unnamed);
        ++unnamed;
      }
      while (is_reserved(name) || std::ranges::count(names_, name) > 0) name += '\'';
      names_.push_back(name);
      renaming.emplace_back(digit->variable, make_coordinate(name, extent_of(digit->variable)));
      digit->variable = renaming.back().second;
    }
    substitute_all(renaming);
  }

  /// Simplifying may hide why an index is in bounds, and `let` must be able to see it.
  void guard_what_is_unproven(const Shape& shape) {
    Predicate facts;
    for (const Guard& guard : guards_) facts = facts & guard.condition;
    const Predicate wanted = inside(indices_, shape);
    for (const Index& condition : wanted.conditions()) {
      if (facts.is_false() || search(condition, facts, variables()).holds()) continue;
      if (guards_.empty()) guards_.emplace_back();
      guards_.front().condition = guards_.front().condition & Predicate({condition});
    }
  }

  /// The digits that have the roles of an axis of the source, if its index packs just those.
  std::vector<Digit*> packed_roles(size_t axis) {
    std::vector<Digit*> packed;
    Index whole;
    for (const roles::Factor& factor : source_[axis].factors) {
      Digit* match = nullptr;
      for (std::vector<Digit>& digits : axes_) {
        for (Digit& digit : digits) {
          const bool is_read = factor.size == 1 || depends_on(indices_[axis], digit.variable);
          if (factor.is_known() && digit.role == factor.name && !digit.is_inferred && is_read &&
              extent_of(digit.variable) == factor.size &&
              role_of(digit.variable.name()) == digit.role &&
              std::ranges::count(source_[axis].factors, factor.name, &roles::Factor::name) == 1) {
            match = &digit;
          }
        }
      }
      if (match == nullptr) return {};
      packed.push_back(match);
      if (factor.size != 1) whole = whole * factor.size + match->variable;
    }
    return whole == indices_[axis] ? packed : std::vector<Digit*>();
  }

  std::string read(size_t axis) {
    std::string text;
    for (Digit* digit : packed_roles(axis)) {
      text += (text.empty() ? "" : " * ") + digit->variable.name();
      digit->is_inferred = true;
    }
    if (!text.empty()) return text;
    const Index& index = indices_[axis];
    const Size size = roles::size_of(source_[axis].factors);
    const std::optional<roles::Axis> claimed = claim_of(index, variables(), size);
    if (claimed ? !unify(source_[axis], *claimed) : misses_role(index, variables(), source_[axis]))
      return message("(", index, ")");
    for (std::vector<Digit>& digits : axes_) {
      for (Digit& digit : digits) {
        if (digit.variable != index) continue;
        // A digit's range is inferred only if exactly one axis has this index.
        digit.is_inferred = extent_of(index) == size && std::ranges::count(indices_, index) == 1;
      }
    }
    return to_string(index);
  }

  static std::string write(const std::vector<Digit>& axis) {
    std::string text;
    for (const Digit& digit : axis) {
      const Size extent = extent_of(digit.variable);
      if (extent == 1 && digit.role.empty()) continue;
      text += (text.empty() ? "" : " * ") + digit.variable.name();
      if (digit.is_inferred) continue;
      const bool is_word = extent.is_constant() || extent.kind() == Size::Kind::Variable;
      text += is_word ? message(":", extent) : message(":(", extent, ")");
    }
    return text.empty() ? "0" : text;
  }

  bool has_roles_;
  std::vector<roles::Axis> source_;
  std::vector<std::vector<Digit>> axes_;
  std::vector<Index> indices_;
  /// The nearest to the source comes first.
  std::vector<Guard> guards_;
  std::vector<std::string> names_;
  int count_ = 0;
};

std::string describe_element(const symbolic::IndexMap& map) {
  const auto list = [](std::span<const Index> indices) {
    return absl::StrJoin(indices, ", ",
                         [](std::string* out, const Index& x) { *out += to_string(x); });
  };
  return message("y[", list(map.coordinates()), "] is x[", list(map.source_coordinates()),
                 "], at address ", to_string(map.index(), map.valid()),
                 map.valid().is_true() ? "" : " if " + to_string(map.valid()));
}

}  // namespace
}  // namespace equations

Explanation explain(const Tensor& view, const std::optional<Tensor>& source) {
  const runtime::ViewChain chain("explain", view, source);
  Explanation explanation{chain.source, equations::Recovery(view, chain).equation()};
  for (const auto& [movement, result, line, padding] : chain.links) {
    explanation.steps.push_back({symbolic::to_string(movement), result.shape(), result.names(),
                                 line != nullptr ? line->file : "",
                                 line != nullptr ? line->line : 0});
  }
  explanation.element = equations::describe_element({chain.source.shape(), chain.movements()});
  return explanation;
}

std::string to_string(const Explanation& explanation) {
  const auto describe = [](const Shape& shape, const std::vector<std::string>& names) {
    std::string text = symbolic::to_string(shape);
    if (std::ranges::count(names, "_") == std::ssize(names)) return text;
    for (const std::string& name : names) text += " " + name;
    return text;
  };
  std::string text =
      message(explanation.equation,
              "\n  x: ", describe(explanation.source.shape(), explanation.source.names()));
  for (const Explanation::Step& step : explanation.steps) {
    text += message("\n  ", step.movement, ": ", describe(step.shape, step.names));
    if (step.file.empty()) continue;
    text += message(", at ", step.file.substr(step.file.rfind('/') + 1), ":", step.line);
  }
  return text + "\n  " + explanation.element;
}

}  // namespace quorem
