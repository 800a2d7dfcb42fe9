#pragma once

#include "codegen/schedule/common/emit_context.h"

namespace quorem::codegen {

/// Whether `array` will not be found in a core's own caches.
bool is_uncached(Workspace& workspace, int array);

/// How many elements further on `address` will be a few blocks after the one at `context`. Zero if
/// fetching them now would not pay.
int64_t prefetch_distance(const EmitContext& context, int array, const Index& address);

/// Fetches the line of `address`, unless the context has done so.
void prefetch(EmitContext& context, int memory, const Index& address);

/// Fetches what the context's blocking lists.
void prefetch_listed(EmitContext& context);

}  // namespace quorem::codegen
