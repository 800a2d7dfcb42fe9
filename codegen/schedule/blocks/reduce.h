#pragma once

#include "codegen/schedule/blocks/site.h"

namespace quorem::codegen {

/// Computes `reduction` for every point of `site` in one nest of loops, with the accumulators in
/// registers, and has the site remember the results.
void reduce(Site& site, Expression reduction);

}  // namespace quorem::codegen
