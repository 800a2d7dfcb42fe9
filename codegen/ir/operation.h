#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "codegen/ir/literal.h"

namespace quorem::codegen {

/// The elementwise operations of graphs and stages, with NumPy's values for every input.
///
/// Operands share one dtype, except that Where takes a bool first. Half types compute in float32
/// and round after each operation.
enum class Operation : uint8_t {
#define OPERATION(Name, ...) Name,
#include "codegen/ir/operations.def"
};

/// Every operation.
inline constexpr std::array kOperations{
#define OPERATION(Name, ...) Operation::Name,
#include "codegen/ir/operations.def"
};

struct OperationTraits {
  /// The result's dtype: that of the operands, bool, or one that the caller chooses.
  enum class Result : uint8_t { Same, Bool, Chosen };

  std::string_view name;
  int arity;
  bool (*accepts)(DType);
  Result result;
  int integer_cost;
  int float32_cost;
  int float64_cost;
  /// The bound on a float result's error that docs/accuracy.md promises, in units in the last
  /// place. 0 if the result is exactly the reference's.
  int ulps;
};

const OperationTraits& traits(Operation operation);

inline std::string_view to_string(Operation operation) { return traits(operation).name; }
inline int arity(Operation operation) { return traits(operation).arity; }
/// Whether the operands, apart from the condition of a Where, may have this dtype.
inline bool accepts(Operation operation, DType dtype) { return traits(operation).accepts(dtype); }
inline bool is_comparison(Operation operation) {
  return traits(operation).result == OperationTraits::Result::Bool;
}
/// Roughly how many SIMD instructions the operation takes, for deciding what to recompute.
int cost(Operation operation, DType dtype);
/// The identity element of a reduction by Add, Multiply, Maximum or Minimum.
Literal identity(Operation reduction, DType dtype);

}  // namespace quorem::codegen
