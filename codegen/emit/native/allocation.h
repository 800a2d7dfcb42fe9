#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "codegen/emit/native/function.h"

// A function after register allocation: all that is left is to encode each step.

namespace quorem::codegen::native {

/// One bit for each register of a bank.
using RegisterSet = uint32_t;

/// What the allocator needs to know of a processor.
struct RegisterFile {
  std::array<RegisterSet, kBanks> allocatable{};
  /// The general register of each argument.
  std::span<const int> arguments;
};

/// Where a value is.
struct Place {
  enum class Kind : uint8_t {
    None,
    Register,
    /// `number` bytes into the stack frame.
    Stack,
    /// `number` is the constant's node.
    Constant,
    /// At the address of the step's own node.
    Address,
  };

  Kind kind = Kind::None;
  Bank bank = Bank::None;
  int32_t number = 0;

  bool is_register() const { return kind == Kind::Register; }
  bool operator==(const Place&) const = default;
};

struct Step {
  enum class Kind : uint8_t {
    /// Runs node `number`.
    Operate,
    /// Copies `bytes` from the first input to the result. At least one is a register.
    Move,
    /// The rest name label `number`. The head of an innermost loop is worth aligning.
    Label,
    AlignedLabel,
    Jump,
    /// These compare `bytes` of the first two inputs, which may be in any place.
    JumpIf,
    JumpUnless,
  };

  Kind kind = Kind::Operate;
  uint8_t bytes = 0;
  Relation relation = Relation::Equal;
  /// The registers of the node's address.
  int8_t base = -1;
  int8_t index = -1;
  int32_t number = 0;
  Place result;
  std::array<Place, 4> inputs;
};

struct Allocation {
  std::vector<Step> steps;
  int labels = 0;
  /// The frame is to be aligned to the widest vector.
  int frame_bytes = 0;
};

}  // namespace quorem::codegen::native
