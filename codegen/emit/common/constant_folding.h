#pragma once

#include <optional>
#include <span>

#include "codegen/ir/kernel/opcode.h"
#include "codegen/ir/literal.h"

namespace quorem::codegen {

/// One lane of an instruction whose operands are constants, or nothing if it is left to run. Floats
/// are only compared: their arithmetic leaves its loops anyway, and decides no other instruction.
/// A comparison gives -1 for true if `result` is a mask's dtype.
std::optional<Literal> fold(Opcode opcode, std::span<const Literal> operands, DType result);

}  // namespace quorem::codegen
