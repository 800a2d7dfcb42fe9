#pragma once

#include <random>
#include <vector>

#include "codegen/ir/operation.h"
#include "tests/codegen/generated/machine.h"

namespace quorem::codegen {

/// Whether a result may be some ULPs from the true value.
inline bool is_approximate(Operation operation, DType dtype) {
  return is_floating(dtype) && traits(operation).ulps > 0;
}

/// The error in ULPs of `truth`. It is infinite for a wrong NaN, infinity or sign of zero.
double ulp_error(const Literal& actual, long double truth);
/// The same for a result of `x` and `y`. LogAddExp cancels when its larger operand is negative and
/// further from zero than the result, and then the unit is that operand's last place.
double ulp_error(Operation operation, const Literal& actual, long double truth, double x, double y);

/// Equal in bits, or both NaN.
bool same(const Literal& left, const Literal& right);

/// The values at which operations change their behaviour.
std::vector<uint64_t> edge_values(DType dtype);

/// With equal odds: any bit pattern, a small value, or one whose magnitude is log-uniform over
/// about the range of the integers.
uint64_t random_value(DType dtype, std::mt19937_64& random);

}  // namespace quorem::codegen
