#pragma once

#include "viz/record/ledger.h"
#include "viz/record/recorder.h"

namespace quorem::viz {

/// Plans the program again, this time listening. Planning is deterministic, so this tells how the
/// kernels came about even if the plan was made before the trace began.
record::Plan describe_plan(const Sighting& sighting, Ledger& ledger);

}  // namespace quorem::viz
