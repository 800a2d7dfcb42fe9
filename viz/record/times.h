#pragma once

#include <span>
#include <vector>

#include "core/compiler/execution_plan.h"
#include "viz/record/ledger.h"
#include "viz/record/recorder.h"

// Whose time a kernel's is. A fused kernel is timed whole, and its time is divided among its steps
// in proportion to their arithmetic.

namespace quorem::viz {

/// One kernel that stands for all of `numbers`, which share a body.
record::Kernel describe_kernel(const Sighting& sighting, std::span<const int> numbers);

/// Gives `stage` its kernels and its shares. `kernels` are positions among those of the plan, in
/// the section's first use. `steps` are those that they compute, with the result last.
void add_kernels(const Sighting& sighting, const planning::Section& section,
                 std::span<const int> kernels, std::span<const int> steps,
                 const symbolic::Substitution& sizes, Ledger& ledger, record::Stage& stage);

}  // namespace quorem::viz
