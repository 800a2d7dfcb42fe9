#include "core/compiler/recomputation/loop_space.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <span>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/loops.h"
#include "core/compiler/algebra/arrays.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::recomputation {

namespace {

using codegen::Definition;
using codegen::Expression;
using codegen::extent;
using codegen::Index;
using codegen::Pipeline;
using codegen::Shape;

/// A load of the array `first` that `value` makes, itself or through other matrices.
Expression load_of(Pipeline& pipeline, const Family& family, int first, Expression value,
                   std::set<int>& searched) {
  for (const Expression node : nodes_of(value)) {
    const auto matrix = family.matrices.find(node->number);
    if (node->kind != codegen::ExpressionNode::Kind::Load || matrix == family.matrices.end())
      continue;
    if (node->number == first) return node;
    if (!searched.insert(node->number).second) continue;
    if (const Expression inner = load_of(pipeline, family, first, matrix->second.value, searched)) {
      return pipeline.pool.substitute(inner, algebra::loops_at(matrix->second, *node));
    }
  }
  return nullptr;
}

/// The loops, innermost first, of which `address` is the row-major flattening. Empty if it is not.
std::vector<Index> digits_of(const Index& address, const std::vector<Index>& sizes) {
  std::vector<Index> left = variables(address);
  std::erase_if(left, [&](const Index& variable) { return std::ranges::count(sizes, variable); });
  std::vector<Index> digits;
  Index rest = address;
  Index stride = 1;
  while (!left.empty()) {
    const auto next = std::ranges::find_if(
        left, [&](const Index& loop) { return !depends_on(simplify(rest - loop * stride), loop); });
    if (next == left.end()) return {};
    rest = simplify(rest - *next * stride);
    stride = stride * extent(*next);
    digits.push_back(*next);
    left.erase(next);
  }
  return rest == Index(0) ? digits : std::vector<Index>();
}

/// The coarsest mixed radix, innermost first, that has the boundaries of both.
std::optional<Shape> common_radix(Shape first, Shape second) {
  Shape common;
  auto left = first.begin();
  auto right = second.begin();
  while (left != first.end() && right != second.end()) {
    if (*left == *right) {
      common.push_back(*left++);
      ++right;
      continue;
    }
    const bool is_left_less = codegen::largest(*left) < codegen::largest(*right);
    const Index small = is_left_less ? *left++ : *right++;
    Index& large = is_left_less ? *right : *left;
    if (bounds(small).lower < 1) return std::nullopt;
    const Index quotient = simplify(floor_divide(large, small));
    if (simplify(quotient * small - large) != Index(0)) return std::nullopt;
    large = quotient;
    common.push_back(small);
  }
  return left == first.end() && right == second.end() ? std::optional(common) : std::nullopt;
}

/// Writes each of `digits` in terms of the `finer` ones. Both are innermost first.
symbolic::Substitution refine(std::span<const Index> digits, std::span<const Index> finer) {
  symbolic::Substitution values;
  auto next = finer.begin();
  for (const Index& digit : digits) {
    Index value;
    for (Index stride = 1; next != finer.end() && simplify(stride - extent(digit)) != Index(0);
         ++next) {
      value = value + *next * stride;
      stride = stride * extent(*next);
    }
    values.emplace_back(digit, value);
  }
  return values;
}

std::vector<Index> refined_loops(std::span<const Index> loops,
                                 const symbolic::Substitution& values) {
  std::vector<Index> finer;
  for (const Index& loop : loops) {
    std::ranges::copy(variables(substitute(loop, values)), std::back_inserter(finer));
  }
  return finer;
}

Definition refined(Pipeline& pipeline, Definition definition,
                   const symbolic::Substitution& values) {
  const auto loops_of = [&](std::span<const Index> loops) {
    std::vector<Index> finer = refined_loops(loops, values);
    std::erase_if(finer, [&](const Index& x) { return std::ranges::count(pipeline.sizes, x); });
    return finer;
  };
  definition.loops = loops_of(definition.loops);
  definition = substitute(pipeline.pool, std::move(definition), values);
  definition.value = pipeline.pool.rewrite(definition.value, [&](codegen::ExpressionNode& node) {
    if (node.kind == codegen::ExpressionNode::Kind::Reduce) node.indices = loops_of(node.indices);
  });
  return definition;
}

std::optional<LoopSpace> align_with(Pipeline& pipeline, const Family& family,
                                    const Definition& first) {
  const std::vector<Index> own(first.loops.rbegin(), first.loops.rend());
  std::optional<Shape> radix = codegen::extents_of(own);
  LoopSpace space;
  std::vector<std::vector<Index>> digits;
  for (const Definition& reader : family.readers) {
    space.readers.push_back(split_loops(pipeline, reader, {}));
    std::set<int> searched;
    const Expression load =
        load_of(pipeline, family, first.array, space.readers.back().value, searched);
    if (load == nullptr) return std::nullopt;
    digits.push_back(
        digits_of(address_of(pipeline.arrays[first.array], load->indices), pipeline.sizes));
    radix = common_radix(*std::move(radix), codegen::extents_of(digits.back()));
    if (!radix) return std::nullopt;
  }
  std::vector<Index> loops;
  for (const Index& size : *radix) loops.push_back(pipeline.pool.loop("i", size));

  const std::optional<codegen::Factors> factors =
      factors_of(refined(pipeline, first, refine(own, loops)));
  if (!factors) return std::nullopt;
  space.rows = longest(factors->left_loops);
  space.columns = longest(factors->right_loops);
  if (std::ranges::find(loops, space.rows) < std::ranges::find(loops, space.columns)) {
    std::swap(space.rows, space.columns);
  }
  const auto is_side = [&](const Index& x) { return x == space.rows || x == space.columns; };
  std::remove_copy_if(loops.rbegin(), loops.rend(), std::back_inserter(space.batch), is_side);

  for (size_t k = 0; k < digits.size(); ++k) {
    Definition& reader = space.readers[k];
    reader = refined(pipeline, std::move(reader), refine(digits[k], loops));
    const Expression reduction = reduction_of(reader);
    const auto is_in_space = [&](const Index& loop) {
      return std::ranges::count(loops, loop) != 0;
    };
    if (reduction == nullptr || std::ranges::none_of(reduction->indices, is_side) ||
        !std::ranges::all_of(reduction->indices, is_in_space)) {
      return std::nullopt;
    }
  }
  return space;
}

}  // namespace

std::optional<LoopSpace> align_readers(Pipeline& pipeline, const Family& family) {
  for (const auto& [array, matrix] : family.matrices) {
    if (reduction_of(matrix) == nullptr) continue;
    if (std::optional<LoopSpace> space = align_with(pipeline, family, matrix)) return space;
  }
  return std::nullopt;
}

}  // namespace quorem::recomputation
