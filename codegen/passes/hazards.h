#pragma once

#include <set>

#include "codegen/ir/kernel/kernel.h"

namespace quorem::codegen {

/// The slots that have been touched since the last barrier, where kernels may overlap.
class Hazards {
 public:
  /// Whether the kernel must wait for an earlier one. It is then the first after a barrier.
  bool add(const Kernel& kernel);

 private:
  std::set<int> touched_;
  std::set<int> written_;
};

}  // namespace quorem::codegen
