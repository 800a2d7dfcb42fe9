#pragma once

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/target.h"

namespace quorem::codegen {

/// Type legalisation for a CPU: the same kernel, with every vector split into SIMD registers. The
/// emitters of C and of machine code both start from it. It departs from the kernel IR's rules, so
/// `validate` does not take it:
///
/// - There are no vectors of bools. A *mask* stands for one: signed integers that are 0 or -1, as
///   wide as the lanes that were compared or are to be selected. Bools load as uint8.
/// - An Insert has a constant lane.
/// - A float vector converts only to and from integers of 32 bits or more.
/// - A Location has a mask only where one instruction can heed it.
/// - There is no Barrier or SubgroupShuffle.
Kernel legalize(const Kernel& kernel, const Target& target);

}  // namespace quorem::codegen
