#include "codegen/ir/stage/analysis.h"

#include <algorithm>

#include "codegen/ir/stage/selectors.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

constexpr int64_t kMostSeams = 2;

bool has_few_values(const Index& atom, const Index& variable) {
  if (atom.kind() != Index::Kind::Quotient || !atom.operands()[1].is_constant()) return false;
  const std::span<const symbolic::Term> terms = atom.operands()[0].terms();
  if (terms.size() != 1 || terms[0].atom != variable) return false;
  const symbolic::Interval values = bounds(atom);
  return values.upper - values.lower <= kMostSeams;
}

}  // namespace

int64_t largest(const Index& size) {
  return std::max<int64_t>(0, size.is_constant() ? size.offset() : bounds(size).upper);
}

double largest_count(std::span<const Index> shape) {
  double count = 1;
  for (const Index& size : shape) count *= static_cast<double>(largest(size));
  return count;
}

double iterations(std::span<const Index> loops) {
  double count = 1;
  for (const Index& loop : loops) count *= static_cast<double>(largest(extent(loop)));
  return count;
}

double work(Expression expression) {
  double total = 0;
  for (const Expression node : nodes_of(expression)) {
    if (node->kind == ExpressionNode::Kind::Reduce) {
      total += (iterations(node->indices) - 1) * (work(node->operands[0]) + 1);
    } else if (node->kind == ExpressionNode::Kind::Apply) {
      total += cost(node->operation, node->operands.back()->dtype);
    } else if (!node->free.empty()) {
      total += 1;
    }
  }
  return std::max(total, 0.0) / iterations(selectors_of(expression));
}

double work(const Definition& definition) {
  return iterations(definition.loops) * (work(definition.value) + 1);
}

bool is_nonnegative(Expression position) {
  while (position->applies(Operation::Where)) {
    const Expression fill = position->operands[2];
    if (fill->kind != ExpressionNode::Kind::Constant || fill->literal.to_integer() < 0)
      return false;
    position = position->operands[1];
  }
  if (!position->applies(Operation::Cast)) return false;
  const DType source = position->operands[0]->dtype;
  return is_unsigned_integer(source) && itemsize(source) < itemsize(position->dtype);
}

int widest(Expression expression) {
  int bytes = itemsize(expression->dtype);
  for (const Expression node : nodes_of(expression)) {
    if (node->free.empty()) continue;
    const bool computes_wider = is_half(node->dtype) && node->kind != ExpressionNode::Kind::Load;
    bytes = std::max(bytes, itemsize(computes_wider ? DType::Float32 : node->dtype));
  }
  return bytes;
}

Stride stride_of(const Index& address, const Index& variable) {
  Stride stride;
  for (const auto& [coefficient, atom] : address.terms()) {
    if (atom == variable) {
      stride.step += coefficient;
    } else if (!depends_on(atom, variable) || has_few_values(atom, variable)) {
      continue;
    } else if (atom.kind() == Index::Kind::Product) {
      const Index step = substitute(atom, {{variable, 1}}) - substitute(atom, {{variable, 0}});
      // A symbolic stride must never pass for 0 or 1, which would hold only for some sizes.
      stride.step += coefficient * std::clamp<int64_t>(largest(step), 64, int64_t{1} << 31);
    } else {
      stride.regular = false;
    }
  }
  return stride;
}

std::vector<Index> seams_of(const Index& address, const Index& variable) {
  std::vector<Index> seams;
  for (const symbolic::Term& term : address.terms()) {
    if (!has_few_values(term.atom, variable)) continue;
    const symbolic::Interval values = bounds(term.atom);
    for (int64_t value = values.lower + 1; value <= values.upper; ++value) {
      seams.push_back(term.atom.operands()[0] - term.atom.operands()[1] * value);
    }
  }
  return seams;
}

std::optional<Product> product_of(Expression sum) {
  if (sum == nullptr || sum->operation != Operation::Add) return std::nullopt;
  const auto is_zero = [](Expression node) {
    return node->kind == ExpressionNode::Kind::Constant && node->literal.bits == 0;
  };
  const Expression term = sum->operands[0];
  const bool is_masked = term->applies(Operation::Where) && is_zero(term->operands[2]);
  const Expression bare = is_masked ? term->operands[1] : term;
  if (!bare->applies(Operation::Multiply)) return std::nullopt;
  Product product{.factors = {bare->operands[0], bare->operands[1]}};
  if (!is_masked) return product;
  const Expression mask = term->operands[0];
  if (!mask->applies(Operation::NotEqual) || !is_zero(mask->operands[1])) return std::nullopt;
  for (const int side : {0, 1}) {
    if (mask->operands[0] == product.factors[side]) product.absorbing = side;
  }
  return product.absorbing ? std::optional(product) : std::nullopt;
}

Expression with_product(ExpressionPool& pool, Expression sum, const Product& product) {
  const auto& [left, right] = product.factors;
  Expression term = pool.apply(Operation::Multiply, sum->dtype, {left, right});
  if (product.absorbing) {
    const Expression zero = pool.constant({.dtype = sum->dtype});
    const Expression counts =
        pool.apply(Operation::NotEqual, DType::Bool, {product.factors[*product.absorbing], zero});
    term = pool.apply(Operation::Where, sum->dtype, {counts, term, zero});
  }
  return pool.reduce(Operation::Add, sum->indices, term, sum->predicate);
}

std::optional<Factors> factors_of(const Definition& definition) {
  const std::optional<Product> product = product_of(reduction_of(definition));
  return product ? factors_of(definition, *product) : std::nullopt;
}

std::optional<Factors> factors_of(const Definition& definition, const Product& product) {
  Factors factors{.left = product.factors[0], .right = product.factors[1]};
  for (const Index& loop : definition.loops) {
    const bool left = factors.left->depends_on(loop);
    if (left == factors.right->depends_on(loop)) continue;
    (left ? factors.left_loops : factors.right_loops).push_back(loop);
  }
  if (factors.left_loops.empty() || factors.right_loops.empty()) return std::nullopt;
  return factors;
}

}  // namespace quorem::codegen
