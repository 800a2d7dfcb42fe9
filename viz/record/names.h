#pragma once

#include <span>

#include "quorem/symbolic/index.h"
#include "viz/record/records.h"

namespace quorem::viz {

/// Numbers a stage's loop variables from zero, in their old order, as its canonical form does. A
/// stage then reads the same wherever it stands in its plan. `sizes` keep their names.
void rename_loops(record::Stage& stage, std::span<const symbolic::Index> sizes);

}  // namespace quorem::viz
