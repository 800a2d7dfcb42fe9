#pragma once

#include "codegen/ir/kernel/kernel.h"
#include "quorem/symbolic/prove.h"

namespace quorem::codegen {

/// Static bounds checking with Z3. Proves that each load, store and lane of `kernel` is in bounds,
/// and that no index overflows its integer type. A variable that is bound to data is assumed to be
/// within its bounds. Throws ProofError; the verifier records timeouts as unchecked.
void verify_accesses(const Kernel& kernel, symbolic::Verifier& verifier);

}  // namespace quorem::codegen
