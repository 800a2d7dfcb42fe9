#pragma once

#include <cstdint>
#include <string_view>

#include "quorem/dtype.h"

namespace quorem::codegen {

/// The kernel IR's arithmetic, each about one machine instruction. Half types are only moved,
/// selected and bitcast, except that float16 converts to and from float32 where `converts_float16`
/// says so.
enum class Opcode : uint8_t {
  Add,  // Integers wrap.
  Subtract,
  Multiply,
  Divide,       // Integers must be unsigned, and the divisor not zero.
  MultiplyAdd,  // a*b + c, fused if the target can. Nothing else is ever fused.
  SquareRoot,
  Min,  // a < b ? a : b
  Max,  // a > b ? a : b
  And,
  Or,
  Xor,
  ShiftLeft,  // The count is less than the width.
  ShiftRight,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Select,     // The condition may be a scalar though the values are vectors.
  Convert,    // Not from or to bool. A float must fit the integer type that it becomes.
  Bitcast,    // The lanes may change in size and number.
  Broadcast,  // A scalar to every lane.
  Build,      // One scalar for each lane.
  // A widening dot product, like x86's pmaddwd and vpdpbusd, on whole registers: each lane of c,
  // plus the products of the lanes of a and b that overlap it. Either a and b are int16 and c
  // int32; or a is uint8, b int8, and c int16, where each pair of products must fit; or, if the
  // target `dots_bytes`, a and b are bytes and c int32; or, if it `dots_bfloat16`, a and b are
  // bfloat16 and c float32. A GPU takes only bytes and an int32, always, for four int8s.
  Dot,
  Any,  // Whether any lane of a bool vector is set.
  // pshufb, on whole registers of uint8s: each lane of b, which is below 16, picks one of the 16
  // lanes of a that are in the same 128 bits. Only targets with AVX2 or AVX-512 take it.
  Lookup,
};

struct OpcodeTraits {
  /// How the types of the operands and of the result are related.
  enum class Typing : uint8_t {
    Uniform,     // All are of one type.
    Comparison,  // The operands are of one type, and the result has a bool for each lane.
    Special,     // The validator has a rule for this opcode.
  };

  Opcode opcode;
  std::string_view name;
  Typing typing = Typing::Special;
  /// Unless the typing is Special: the number of operands, and the dtypes that they may have.
  int arity = 0;
  bool (*accepts)(DType) = nullptr;
};

const OpcodeTraits& traits(Opcode opcode);

inline std::string_view to_string(Opcode opcode) { return traits(opcode).name; }
inline bool is_comparison(Opcode opcode) {
  return traits(opcode).typing == OpcodeTraits::Typing::Comparison;
}

}  // namespace quorem::codegen
