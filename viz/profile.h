#pragma once

#include "viz/record/records.h"

namespace quorem::viz {

/// Ranks a trace's time, for both the page and the terminal.
record::Profile profile_of(const record::TraceRecord& trace);

}  // namespace quorem::viz
