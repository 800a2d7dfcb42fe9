#include "codegen/ir/operation.h"

#include <array>
#include <limits>
#include <stdexcept>
#include <string>

namespace quorem::codegen {

const OperationTraits& traits(Operation operation) {
  static constexpr auto kTraits = std::to_array<OperationTraits>({
#define OPERATION(Name, name, arity, accepts, result, ...) \
  {name, arity, accepts, OperationTraits::Result::result, __VA_ARGS__},
#include "codegen/ir/operations.def"
  });
  return kTraits.at(static_cast<size_t>(operation));
}

int cost(Operation operation, DType dtype) {
  const OperationTraits& row = traits(operation);
  if (is_integer_or_bool(dtype)) return row.integer_cost;
  if (dtype == DType::Float64) return row.float64_cost;
  const int conversions = is_half(dtype) ? 2 * (row.arity + 1) : 0;
  return row.float32_cost + conversions;
}

Literal identity(Operation reduction, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  switch (reduction) {
    case Operation::Add:
      return Literal::from_integer(dtype, 0);
    case Operation::Multiply:
      return Literal::from_integer(dtype, 1);
    case Operation::Maximum:
      return Literal::from_double(dtype, dtype == DType::Bool ? 0 : -kInfinity);
    case Operation::Minimum:
      return Literal::from_double(dtype, kInfinity);
    default:
      throw std::logic_error(std::string(to_string(reduction)) + " is not a reduction");
  }
}

}  // namespace quorem::codegen
