#pragma once

#include "codegen/ir/kernel/kernel.h"
#include "quorem/symbolic/prove.h"

namespace quorem::codegen {

/// Proves that each load, store and lane of `kernel` is in bounds, and that no index overflows the
/// width in which it is computed. A variable that is bound to data is taken to be within its
/// bounds. Throws ProofError; what times out is left with the verifier as unchecked.
void verify_accesses(const Kernel& kernel, symbolic::Verifier& verifier);

}  // namespace quorem::codegen
