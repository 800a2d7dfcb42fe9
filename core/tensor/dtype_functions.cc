#include "quorem/dtype_functions.h"

#include <cmath>
#include <stdexcept>

#include "codegen/ir/dtypes.h"
#include "codegen/ir/literal.h"
#include "core/ir/message.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/promotion.h"
#include "quorem/errors.h"

namespace quorem {

DType result_type(DType first, DType second) { return ops::promote("result_type", first, second); }

bool can_cast(DType from, DType to) {
  if (from == to) return true;
  if (is_complex(to) && is_floating(from)) return result_type(from, to) == to;
  if (ops::kind_rank(from) != ops::kind_rank(to)) return false;
  return itemsize(from) < itemsize(to) && !(is_signed_integer(from) && is_unsigned_integer(to));
}

bool isdtype(DType dtype, std::string_view kind) {
  if (kind == "bool") return dtype == DType::Bool;
  if (kind == "signed integer") return is_signed_integer(dtype);
  if (kind == "unsigned integer") return is_unsigned_integer(dtype);
  if (kind == "integral") return is_integer(dtype);
  if (kind == "real floating") return is_floating(dtype);
  if (kind == "complex floating") return is_complex(dtype);
  if (kind == "numeric") return dtype != DType::Bool;
  throw std::invalid_argument(
      message("isdtype: '", kind,
              "' is not a kind; they are 'bool', 'signed integer', 'unsigned integer', "
              "'integral', 'real floating', 'complex floating' and 'numeric'"));
}

FloatInfo finfo(DType dtype) {
  dtype = real_dtype(dtype);
  if (!is_floating(dtype)) {
    throw DTypeError(message(ops::heading("finfo"), "takes a float dtype, not ", dtype,
                             "; iinfo takes integers"));
  }
  using codegen::Literal;
  const double max = Literal{dtype, Literal::from_double(dtype, HUGE_VAL).bits - 1}.to_double();
  return {.dtype = dtype,
          .bits = 8 * itemsize(dtype),
          .eps = std::ldexp(1, -codegen::fraction_bits(dtype)),
          .max = max,
          .min = -max,
          .smallest_normal = std::ldexp(1, 1 - codegen::exponent_bias(dtype))};
}

IntegerInfo iinfo(DType dtype) {
  if (!is_integer(dtype)) {
    throw DTypeError(message(ops::heading("iinfo"), "takes an integer dtype, not ", dtype,
                             "; finfo takes floats"));
  }
  const int bits = 8 * itemsize(dtype);
  const bool is_signed = is_signed_integer(dtype);
  const uint64_t max = ~uint64_t{0} >> (64 - bits + (is_signed ? 1 : 0));
  return {.dtype = dtype,
          .bits = bits,
          .max = max,
          .min = is_signed ? -static_cast<int64_t>(max) - 1 : 0};
}

}  // namespace quorem
