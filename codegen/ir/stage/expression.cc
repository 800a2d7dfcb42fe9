#include "codegen/ir/stage/expression.h"

#include <algorithm>
#include <deque>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "codegen/ir/tables.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/expression/ordered_set.h"
#include "symbolic/process/interruption.h"

namespace quorem::codegen {

namespace {

using Kind = ExpressionNode::Kind;

auto fields(const ExpressionNode& node) {
  return std::tie(node.kind, node.dtype, node.operation, node.literal.bits, node.number,
                  node.format, node.indices, node.predicate, node.operands);
}

struct NodeHash {
  size_t operator()(const ExpressionNode& node) const { return node.hash(); }
};

bool binds_variables(const ExpressionNode& node) {
  return node.kind == Kind::Reduce || node.kind == Kind::Lookup;
}

/// Most nodes share the list of an operand. Any other list is added to `lists`.
std::span<const Index> free_variables(const ExpressionNode& node,
                                      std::deque<std::vector<Index>>& lists) {
  absl::InlinedVector<const Index*, 16> found;
  const auto add = [&](const Index& variable) {
    const auto is_same = [&](const Index* old) { return *old == variable; };
    if (std::ranges::any_of(found, is_same)) return;
    if (binds_variables(node) && std::ranges::count(node.indices, variable) != 0) return;
    found.push_back(&variable);
  };
  // The variables within compound atoms, which `found` points into.
  absl::InlinedVector<std::vector<Index>, 4> nested;
  const auto add_within = [&](const Index& index) {
    for (const symbolic::Term& term : index.terms()) {
      if (term.atom.kind() == Index::Kind::Variable) {
        add(term.atom);
      } else {
        std::ranges::for_each(nested.emplace_back(variables(term.atom)), add);
      }
    }
  };
  for (const Expression operand : node.operands) std::ranges::for_each(operand->free, add);
  std::ranges::for_each(node.predicate.conditions(), add_within);
  if (!binds_variables(node)) std::ranges::for_each(node.indices, add_within);

  if (found.empty()) return {};
  const auto is_same = [](const Index& left, const Index* right) { return left == *right; };
  for (const Expression operand : node.operands) {
    if (std::ranges::equal(operand->free, found, is_same)) return operand->free;
  }
  std::vector<Index>& list = lists.emplace_back();
  list.reserve(found.size());
  for (const Index* variable : found) list.push_back(*variable);
  return list;
}

bool is_constant(Expression expression, const Literal& literal) {
  return expression->kind == Kind::Constant && expression->literal == literal;
}

std::string describe(const ExpressionNode& node, const std::vector<std::string>& operands) {
  std::string indices = join_indices(node.indices);
  const std::string condition =
      node.predicate.is_true() ? "" : absl::StrCat(" if ", to_string(node.predicate));
  const std::string operation(to_string(node.operation));
  const std::string format = node.format ? "." + std::string(to_string(*node.format)) : "";
  switch (node.kind) {
    case Kind::Constant:
      return to_string(node.literal);
    case Kind::Parameter:
      return absl::StrCat("p", node.number);
    case Kind::IndexValue:
      return indices;
    case Kind::Condition:
      return to_string(node.predicate);
    case Kind::Load:
      return absl::StrCat("a", node.number, format, "[", indices, condition, "]");
    case Kind::Apply:
      return absl::StrCat(operation, "(", absl::StrJoin(operands, ", "), ")");
    case Kind::Gather:
      return absl::StrCat(std::string(to_string(static_cast<Table>(node.number))), "[", operands[0],
                          "]");
    case Kind::Reduce:
      return absl::StrCat(operation, "(", operands[0], " for ", indices, condition, ")");
    case Kind::Scan:
      return absl::StrCat("scan_", operation, "(", operands[0], " along ", indices, ")");
    case Kind::Sort:
      return absl::StrCat("sort(", operands[0], " along ", indices, ")");
    case Kind::Argsort:
      return absl::StrCat("argsort(", operands[0], " along ", indices, ")");
    case Kind::Scatter:
    case Kind::ScatterAdd:
      return absl::StrCat(node.kind == Kind::Scatter ? "scatter(" : "scatter_add(", operands[1],
                          " along ", to_string(node.indices[0]), " with ",
                          to_string(node.indices[1]), " = ", operands[0], ")");
    case Kind::Lookup:
      break;
  }
  return absl::StrCat("(", operands[1], " with ", indices, " = ", operands[0], ")");
}

}  // namespace

size_t ExpressionNode::hash() const { return absl::Hash<decltype(fields(*this))>()(fields(*this)); }

bool ExpressionNode::operator==(const ExpressionNode& other) const {
  return fields(*this) == fields(other);
}

bool ExpressionNode::depends_on(const Index& variable) const {
  return std::ranges::find(free, variable) != free.end();
}

struct ExpressionPool::State {
  absl::node_hash_set<ExpressionNode, NodeHash> nodes;
  std::deque<std::vector<Index>> free_lists;
  absl::flat_hash_set<std::string> size_names;
  absl::flat_hash_map<std::string, int> next_number;
};

ExpressionPool::ExpressionPool(std::span<const Index> sizes) : state_(std::make_unique<State>()) {
  for (const Index& size : sizes) state_->size_names.insert(size.name());
}

ExpressionPool::~ExpressionPool() = default;

Index ExpressionPool::variable(std::string_view prefix, const Index& lower, const Index& upper) {
  const std::string stem(prefix);
  int& number = state_->next_number[stem];
  while (true) {
    const std::string name = stem + std::to_string(number++);
    if (!state_->size_names.contains(name)) return Index::variable(name, lower, upper);
  }
}

Index ExpressionPool::loop(std::string_view prefix, const Index& extent) {
  return variable(prefix, 0, extent - 1);
}

Expression ExpressionPool::constant(const Literal& literal) {
  return intern({.kind = Kind::Constant, .dtype = literal.dtype, .literal = literal});
}

Expression ExpressionPool::parameter(DType dtype, int slot) {
  return intern({.kind = Kind::Parameter, .dtype = dtype, .number = slot});
}

Expression ExpressionPool::index_value(const Index& index) {
  return make({.kind = Kind::IndexValue, .dtype = DType::Int64, .indices = {index}});
}

Expression ExpressionPool::condition(const Predicate& predicate) {
  return make({.kind = Kind::Condition, .dtype = DType::Bool, .predicate = predicate});
}

Expression ExpressionPool::load(DType dtype, int array, std::vector<Index> coordinates,
                                Predicate valid) {
  return make({.kind = Kind::Load,
               .dtype = dtype,
               .number = array,
               .indices = std::move(coordinates),
               .predicate = std::move(valid)});
}

Expression ExpressionPool::decode(BlockFormat format, int array, const Index& element,
                                  Predicate valid) {
  return make({.kind = Kind::Load,
               .dtype = DType::Float32,
               .number = array,
               .format = format,
               .indices = {element},
               .predicate = std::move(valid)});
}

Expression ExpressionPool::apply(Operation operation, DType dtype,
                                 std::vector<Expression> operands) {
  return make({.kind = Kind::Apply,
               .dtype = dtype,
               .operation = operation,
               .operands = std::move(operands)});
}

Expression ExpressionPool::cast(Expression operand, DType dtype) {
  return operand->dtype == dtype ? operand : apply(Operation::Cast, dtype, {operand});
}

Expression ExpressionPool::where(const Predicate& predicate, Expression taken,
                                 Expression otherwise) {
  return apply(Operation::Where, taken->dtype, {condition(predicate), taken, otherwise});
}

Expression ExpressionPool::reduce(Operation operation, std::vector<Index> loops, Expression term,
                                  Predicate guard) {
  return make({.kind = Kind::Reduce,
               .dtype = term->dtype,
               .operation = operation,
               .indices = std::move(loops),
               .predicate = std::move(guard),
               .operands = {term}});
}

Expression ExpressionPool::lookup(const Index& variable, Expression value, Expression body) {
  return make({.kind = Kind::Lookup,
               .dtype = body->dtype,
               .indices = {variable},
               .operands = {value, body}});
}

Expression ExpressionPool::scan(Operation operation, const Index& loop, Expression term) {
  return intern({.kind = Kind::Scan,
                 .dtype = term->dtype,
                 .operation = operation,
                 .indices = {loop},
                 .operands = {term}});
}

Expression ExpressionPool::sort(const Index& loop, Expression value) {
  return intern(
      {.kind = Kind::Sort, .dtype = value->dtype, .indices = {loop}, .operands = {value}});
}

Expression ExpressionPool::argsort(const Index& loop, Expression key) {
  return intern(
      {.kind = Kind::Argsort, .dtype = DType::Int64, .indices = {loop}, .operands = {key}});
}

Expression ExpressionPool::scatter(bool adds, const Index& loop, const Index& variable,
                                   Expression position, Expression value) {
  return intern({.kind = adds ? Kind::ScatterAdd : Kind::Scatter,
                 .dtype = value->dtype,
                 .indices = {loop, variable},
                 .operands = {position, value}});
}

Expression ExpressionPool::make(ExpressionNode&& node) {
  const bool decided = node.predicate.is_true() || node.predicate.is_false();
  if (node.kind == Kind::Condition && decided) {
    return constant(Literal::from_integer(DType::Bool, node.predicate.is_true() ? 1 : 0));
  }
  if (node.kind == Kind::Load && node.predicate.is_false()) return constant({.dtype = node.dtype});
  if (node.applies(Operation::Where) && node.operands[0]->kind == Kind::Constant) {
    return node.operands[node.operands[0]->literal.bits != 0 ? 1 : 2];
  }
  if (node.kind == Kind::Lookup && !node.operands[1]->depends_on(node.indices[0])) {
    return node.operands[1];
  }
  // Folding the cast lets a 32-bit arange run without 64-bit integers, which some GPUs lack.
  if (node.applies(Operation::Cast) && node.operands[0]->kind == Kind::IndexValue &&
      is_integer(node.dtype) && itemsize(node.dtype) == 4) {
    return intern(
        {.kind = Kind::IndexValue, .dtype = node.dtype, .indices = node.operands[0]->indices});
  }
  if (node.kind != Kind::Reduce) return intern(std::move(node));

  const Literal start = identity(node.operation, node.dtype);
  Expression& term = node.operands[0];
  while (term->applies(Operation::Where) && term->operands[0]->kind == Kind::Condition &&
         is_constant(term->operands[2], start)) {
    node.predicate = simplify(node.predicate & term->operands[0]->predicate);
    term = term->operands[1];
  }
  if (node.predicate.is_false()) return constant(start);
  if (!node.indices.empty()) return intern(std::move(node));
  // The identity still takes part: the sum of -0.0 alone is 0.0.
  const Expression single = apply(node.operation, node.dtype, {constant(start), term});
  return where(node.predicate, single, constant(start));
}

Expression ExpressionPool::intern(ExpressionNode&& node) {
  process::check_interruption();
  return &*state_->nodes.lazy_emplace(node, [&](const auto& construct) {
    node.free = free_variables(node, state_->free_lists);
    construct(std::move(node));
  });
}

Expression ExpressionPool::rewrite(Expression root,
                                   const std::function<void(ExpressionNode&)>& change) {
  const std::vector<Expression> nodes = nodes_of(root);
  absl::flat_hash_map<Expression, Expression> changed;
  const auto rebuilt = [&](Expression old) {
    const auto found = changed.find(old);
    return found == changed.end() ? old : found->second;
  };
  // Most nodes do not change or exist already, so reusing one scratch node saves allocations.
  ExpressionNode node;
  for (const Expression old : nodes) {
    node = *old;
    for (Expression& operand : node.operands) operand = rebuilt(operand);
    change(node);
    if (node == *old) continue;
    if (changed.empty()) changed.reserve(nodes.size());
    changed[old] = make(std::move(node));
  }
  return rebuilt(root);
}

Expression ExpressionPool::replace(Expression root, Expression old, Expression replacement) {
  return rewrite(root, [&](ExpressionNode& node) {
    if (node == *old) node = *replacement;
  });
}

Expression ExpressionPool::substitute(Expression root, const symbolic::Substitution& substitution) {
  if (substitution.empty()) return root;
  return rewrite(root, [&](ExpressionNode& node) {
    const Predicate predicate = symbolic::substitute(node.predicate, substitution);
    if (predicate != node.predicate) node.predicate = simplify(predicate);
    if (binds_variables(node) || node.predicate.is_false()) return;
    for (Index& index : node.indices) {
      const Index changed = symbolic::substitute(index, substitution);
      if (changed != index) index = simplify(changed, node.predicate);
    }
  });
}

std::vector<Expression> nodes_of(Expression root) {
  if (root->operands.empty()) return {root};
  constexpr size_t kUsualDepth = 28;
  symbolic::OrderedSet<Expression> order;
  absl::InlinedVector<std::pair<Expression, size_t>, kUsualDepth> path = {{root, 0}};
  while (!path.empty()) {
    auto& [node, next] = path.back();
    if (next == node->operands.size()) {
      order.add(node);
      path.pop_back();
    } else if (const Expression operand = node->operands[next++]; !order.contains(operand)) {
      path.emplace_back(operand, 0);
    }
  }
  return std::move(order).take();
}

std::string to_string(Expression root) {
  const std::vector<Expression> nodes = nodes_of(root);
  absl::flat_hash_map<Expression, int> uses;
  for (const Expression node : nodes) {
    for (const Expression operand : node->operands) ++uses[operand];
  }
  absl::flat_hash_map<Expression, std::string> texts;
  std::string shared;
  int named = 0;
  for (const Expression node : nodes) {
    std::vector<std::string> operands;
    operands.reserve(node->operands.size());
    for (const Expression operand : node->operands) operands.push_back(texts.at(operand));
    std::string text = describe(*node, operands);
    if (uses[node] > 1 && !operands.empty()) {
      absl::StrAppend(&shared, "\n    where v", named, " = ", text);
      text = absl::StrCat("v", named++);
    }
    texts[node] = std::move(text);
  }
  return texts.at(root) + shared;
}

std::string join_indices(std::span<const Index> indices) {
  return absl::StrJoin(indices, ", ",
                       [](std::string* text, const Index& index) { *text += to_string(index); });
}

}  // namespace quorem::codegen
