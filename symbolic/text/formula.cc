#include "quorem/symbolic/formula.h"

#include <algorithm>
#include <utility>

#include "symbolic/text/syntax.h"
#include "symbolic/text/writer.h"

namespace quorem::symbolic {
namespace {

/// Copies a syntax tree, whose sums and chains have any number of operands, into binary nodes.
class Transcriber {
 public:
  Transcriber(Tree& tree, std::string_view text, Scope scope)
      : tree_(tree), text_(text), scope_(scope) {}

  Tree::Id copy(const Syntax& syntax) {
    using enum Syntax::Form;
    if (syntax.form == Number) return tree_.leaf(syntax.number);
    if (syntax.form == Name) return tree_.leaf(scope_(syntax));
    if (syntax.form == Never) return tree_.make(Operator::False);
    if (syntax.operands.empty()) return tree_.make(Operator::True);
    if (syntax.form == Sum || syntax.form == All || syntax.form == Any) return chain(syntax);
    std::array<Tree::Id, 3> ids = {Tree::kNone, Tree::kNone, Tree::kNone};
    for (size_t k = 0; k < syntax.operands.size(); ++k) ids[k] = copy(syntax.operands[k]);
    // The parser turns `>` round.
    if (syntax.is_comparison() && text_[syntax.position] == '>') {
      return tree_.make(syntax.form == Less ? Operator::Greater : Operator::GreaterEqual, ids[1],
                        ids[0]);
    }
    return tree_.make(operator_of(syntax.form), ids[0], ids[1], ids[2]);
  }

 private:
  static Operator operator_of(Syntax::Form form) {
    using enum Syntax::Form;
    static constexpr std::pair<Syntax::Form, Operator> kOperators[] = {
        {Negation, Operator::Negate},
        {Sum, Operator::Add},
        {Product, Operator::Multiply},
        {Quotient, Operator::FloorDivide},
        {Remainder, Operator::Remainder},
        {Minimum, Operator::Minimum},
        {Maximum, Operator::Maximum},
        {Select, Operator::Select},
        {Less, Operator::Less},
        {LessEqual, Operator::LessEqual},
        {Equal, Operator::Equal},
        {NotEqual, Operator::NotEqual},
        {All, Operator::And},
        {Any, Operator::Or},
        {Not, Operator::Not}};
    return std::ranges::find(kOperators, form, &std::pair<Syntax::Form, Operator>::first)->second;
  }

  Tree::Id chain(const Syntax& syntax) {
    Tree::Id whole = copy(syntax.operands[0]);
    for (const Syntax& operand : std::span(syntax.operands).subspan(1)) {
      whole = syntax.form == Syntax::Form::Sum && operand.form == Syntax::Form::Negation
                  ? tree_.make(Operator::Subtract, whole, copy(operand.operands[0]))
                  : tree_.make(operator_of(syntax.form), whole, copy(operand));
    }
    return whole;
  }

  Tree& tree_;
  std::string_view text_;
  Scope scope_;
};

std::string text_of(const Expression& expression, const Predicate& beside) {
  Tree tree;
  return python_text(tree, write_expression(tree, expression, beside));
}

}  // namespace

Formula::Formula(std::shared_ptr<const Tree> tree, int root, std::optional<Expression> value)
    : tree_(std::move(tree)), root_(root), value_(std::move(value)) {}

Formula::Formula(const Expression& expression, const Predicate& beside) : value_(expression) {
  auto tree = std::make_shared<Tree>();
  root_ = write_expression(*tree, expression, beside);
  tree_ = std::move(tree);
}

Formula Formula::parse(std::string_view text, std::span<const Index> variables) {
  const Syntax syntax = parse_syntax(text);
  const Names names(variables);
  Expression value = build_expression(syntax, text, names);
  auto tree = std::make_shared<Tree>();
  const Tree::Id root = Transcriber(*tree, text, names).copy(syntax);
  return {std::move(tree), root, std::move(value)};
}

Operator Formula::op() const { return (*tree_)[root_].op; }

std::vector<Formula> Formula::operands() const {
  std::vector<Formula> all;
  for (const Tree::Id id : (*tree_)[root_].operands()) all.push_back({tree_, id, std::nullopt});
  return all;
}

Expression Formula::value() const { return value_ ? *value_ : substitute(*this, {}); }

Complexity complexity(const Formula& formula) {
  return Tree::of(formula).cost(Tree::root_of(formula));
}

std::vector<Index> variables(const Formula& formula) {
  const Tree& tree = Tree::of(formula);
  const std::vector<int> uses = tree.uses(Tree::root_of(formula));
  std::vector<Index> found;
  for (Tree::Id id = 0; id < std::ssize(uses); ++id) {
    if (uses[id] > 0 && tree[id].op == Operator::Variable) found.push_back(tree[id].leaf);
  }
  return found;
}

Expression substitute(const Formula& formula, const Substitution& substitution) {
  return Tree::of(formula).values(Tree::root_of(formula), substitution).back();
}

std::string to_string(const Formula& formula) {
  return python_text(Tree::of(formula), Tree::root_of(formula));
}

std::string to_string(const Index& index) {
  if (index.is_constant()) return std::to_string(index.offset());
  return index.kind() == Index::Kind::Variable ? index.name() : text_of(index, {});
}

std::string to_string(const Predicate& predicate) { return text_of(predicate, {}); }

std::string to_string(const Index& index, const Predicate& beside) {
  return text_of(index, beside);
}

}  // namespace quorem::symbolic
