#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "codegen/emit/native/selector.h"
#include "codegen/emit/x86/writer.h"

namespace quorem::codegen::x86 {

using native::Operand;

/// Instruction selection for AVX2 and AVX-512.
///
/// Vectors and native floats are in SIMD registers. Any other scalar is in a general register,
/// extended to 32 bits by its signedness, with anything above those. With AVX-512 a mask is made in
/// a mask register and widened to a vector, which is dead code if only selects read it.
class X86Selector final : public native::Selector {
 public:
  X86Selector(native::FunctionBuilder& builder, const Target& target) : out_(builder, target) {}

  Node register_for(Type type) const override;
  Id constant(const Literal& literal, int lanes) override;
  Id apply(Opcode opcode, std::span<const Operand> operands, Type type) override;
  Id shuffle(Operand first, Operand second, std::span<const int> lanes) override;
  Id extract(Operand vector, Id lane) override;
  Id insert(Operand vector, int lane, Id scalar) override;
  Id gather(Table table, Operand entry) override;
  Id load(const native::Access& from, Type type) override;
  void store(const native::Access& to, Operand value, bool streaming) override;
  void prefetch(const native::Address& address) override;
  native::Test test(Id condition) override;

 private:
  static bool is_general(Type type) { return type.lanes == 1 && !is_native_float(type.dtype); }
  /// The same lanes, read as another dtype of their size.
  static Type as(DType dtype, Type type) { return {dtype, type.lanes}; }
  /// The member of a family that ends in ps, pd, ss and sd.
  static Op for_floats(Op family, Type type) {
    return family + ((type.dtype == DType::Float64 ? 1 : 0) + (type.lanes == 1 ? 2 : 0));
  }
  /// What an instruction reads of a scalar float, or 0 for a vector.
  static int scalar_bytes(Type type) { return type.lanes == 1 ? itemsize(type.dtype) : 0; }

  // x86_selector.cc: operations on any legal type, from which the others are built.
  Id bits(Type type, uint64_t bits) { return constant({type.dtype, bits}, type.lanes); }
  Id real(Type type, double value) {
    return constant(Literal::from_double(type.dtype, value), type.lanes);
  }
  std::optional<uint64_t> known_bits(Id id, Type type) const;
  /// `type` is that of the operands.
  Id binary(Opcode opcode, Type type, Id left, Id right);
  Id with_constant(Opcode opcode, Type type, Id left, uint64_t right) {
    return binary(opcode, type, left, bits(type, right));
  }
  Id simplified(Opcode opcode, Type type, Id left, Id right);
  Id divide_by_constant(Type type, Id dividend, uint64_t divisor);
  Id lane_by_lane(Opcode opcode, std::span<const Operand> operands, Type type);

  // scalars.cc: integers in general registers.
  Id wrapped(Id value, DType dtype);
  Id scalar_binary(Opcode opcode, DType dtype, Id left, Id right);
  Id scalar_select(const native::Test& test, DType dtype, Id taken, Id otherwise);
  Id scalar_convert(Id value, DType from, DType to);
  Id scalar_multiply_high(DType dtype, Id value, uint64_t factor);

  // vectors.cc: arithmetic in SIMD registers.
  Id float_binary(Opcode opcode, Type type, Id left, Id right);
  Id square_root(Operand value);
  Id multiply_add(std::span<const Operand> operands, Type type);
  Id vector_binary(Opcode opcode, Type type, Id left, Id right);
  Id vector_multiply(Type type, Id left, Id right);
  Id vector_multiply_high(Type type, Id value, uint64_t factor);
  bool fits_32_bits(Id longs) const;
  Id vector_shift(Opcode opcode, Type type, Id value, Id counts);
  Id dot(std::span<const Operand> operands, Type type);

  // masks.cc: comparisons and selects.
  Id compare(Opcode opcode, Type type, Id left, Id right);
  Id compare_integers(Opcode opcode, Type type, Id left, Id right);
  Id widened_mask(Id mask_register, Type type);
  /// The mask register that a vector was widened from, or kNone.
  Id known_mask_register(Id mask, Type type);
  Id mask_register(Id mask, Type type);
  Id logic(Opcode opcode, Type type, Id left, Id right);
  Id blend(Id mask, Type type, Id taken, Id otherwise);
  Id select(Operand condition, Type type, Id taken, Id otherwise);
  Id any(Operand mask);

  // conversions.cc
  Id convert(Operand value, DType to);
  Id resize_integers(Operand value, DType to);
  Id integers_to_floats(Operand value, DType to);
  Id floats_to_integers(Operand value, DType to);
  /// An instruction whose result's lanes have another size than its input's.
  Id resizing(Op op, Operand value, DType to, int64_t immediate = 0);

  // lanes.cc: moves between scalars and vectors, and memory.
  /// Whether an integer is only the bits of floats, through at most `depth` levels of logic, as an
  /// absolute value is. It can then be computed without leaving the SIMD registers.
  bool stays_in_vectors(Id scalar, int size, int depth) const;
  Id to_vector(Operand value);
  Id to_general(Id vector, Type type);
  Id broadcast(Operand scalar, Type type);
  Id build(std::span<const Operand> scalars, Type type);
  Id lane_mask(const std::array<Id, 2>& range, Type type);
  Id access(Node node, const native::Access& access) const;

  Writer out_;
};

}  // namespace quorem::codegen::x86
