#include "core/compiler/recomputation/tiled_stage.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/loops.h"
#include "core/compiler/algebra/arrays.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::recomputation {

namespace {

using codegen::Definition;
using codegen::Expression;
using codegen::ExpressionNode;
using codegen::Index;
using codegen::Predicate;

class TiledStageBuilder {
 public:
  TiledStageBuilder(codegen::Pipeline& pipeline, const Family& family, const LoopSpace& space)
      : pipeline_(pipeline), pool_(pipeline.pool), family_(family), space_(space) {}

  TiledStage run(std::span<const size_t> chosen) && {
    result_.stage.shared = space_.batch;
    for (const size_t reader : chosen) add_reader(space_.readers[reader]);
    return std::move(result_);
  }

 private:
  /// Adds a matrix in scratch, and returns its load.
  Expression add_matrix(Expression value, Predicate needed, int origin) {
    const std::vector<Index> sides = {space_.rows, space_.columns};
    Definition matrix{.array = pipeline_.add_array(value->dtype, codegen::extents_of(sides)),
                      .loops = space_.batch,
                      .coordinates = sides,
                      .value = value,
                      .needed = std::move(needed),
                      .origin = origin};
    matrix.loops.insert(matrix.loops.end(), sides.begin(), sides.end());
    result_.stage.definitions.push_back(matrix);
    return pool_.load(value->dtype, matrix.array, sides);
  }

  Expression reading_scratch(Expression root) {
    return pool_.rewrite(root, [&](ExpressionNode& node) {
      const auto found = family_.matrices.find(node.number);
      if (node.kind != ExpressionNode::Kind::Load || found == family_.matrices.end()) return;
      Expression& copy = copies_[pool_.load(node.dtype, node.number, node.indices)];
      if (copy == nullptr) {
        const Definition& matrix = found->second;
        const symbolic::Substitution values = algebra::loops_at(matrix, node);
        copy = add_matrix(reading_scratch(pool_.substitute(matrix.value, values)),
                          simplify(substitute(matrix.needed, values)), matrix.origin);
      }
      node = *copy;
    });
  }

  /// A GEMM reads each element of a factor many times, so one that is computed gets a matrix too.
  Expression with_stored_factors(Expression sum) {
    std::optional<codegen::Product> product = product_of(sum);
    if (!product) return sum;
    for (Expression& factor : product->factors) {
      if (factor->kind == ExpressionNode::Kind::Load || !factor->depends_on(space_.rows) ||
          !factor->depends_on(space_.columns) ||
          !std::ranges::all_of(factor->free, [&](const Index& x) { return is_in_space(x); })) {
        continue;
      }
      Expression& stored = factors_[{factor, pool_.condition(sum->predicate)}];
      if (stored == nullptr) stored = add_matrix(factor, bounding(sum->predicate), -1);
      factor = stored;
    }
    return with_product(pool_, sum, *product);
  }

  bool is_in_space(const Index& variable) const {
    return variable == space_.rows || variable == space_.columns ||
           std::ranges::count(space_.batch, variable) != 0 ||
           std::ranges::count(pipeline_.sizes, variable) != 0;
  }

  /// The conditions of `guard` on a matrix's own loops.
  Predicate bounding(const Predicate& guard) const {
    std::vector<Index> conditions;
    for (const Index& condition : guard.conditions()) {
      if (std::ranges::all_of(variables(condition),
                              [&](const Index& x) { return is_in_space(x); })) {
        conditions.push_back(condition);
      }
    }
    return Predicate(std::move(conditions));
  }

  /// The stage reduces one side. Any other loops of the reduction are left to the epilogue, as by
  /// `rfactor`, so that no two tasks add to one element.
  void add_reader(const Definition& reader) {
    const Expression whole = reduction_of(reader);
    std::vector<Index> others = whole->indices;
    const bool is_along_rows = std::erase(others, space_.columns) != 0;
    if (!is_along_rows) std::erase(others, space_.rows);
    Definition result{.loops = space_.batch, .origin = reader.origin};
    result.loops.push_back(is_along_rows ? space_.rows : space_.columns);
    for (const Index& loop : reader.loops) {
      if (!is_in_space(loop)) result.loops.push_back(loop);
    }
    result.value = pool_.reduce(whole->operation, {is_along_rows ? space_.columns : space_.rows},
                                reading_scratch(whole->operands[0]), whole->predicate);
    if (reduction_of(result) == result.value && factors_of(result)) {
      result.value = with_stored_factors(result.value);
    }

    Definition& epilogue = result_.epilogues.emplace_back(reader);
    if (reader.value == whole && others.empty() && is_stored_plainly(reader, result.loops.back())) {
      result.array = reader.array;
      result.coordinates = reader.coordinates;
      epilogue.value = nullptr;
    } else {
      result.array = pipeline_.add_array(whole->dtype, codegen::extents_of(result.loops));
      result.coordinates = result.loops;
      Expression total = pool_.load(whole->dtype, result.array, result.loops);
      if (!others.empty()) total = pool_.reduce(whole->operation, others, total);
      epilogue.value = pool_.replace(reader.value, whole, total);
    }
    result_.stage.definitions.push_back(std::move(result));
  }

  /// Whether the reader alone writes its array, contiguously along `last`.
  bool is_stored_plainly(const Definition& reader, const Index& last) const {
    const codegen::Array& array = pipeline_.arrays[reader.array];
    const auto writes = [&](const codegen::Stage& stage) {
      return stage.definitions.back().array == reader.array;
    };
    return codegen::stride_of(address_of(array, reader.coordinates), last).step == 1 &&
           std::ranges::count_if(pipeline_.stages, writes) == 1;
  }

  codegen::Pipeline& pipeline_;
  codegen::ExpressionPool& pool_;
  const Family& family_;
  const LoopSpace& space_;
  TiledStage result_;
  /// The loads from scratch: for each of a family's matrix, and for each factor and its guard.
  std::map<Expression, Expression> copies_;
  std::map<std::pair<Expression, Expression>, Expression> factors_;
};

}  // namespace

TiledStage make_tiled_stage(codegen::Pipeline& pipeline, const Family& family,
                            const LoopSpace& space, std::span<const size_t> chosen) {
  return TiledStageBuilder(pipeline, family, space).run(chosen);
}

}  // namespace quorem::recomputation
