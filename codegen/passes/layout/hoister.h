#pragma once

#include <cstddef>
#include <span>
#include <unordered_map>
#include <vector>

#include "codegen/ir/stage/stage.h"
#include "codegen/passes/canonical_stage.h"

// Moves work out of a definition into an array of its own, and out of every run if it reads only
// constants.

namespace quorem::codegen {

/// A stage that reads only constant arrays, so that its result can be kept from run to run. It has
/// no symbolic size, so that the plans for other shapes can share that result.
struct Preparation {
  CanonicalStage stage;
  StageArguments arguments;
  int result = -1;
  /// The slots of the scalar arguments that it reads.
  std::vector<int> scalars;

  /// The arrays that it reads.
  std::span<const int> sources() const {
    return std::span(arguments.arrays).first(arguments.arrays.size() - 1);
  }
};

class Hoister {
 public:
  /// `frozen` lists the arrays that are the same in most runs.
  Hoister(Pipeline& pipeline, std::span<const int> frozen);

  Pipeline& pipeline() const { return pipeline_; }
  bool has_constants() const { return !is_constant_.empty(); }
  bool is_constant(int array) const;
  /// Whether it reads constant arrays, and nothing else that differs from run to run.
  bool is_constant(Expression expression) const;
  /// Whether `count` values of it are about as many as it reads, so that storing them repeats
  /// nothing.
  bool is_compact(Expression expression, double count) const;
  /// Takes these bytes from the limit on prepared arrays, if that many are left.
  bool reserve(double bytes);

  /// Makes a preparation of `definition`, whose value is constant.
  void prepare(const Definition& definition);
  /// Stores `value` in a new array, at `address` for each value of `loops`, and returns the array:
  /// by a preparation if it is constant, and else by one more stage. An equal store is reused.
  int store(std::vector<Index> loops, const Index& address, const Index& size, Expression value);

  std::vector<Preparation> preparations() && { return std::move(preparations_); }

 private:
  Preparation describe(const Definition& definition) const;

  Pipeline& pipeline_;
  std::vector<bool> is_constant_;
  double room_;
  std::vector<Preparation> preparations_;
  /// What `store` has made, by hash.
  std::unordered_multimap<size_t, Preparation> stored_;
};

/// `where(valid, value, 0)`, whose loads read nothing where `valid` fails.
Expression zero_outside(ExpressionPool& pool, Expression value, const Predicate& valid);

}  // namespace quorem::codegen
