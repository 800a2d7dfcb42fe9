#pragma once

#include "symbolic/process/locks.h"

namespace quorem {

/// A thread holds this while it allocates beside one that forks. GCC 12's ASan, unlike the C
/// library, can leave its heap locked in the child, so there the fork waits. Elsewhere it does not.
#ifdef __SANITIZE_ADDRESS__
using HeapUse = process::ForkDelay;
#else
struct HeapUse {};
#endif

}  // namespace quorem
