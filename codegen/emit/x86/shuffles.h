#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "codegen/emit/x86/writer.h"

namespace quorem::codegen::x86 {

/// The second source's bytes are numbered from here.
constexpr int kSecond = 64;

/// For each byte of a result, the byte of the two sources that it comes from, or -1 for any.
using Picks = absl::InlinedVector<int16_t, 64>;

/// The cheapest instructions that it knows for a shuffle of two sources of `source_bytes` each.
Id shuffle_bytes(const Writer& writer, Id first, Id second, int source_bytes, Picks picks);

/// Two vectors of `half_bytes` each, which is 16 or 32, as one.
Id concatenate(const Writer& writer, Id low, Id high, int half_bytes);

}  // namespace quorem::codegen::x86
