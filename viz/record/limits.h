#pragma once

#include <optional>

#include "backends/device.h"
#include "viz/record/records.h"

namespace quorem::viz {

/// The device's memory bandwidth and float32 peak, as in the roofline model. They are measured at
/// the first call for each device, by kernels that no trace sees. Nothing if it cannot run or time
/// them.
std::optional<record::Limits> limits_of(backends::Device& device);

}  // namespace quorem::viz
