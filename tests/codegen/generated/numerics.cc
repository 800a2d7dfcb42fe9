#include "tests/codegen/generated/numerics.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "codegen/ir/dtypes.h"
#include "codegen/ir/reference.h"

namespace quorem::codegen {
namespace {

using enum Operation;
__extension__ using Wide = __int128;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Literal wrap(DType dtype, Wide value) {
  return Literal::from_integer(dtype, static_cast<int64_t>(value));
}

}  // namespace

double ulp_error(const Literal& actual, long double truth) {
  const long double value = actual.to_double();
  if (std::isnan(value) || std::isnan(truth))
    return std::isnan(value) && std::isnan(truth) ? 0 : kInfinity;
  if (std::signbit(value) != std::signbit(truth)) return kInfinity;
  const long double overflow = std::ldexp(1.0L, exponent_bias(actual.dtype) + 1);
  if (truth == 0 || std::abs(truth) >= overflow) {
    return (truth == 0 ? value == 0 : std::isinf(value)) ? 0 : kInfinity;
  }
  const long double distance = std::abs(std::clamp(value, -overflow, overflow) - truth);
  return static_cast<double>(distance / last_place(actual.dtype, truth));
}

double ulp_error(Operation operation, const Literal& actual, long double truth, double x,
                 double y) {
  const long double larger = std::max(x, y);
  if (operation != LogAddExp || !(std::abs(truth) < -larger)) return ulp_error(actual, truth);
  const long double distance = std::abs(actual.to_double() - truth);
  return std::isnan(distance) ? kInfinity
                              : static_cast<double>(distance / last_place(actual.dtype, larger));
}

bool same(const Literal& left, const Literal& right) {
  return left == right || (std::isnan(left.to_double()) && std::isnan(right.to_double()));
}

std::vector<uint64_t> edge_values(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  const int width = 8 * itemsize(dtype);
  const uint64_t sign = uint64_t{1} << (width - 1);
  std::vector<uint64_t> values;
  if (is_integer(dtype)) {
    // The last ones are ties for bfloat16, and then just past them.
    for (const Wide value : std::initializer_list<Wide>{
             0, 1, 2, 3, 7, width - 1, width, width + 1, 65520, sign, sign - 1,
             (sign >> 1) + (sign >> 9), (sign >> 1) + (sign >> 9) + 1, sign + (sign >> 8) + 1}) {
      values.insert(values.end(), {wrap(dtype, value).bits, wrap(dtype, -value).bits});
    }
    return values;
  }
  const uint64_t infinity = Literal::from_double(dtype, kInfinity).bits;
  const uint64_t least_normal = uint64_t{1} << fraction_bits(dtype);
  values = {0, 1, least_normal - 1, least_normal, infinity - 1, infinity, infinity + 1, sign - 1};
  for (const double value : {0.1,
                             0.5,
                             1.0,
                             1.5,
                             2.0,
                             2.5,
                             3.0,
                             127.5,
                             256.0,
                             65519.0,
                             65520.0,
                             0x1p31,
                             0x1p32,
                             0x1p63,
                             0x1p64,
                             0x1p23 + 1,
                             0x1p52 + 1,
                             0x1.8p-24,
                             0x1p-25,
                             1 + 0x1p-11 + 0x1p-40,
                             1 + 0x1p-8 + 0x1p-40}) {
    values.push_back(Literal::from_double(dtype, value).bits);
  }
  for (size_t k = values.size(); k-- > 0;) values.push_back(values[k] | sign);
  return values;
}

uint64_t random_value(DType dtype, std::mt19937_64& random) {
  if (dtype == DType::Bool) return random() % 2;
  const auto bits = static_cast<int64_t>(random());
  const uint64_t kind = random() % 3;
  if (kind == 0) return Literal::from_integer(unsigned_integer(itemsize(dtype)), bits).bits;
  const auto shift = static_cast<int>(kind == 1 ? 56 + (random() % 8) : random() % 64);
  if (is_integer(dtype)) return Literal::from_integer(dtype, bits >> shift).bits;
  return Literal::from_double(dtype, std::ldexp(bits, kind == 1 ? -shift : 4 - (shift * 3 / 2)))
      .bits;
}

}  // namespace quorem::codegen
