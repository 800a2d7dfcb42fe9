#pragma once

#include <set>

#include "codegen/ir/kernel/kernel.h"

namespace quorem::codegen {

/// Places barriers between GPU dispatches, by finding data hazards (read after write, write after
/// read or write) on the slots used since the last barrier.
class Hazards {
 public:
  /// Records the next kernel, and returns whether it needs a barrier before it.
  bool add(const Kernel& kernel);

 private:
  std::set<int> touched_;
  std::set<int> written_;
};

}  // namespace quorem::codegen
