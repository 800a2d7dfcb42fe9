#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/device.h"

namespace quorem::backends::cpu {

/// Two ways to run one kernel.
struct Rivals {
  codegen::Kernel kernel;
  std::unique_ptr<Executable> machine_code;
  std::unique_ptr<Executable> through_c;
};

/// Differential testing of the emitters: runs each kernel both ways, from the same buffers. It
/// throws std::logic_error, naming the element, if their bits differ other than between two NaNs.
std::unique_ptr<Executable> make_cross_check(std::vector<Rivals> kernels);

}  // namespace quorem::backends::cpu
