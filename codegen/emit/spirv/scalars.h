#pragma once

#include "codegen/emit/spirv/module.h"
#include "codegen/ir/kernel/kernel.h"

namespace quorem::codegen::spirv {

/// Lowers opcodes to SPIR-V, one lane at a time. A GPU's registers hold scalars, so vectors exist
/// only in memory.
class ScalarWriter {
 public:
  /// `zero` is a 32-bit zero that is opaque to the driver's constant folding, or 0 if that folding
  /// is sound.
  ScalarWriter(Module& module, Id zero) : module_(module), zero_(zero) {}

  Id constant(const Literal& literal);
  /// Takes any opcode but Broadcast, Build, Dot and Any. `dtype` is the last operand's.
  Id apply(Opcode opcode, const Ids& operands, DType dtype, DType result);
  Id convert(Id value, DType from, DType to);
  /// The scalar whose bits are the low end of a pair of 32-bit words.
  Id from_words(Id pair, DType dtype);
  Id exchange(Id value, DType dtype, int distance);
  /// The bits of `lanes`, as lanes of another size. The larger is 2 or 4 times the smaller.
  Ids regroup(const Ids& lanes, DType from, DType to);
  /// `sum`, plus the products of four int8s and four others. The instruction is optional.
  Id dot(const Ids& left, const Ids& right, Id sum, bool has_instruction);

 private:
  Id apply_to_floats(Opcode opcode, const Ids& operands, DType dtype);
  Id apply_to_integers(Opcode opcode, const Ids& operands, DType dtype);
  Id bitcast(Id value, DType from, DType to);
  /// The same float, made opaque to the driver's constant folding.
  Id hidden(Id value, DType dtype);
  Id pair_type() { return module_.vector_type(module_.type(DType::UInt32), 2); }

  Module& module_;
  Id zero_;
};

}  // namespace quorem::codegen::spirv
