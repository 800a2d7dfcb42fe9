#pragma once

#include <unordered_map>
#include <utility>

#include "codegen/emit/spirv/module.h"
#include "codegen/ir/kernel/kernel.h"

namespace quorem::codegen::spirv {

/// Lowers opcodes to SPIR-V, one lane at a time. A GPU's registers hold scalars, so vectors exist
/// only in memory.
class ScalarWriter {
 public:
  /// `zero` is a 32-bit zero that is opaque to the driver's constant folding, or 0 if that folding
  /// is sound. `is_inexact` is as in Gpu.
  ScalarWriter(Module& module, Id zero, bool is_inexact)
      : module_(module), zero_(zero), is_inexact_(is_inexact) {}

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
  /// A normal `result` of the driver's, off by up to `ulps` float32 ULPs, as a hash of `seed` says.
  Id spoiled(Id result, Id seed, DType dtype, int ulps);
  Id divide(Id dividend, Id divisor, DType dtype);
  Id pair_type() { return module_.vector_type(module_.type(DType::UInt32), 2); }

  Module& module_;
  Id zero_;
  bool is_inexact_;
  /// By the first of the lanes that `regroup` split a value into: all of them, and that value.
  std::unordered_map<Id, std::pair<Ids, Id>> split_;
};

}  // namespace quorem::codegen::spirv
