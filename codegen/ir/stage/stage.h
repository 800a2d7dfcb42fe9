#pragma once

#include <string>
#include <vector>

#include "codegen/ir/stage/expression.h"
#include "quorem/symbolic/movement.h"

// The stage IR, which is the algorithm in Halide's sense: what each array's elements are. Loop
// order, tiling and vectorisation are left to codegen/schedule/.

namespace quorem::codegen {

using symbolic::Shape;

/// Row-major.
struct Array {
  DType dtype = DType::Bool;
  Shape shape;
  /// Whether it has left the L2 cache by the next run. Scheduling fills this in.
  bool is_evicted = false;

  bool operator==(const Array&) const = default;
};

/// `array[coordinates] = value` for every value of `loops`. Only a scatter writes an element twice.
struct Definition {
  int array = -1;
  /// Each starts at zero, and its upper bound uses only sizes.
  std::vector<Index> loops;
  std::vector<Index> coordinates;
  Expression value = nullptr;
  /// Elements where this fails are never used, so they may be skipped.
  Predicate needed;
  /// An identifier from fusion, by which a trace matches it to its kernel. No pass reads it.
  int origin = -1;

  bool operator==(const Definition&) const = default;
};

/// What one kernel computes: for each value of `shared`, the definitions in order.
///
/// Every definition has the shared variables among its loops. All but the last write scratch: an
/// array that exists once for each value of `shared`, and that no other stage sees.
struct Stage {
  std::vector<Index> shared;
  std::vector<Definition> definitions;

  bool operator==(const Stage&) const = default;
};

/// Stages that run in order.
struct Pipeline {
  explicit Pipeline(std::vector<Index> symbolic_sizes);

  int add_array(DType dtype, Shape shape);

  std::vector<Index> sizes;
  ExpressionPool pool;
  std::vector<Array> arrays;
  std::vector<Stage> stages;
  /// Whether arrays that are added from now on count as evicted.
  bool evicts = false;
};

/// The simplified flat address of an element, where `valid` holds.
Index address_of(const Array& array, const std::vector<Index>& coordinates,
                 const Predicate& valid = {});

/// Replaces variables everywhere but in `definition.loops`.
Definition substitute(ExpressionPool& pool, Definition definition,
                      const symbolic::Substitution& substitution);

/// The Load nodes of `definition`.
std::vector<Expression> loads_of(const Definition& definition);

/// The outermost Reduce, or null.
Expression reduction_of(const Definition& definition);

std::string to_string(const Definition& definition);
std::string to_string(const Stage& stage);

/// Throws std::logic_error if a variable is unbound, a rank or dtype disagrees with its array, or a
/// definition reads what it writes.
void validate(const Pipeline& pipeline);

}  // namespace quorem::codegen
