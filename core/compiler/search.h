#pragma once

#include "backends/device.h"
#include "codegen/schedule/schedule.h"

namespace quorem::planning {

/// Under QUOREM_SEARCH, gives each heavy stage of `pipeline` the adjustments of the target with
/// which it ran fastest on `device`. Those that the disk cache does not hold are found by timing
/// the stage on buffers of zeros. Empty if the setting is off, or if there is no CPU device.
///
/// `pipeline` is fused for the device's target. Both must outlive the result.
codegen::StageTargets search_by_setting(const codegen::Pipeline& pipeline,
                                        backends::Device* device);

}  // namespace quorem::planning
