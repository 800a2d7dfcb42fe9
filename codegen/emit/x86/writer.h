#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>

#include "codegen/emit/native/function_builder.h"
#include "codegen/emit/x86/instructions.h"
#include "codegen/ir/target.h"

namespace quorem::codegen::x86 {

using native::Bytes;
using native::Id;
using native::kNone;
using native::Node;

/// The operands of an instruction, beyond its inputs.
struct Details {
  int64_t immediate = 0;
  /// The bytes of its `m` operand, if that is not as wide as the result.
  int reads = 0;
};

/// Adds x86 instructions and constants to a function. With AVX-512 a vector may be in any of 32
/// registers, so only instructions that have an EVEX encoding are used.
class Writer {
 public:
  Writer(native::FunctionBuilder& builder, const Target& target)
      : builder_(builder),
        has_avx512_(target.instructions == InstructionSet::Avx512),
        has_vnni_(target.dots_bytes) {}

  native::FunctionBuilder& builder() const { return builder_; }
  bool has_avx512() const { return has_avx512_; }
  bool has_vnni() const { return has_vnni_; }
  /// A copy, since adding a node moves the others.
  Node node(Id id) const { return builder_[id]; }

  /// `width` is in bytes. A narrower vector lies at the bottom of an xmm register, whose other
  /// lanes may hold anything.
  static Node make(Op op, int width, std::initializer_list<Id> inputs, const Details& details = {});
  Id emit(Op op, int width, std::initializer_list<Id> inputs, const Details& details = {}) const {
    return builder_.add(make(op, width, inputs, details));
  }

  Id integer(int64_t value) const { return builder_.integer(value); }
  /// A constant vector of `width` bytes, whose lane `k` has the low `size` bytes of `lane(k)`.
  Id table(int width, int size, const auto& lane) const {
    Bytes bytes{};
    width = std::max(width, kLaneBytes);
    for (int k = 0; k < width / size; ++k) {
      const auto bits = static_cast<uint64_t>(lane(k));
      for (int byte = 0; byte < size; ++byte) {
        bytes[(k * size) + byte] = static_cast<uint8_t>(bits >> (8 * byte));
      }
    }
    return builder_.vector(bytes, width);
  }
  Id splat(int width, int size, uint64_t bits) const {
    return table(width, size, [bits](int) { return bits; });
  }
  /// The bits in each lane of `size` bytes, if `id` is a constant whose lanes are all the same.
  std::optional<uint64_t> known_splat(Id id, int size) const;
  /// A mask register with the bits of an int64.
  Id mask_register(Id bits) const { return emit(Op::general_to_mask, 8, {bits}); }

  /// And, Or or Xor of vectors, counted from 0.
  Id logic(int which, int width, Id left, Id right) const {
    return emit((has_avx512_ ? Op::vpandd : Op::vpand) + which, width, {left, right});
  }

 private:
  native::FunctionBuilder& builder_;
  bool has_avx512_;
  bool has_vnni_;
};

}  // namespace quorem::codegen::x86
