#pragma once

#include <random>
#include <vector>

#include "codegen/ir/operation.h"
#include "tests/codegen/generated/machine.h"

namespace quorem::codegen {

std::vector<DType> all_dtypes();

/// Whether a result may be some ULPs from the true value.
bool is_approximate(Operation operation, DType dtype);

/// NumPy's value, by way of the C library, for an operation that is not approximate.
Literal exact_result(Operation operation, DType result, const std::vector<Literal>& operands);

/// The C library's long double value, for one that is.
long double true_value(Operation operation, long double x, long double y);

/// In units of the last place of `truth`. Infinite for a wrong NaN, infinity or sign of zero.
double ulp_error(const Literal& actual, long double truth);
/// The same for a result of `x` and `y`. LogAddExp cancels when its larger operand is negative and
/// further from zero than the result, and then the unit is that operand's last place.
double ulp_error(Operation operation, const Literal& actual, long double truth, double x, double y);

/// Equal in bits, or both NaN.
bool same(const Literal& left, const Literal& right);

/// The values at which operations change their behaviour.
std::vector<uint64_t> edge_values(DType dtype);

/// In turn any bit pattern, a modest value, and one of any size near the integers' range.
uint64_t random_value(DType dtype, std::mt19937_64& random);

}  // namespace quorem::codegen
