#pragma once

#include <string>
#include <string_view>
#include <unordered_set>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/target.h"

namespace quorem::codegen {

/// The top of a C file: the types and helpers that its kernels use, and all that depends on the
/// instruction set or the compiler. Each method defines one on first use and returns its name.
///
/// Types here are C's, and no wider than a register. Most helpers are macros, which compile faster
/// than functions, so their arguments must be names or constants.
class Prelude {
 public:
  /// The size of the narrowest SIMD register. A vector is *whole* if it is at least this size, and
  /// some helpers take no others.
  static constexpr int kWholeBytes = 16;

  explicit Prelude(const Target& target);

  const Target& target() const { return target_; }
  const std::string& text() const { return text_; }

  /// Bools and half types are named as the unsigned integers that store them.
  std::string type(Type type);

  std::string minimum();
  std::string maximum();
  std::string floor_divide();
  std::string bitcast(DType from, DType to);

  std::string splat(Type vector);
  /// `(a, b)`: two whole vectors, as one of twice the length.
  std::string join(Type half);
  std::string select(Type vector);
  std::string any(Type mask);
  /// Min or Max, of whole float vectors.
  std::string extremum(Opcode opcode, Type vector);
  /// An FMA of whole vectors, on a target that has one.
  std::string fused_multiply_add(Type vector);
  /// An FMA that overwrites its addend, on targets with few registers.
  std::string accumulate(Type vector);
  /// The square root of a scalar or a whole vector.
  std::string square_root(Type operand);
  /// Opcode::Dot, of whole vectors.
  std::string dot(DType left, Type sum);
  std::string lookup(Type vector);
  /// `(entry)`: the word of the table for a uint32, or for each lane of a vector of them.
  std::string gather(Table table, Type entry);
  /// A conversion between integers, between floats, or between a float and an integer of 32 bits or
  /// more.
  std::string convert(Type from, DType to);
  /// From float32 to its float16 bits or back. Both vectors have at least `float16_lanes()`.
  std::string convert_float16(Type from);
  int float16_lanes() const { return is_x86() ? 8 : 4; }

  std::string load(Type vector);
  std::string store(Type vector);
  /// `(address, first, last)`: one masked instruction, of a whole vector.
  std::string load_lanes(Type vector);
  /// `(address, value, first, last)`
  std::string store_lanes(Type vector);
  /// Whether the target has non-temporal stores, and so `stream` and `fence`.
  bool has_streaming_store(Type vector) const;
  std::string stream(Type vector);
  std::string fence();
  /// `()` before a function, to compile it as quickly as possible.
  std::string unoptimised();
  /// `()`: clobbers every SIMD register, so that none holds a value afterwards.
  std::string free_registers();
  /// `(x)`: an optimisation barrier, after which the compiler does not know what the vector
  /// variable holds.
  std::string hide_value();
  int vector_registers() const { return target_.vector_registers; }

 private:
  bool is_x86() const { return target_.instructions != InstructionSet::Neon; }
  bool is_avx512() const { return target_.instructions == InstructionSet::Avx512; }
  bool has_avx() const { return is_x86() && target_.instructions != InstructionSet::Sse2; }

  std::string define(const std::string& name, const std::string& definition);
  std::string macro(const std::string& name, std::string_view parameters, const std::string& body);
  /// `body` where the preprocessor's `condition` holds, and otherwise `fallback`.
  std::string macro(const std::string& name, std::string_view parameters,
                    std::string_view condition, const std::string& body,
                    const std::string& fallback);
  /// An expression for one instruction that makes a `result` from `x`.
  std::string assembly(Type result, const std::string& instruction, std::string_view source = "");
  /// The vector of integers as wide as `vector`'s lanes, as x86 builtins spell it.
  std::string builtin_integers(Type vector);
  std::string unaligned(Type vector);
  /// An expression for the lanes from `first` to `last`, as masked instructions take them.
  std::string lane_mask(Type vector);
  std::string convert_by_steps(Type from, DType to);
  /// An expression that widens the integers of `x` to fill the narrowest register.
  std::string widen_by_interleaving(Type from, DType to);
  /// The instruction for a conversion that GCC would do in several, or an empty string.
  std::string conversion_instruction(Type from, DType to) const;

  Target target_;
  std::string text_;
  std::unordered_set<std::string> defined_;
};

}  // namespace quorem::codegen
