#include "codegen/schedule/common/sort_keys.h"

#include <limits>

namespace quorem::codegen {
namespace {

/// Integer arithmetic on the keys of one dtype.
struct KeyArithmetic {
  KeyArithmetic(ExpressionPool& expressions, DType dtype)
      : pool(expressions),
        bits(signed_integer(itemsize(dtype))),
        word(itemsize(dtype) == 8 ? DType::Int64 : DType::Int32),
        lowest(identity(Operation::Maximum, bits).to_integer()) {}

  Expression constant(int64_t value) const {
    return pool.constant(Literal::from_integer(word, value));
  }
  Expression apply(Operation operation, Expression left, Expression right) const {
    return pool.apply(operation, is_comparison(operation) ? DType::Bool : word, {left, right});
  }
  Expression bitcast(Expression value, DType dtype) const {
    return value->dtype == dtype ? value : pool.apply(Operation::Bitcast, dtype, {value});
  }

  ExpressionPool& pool;
  /// The signed integers of the values' size, and of the keys'.
  DType bits;
  DType word;
  /// The sign bit, extended.
  int64_t lowest;
};

}  // namespace

int64_t key_of_nan(DType dtype) {
  return static_cast<int64_t>(
      Literal::from_double(dtype, std::numeric_limits<double>::infinity()).bits + 1);
}

Expression sort_key(ExpressionPool& pool, Expression value) {
  using enum Operation;
  const DType dtype = value->dtype;
  const KeyArithmetic keys(pool, dtype);
  const Expression bits = pool.cast(keys.bitcast(value, keys.bits), keys.word);
  if (is_signed_integer(dtype)) return bits;
  if (is_unsigned_integer(dtype)) return keys.apply(Xor, bits, keys.constant(keys.lowest));
  const int64_t nan = key_of_nan(dtype);
  const Expression magnitude =
      keys.apply(Minimum, keys.apply(And, bits, keys.constant(~keys.lowest)), keys.constant(nan));
  const Expression is_negative = keys.apply(Less, bits, keys.constant(keys.lowest + nan));
  return pool.apply(Where, keys.word,
                    {is_negative, keys.apply(Subtract, keys.constant(0), magnitude), magnitude});
}

Expression value_of_key(ExpressionPool& pool, Expression key, DType dtype) {
  using enum Operation;
  const KeyArithmetic keys(pool, dtype);
  Expression bits = key;
  if (is_unsigned_integer(dtype)) bits = keys.apply(Xor, key, keys.constant(keys.lowest));
  if (is_floating(dtype)) {
    bits = pool.apply(Where, keys.word,
                      {keys.apply(Less, key, keys.constant(0)),
                       keys.apply(Subtract, keys.constant(keys.lowest), key), key});
  }
  return keys.bitcast(pool.cast(bits, keys.bits), dtype);
}

}  // namespace quorem::codegen
