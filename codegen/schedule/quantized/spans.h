#pragma once

#include <vector>

#include "codegen/schedule/quantized/activations.h"
#include "codegen/schedule/quantized/unpacker.h"

// The arithmetic of a block product: one span of some rows, a row to each lane, by one record.

namespace quorem::codegen {

using Numbers = std::vector<Number>;

/// All that `add_span` needs of the span that starts at element `first`, as uint32s.
Numbers unpack_span(const Activations& activations, Unpacker& unpacker, int first);

/// The float32 `sums`, plus the span's products with the scalar words of `record`.
Number add_span(const Activations& activations, const Numbers& span, const Numbers& record,
                Number sums);

}  // namespace quorem::codegen
