#pragma once

#include <array>
#include <vector>

#include "codegen/emit/native/allocation.h"

namespace quorem::codegen::native {

struct Copy {
  Place to;
  Place from;
  int bytes = 0;
};

Step move_step(const Copy& copy);

/// Appends moves that do all of `copies` as if at once. Every register that must hold a value
/// afterwards is the target of one, if only from itself. The two `spares` are stack slots that
/// nothing else uses.
void sequence_copies(std::vector<Copy> copies, const RegisterFile& registers,
                     const std::array<int32_t, 2>& spares, std::vector<Step>& steps);

}  // namespace quorem::codegen::native
