#pragma once

#include "codegen/kernel/kernel.h"
#include "quorem/symbolic/prove.h"

namespace quorem::codegen {

/// Proves that each load, store and lane of `kernel` is in bounds, and that no index overflows
/// int64 in whatever order its terms are added. A variable that is bound to a value is taken to be
/// within its bounds. Throws ProofError; what times out is left with the verifier as unchecked.
void verify_accesses(const Kernel& kernel, symbolic::Verifier& verifier);

}  // namespace quorem::codegen
