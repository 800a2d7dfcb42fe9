#pragma once

#include "codegen/ir/kernel/builder.h"

// Sorting networks on SIMD vectors of integers. A list of vectors is a sequence of their lanes, one
// vector after another, and its length is a power of two.

namespace quorem::codegen {

/// Takes at least as many vectors as each has lanes.
Values sort_vectors(Builder& builder, Values vectors);

/// Merges two rising sequences of one length.
Values merge_vectors(Builder& builder, const Values& first, const Values& second);

}  // namespace quorem::codegen
