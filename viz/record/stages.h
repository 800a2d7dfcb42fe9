#pragma once

#include <vector>

#include "viz/record/ledger.h"
#include "viz/record/recorder.h"

namespace quorem::viz {

/// Explains a plan by fusing and scheduling its program again under a listener. Planning is
/// deterministic, so this works for plans cached before the trace began, and no plan pays to keep
/// its own history.
/// There is a record for each of its sections.
std::vector<record::Plan> describe_plan(const Sighting& sighting, Ledger& ledger);

}  // namespace quorem::viz
