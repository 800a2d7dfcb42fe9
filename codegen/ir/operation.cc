#include "codegen/ir/operation.h"

#include <array>
#include <limits>
#include <stdexcept>
#include <string>

namespace quorem::codegen {
namespace {

struct Description {
  std::string_view name;
  int arity;
  int integer_cost;
  int float32_cost;
  int float64_cost;
};

// In the order of Operation.
constexpr auto kDescriptions = std::to_array<Description>({
    {"negate", 1, 1, 1, 1},
    {"absolute", 1, 2, 1, 1},
    {"not", 1, 1, 0, 0},
    {"floor", 1, 0, 9, 9},
    {"ceil", 1, 0, 9, 9},
    {"truncate", 1, 0, 9, 9},
    {"round", 1, 0, 7, 7},
    {"square_root", 1, 0, 6, 12},
    {"exp", 1, 0, 18, 24},
    {"expm1", 1, 0, 24, 32},
    {"log", 1, 0, 28, 36},
    {"log1p", 1, 0, 36, 44},
    {"log2", 1, 0, 58, 64},
    {"log10", 1, 0, 58, 64},
    {"sin", 1, 0, 30, 36},
    {"cos", 1, 0, 30, 36},
    {"tan", 1, 0, 38, 50},
    {"asin", 1, 0, 22, 36},
    {"acos", 1, 0, 26, 40},
    {"atan", 1, 0, 32, 48},
    {"sinh", 1, 0, 34, 46},
    {"cosh", 1, 0, 26, 36},
    {"tanh", 1, 0, 22, 36},
    {"asinh", 1, 0, 56, 72},
    {"acosh", 1, 0, 52, 66},
    {"atanh", 1, 0, 48, 58},
    {"erf", 1, 0, 34, 60},
    {"atan2", 2, 0, 32, 48},
    {"hypot", 2, 0, 26, 32},
    {"log_add_exp", 2, 0, 72, 86},
    {"copy_sign", 2, 0, 3, 3},
    {"next_after", 2, 0, 14, 14},
    {"add", 2, 1, 1, 1},
    {"subtract", 2, 1, 1, 1},
    {"multiply", 2, 1, 1, 1},
    {"divide", 2, 0, 5, 8},
    {"floor_divide", 2, 60, 60, 60},
    {"remainder", 2, 60, 40, 40},
    {"power", 2, 60, 90, 110},
    {"maximum", 2, 1, 3, 3},
    {"minimum", 2, 1, 3, 3},
    {"and", 2, 1, 0, 0},
    {"or", 2, 1, 0, 0},
    {"xor", 2, 1, 0, 0},
    {"shift_left", 2, 4, 0, 0},
    {"shift_right", 2, 3, 0, 0},
    {"equal", 2, 1, 1, 1},
    {"not_equal", 2, 1, 1, 1},
    {"less", 2, 1, 1, 1},
    {"less_equal", 2, 1, 1, 1},
    {"where", 3, 1, 1, 1},
    {"cast", 1, 2, 1, 1},
    {"bitcast", 1, 0, 0, 0},
});
static_assert(kDescriptions.size() == static_cast<size_t>(Operation::Bitcast) + 1);

const Description& describe(Operation operation) {
  return kDescriptions.at(static_cast<size_t>(operation));
}

}  // namespace

bool accepts(Operation operation, DType dtype) {
  using enum Operation;
  if (is_comparison(operation) || operation == Where || operation == Cast) return true;
  if (operation == Maximum || operation == Minimum) return true;
  if (operation == Not || (operation >= And && operation <= Xor)) return !is_floating(dtype);
  if (operation == ShiftLeft || operation == ShiftRight) return is_integer(dtype);
  if (operation == Divide || (operation >= Floor && operation <= NextAfter))
    return is_floating(dtype);
  return dtype != DType::Bool;
}

std::string_view to_string(Operation operation) { return describe(operation).name; }

int arity(Operation operation) { return describe(operation).arity; }

int cost(Operation operation, DType dtype) {
  const Description& description = describe(operation);
  if (!is_floating(dtype)) return description.integer_cost;
  if (dtype == DType::Float64) return description.float64_cost;
  const int conversions = is_half(dtype) ? 2 * (description.arity + 1) : 0;
  return description.float32_cost + conversions;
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
