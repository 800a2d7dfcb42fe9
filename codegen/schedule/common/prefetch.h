#pragma once

#include "codegen/schedule/common/emit_context.h"

// Software prefetching for CPU kernels.

namespace quorem::codegen {

/// Marks the inputs that are larger than L1, if the plan reads so much that nothing stays in L2
/// from one run to the next, as with a model's weights.
void mark_evicted_inputs(Pipeline& pipeline, const Target& target);

/// Whether `array` is unlikely to be in a core's L1 or L2 cache.
bool is_uncached(Workspace& workspace, int array);

/// How many elements ahead of `address` to prefetch, or zero if prefetching would not pay.
int64_t prefetch_distance(const EmitContext& context, int array, const Index& address);

/// Prefetches the cache line of `address`, unless the context has done so.
void prefetch(EmitContext& context, int memory, const Index& address);

/// For a gather within rows, prefetches the next row in order while this one is read at random,
/// which no hardware prefetcher can follow.
void prefetch_next_row(EmitContext& context, Expression lookup, int point);

/// Emits the prefetches that the context's blocking lists.
void prefetch_listed(EmitContext& context);

}  // namespace quorem::codegen
