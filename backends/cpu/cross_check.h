#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/function.h"
#include "backends/device.h"

namespace quorem::backends::cpu {

/// One kernel, as each emitter made it.
struct CheckedKernel {
  codegen::Kernel kernel;
  FunctionPointer machine_code;
  FunctionPointer through_c;
  /// Runs it for real.
  std::unique_ptr<Executable> executable;
};

/// Differential testing of the emitters. Before each kernel runs, both of its functions run on
/// copies of what it writes. It throws std::logic_error, naming the element, if their bits differ
/// other than between two NaNs.
std::unique_ptr<Executable> make_cross_check(std::vector<CheckedKernel> kernels);

}  // namespace quorem::backends::cpu
