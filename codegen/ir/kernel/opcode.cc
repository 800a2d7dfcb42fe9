#include "codegen/ir/kernel/opcode.h"

#include <algorithm>
#include <array>
#include <cstddef>

#include "codegen/ir/dtypes.h"

namespace quorem::codegen {
namespace {

constexpr bool has_division(DType dtype) {
  return is_native_float(dtype) || is_unsigned_integer(dtype);
}
constexpr bool has_equality(DType dtype) { return is_native_number(dtype) || dtype == DType::Bool; }
constexpr bool is_byte(DType dtype) { return dtype == DType::UInt8; }

using enum OpcodeTraits::Typing;

constexpr auto kOpcodeTraits = std::to_array<OpcodeTraits>({
    {Opcode::Add, "add", Uniform, 2, is_native_number},
    {Opcode::Subtract, "subtract", Uniform, 2, is_native_number},
    {Opcode::Multiply, "multiply", Uniform, 2, is_native_number},
    {Opcode::Divide, "divide", Uniform, 2, has_division},
    {Opcode::MultiplyAdd, "multiply_add", Uniform, 3, is_native_number},
    {Opcode::SquareRoot, "square_root", Uniform, 1, is_native_float},
    {Opcode::Min, "lesser", Uniform, 2, is_native_number},
    {Opcode::Max, "greater", Uniform, 2, is_native_number},
    {Opcode::And, "and", Uniform, 2, is_integer_or_bool},
    {Opcode::Or, "or", Uniform, 2, is_integer_or_bool},
    {Opcode::Xor, "xor", Uniform, 2, is_integer_or_bool},
    {Opcode::ShiftLeft, "shift_left", Uniform, 2, is_integer},
    {Opcode::ShiftRight, "shift_right", Uniform, 2, is_integer},
    {Opcode::Equal, "equal", Comparison, 2, has_equality},
    {Opcode::NotEqual, "not_equal", Comparison, 2, has_equality},
    {Opcode::Less, "less", Comparison, 2, is_native_number},
    {Opcode::LessEqual, "less_equal", Comparison, 2, is_native_number},
    {Opcode::Select, "select"},
    {Opcode::Convert, "convert"},
    {Opcode::Bitcast, "bitcast"},
    {Opcode::Broadcast, "broadcast"},
    {Opcode::Build, "build"},
    {Opcode::Dot, "dot"},
    {Opcode::Any, "any"},
    {Opcode::Lookup, "lookup", Uniform, 2, is_byte},
});
static_assert(std::ranges::all_of(kOpcodeTraits,
                                  [](const OpcodeTraits& row) {
                                    return &row ==
                                           &kOpcodeTraits.at(static_cast<size_t>(row.opcode));
                                  }),
              "the rows must be in the order of Opcode");

}  // namespace

const OpcodeTraits& traits(Opcode opcode) { return kOpcodeTraits.at(static_cast<size_t>(opcode)); }

}  // namespace quorem::codegen
