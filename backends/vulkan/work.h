#pragma once

#include <vector>

#include "codegen/ir/kernel/kernel.h"

namespace quorem::backends::vulkan {

/// A GPU runs about this many instructions in the time that it moves a byte to or from its memory.
constexpr double kWorkOfByte = 8;

/// A static cost model of one workgroup of a kernel, in scalar instructions. Both sides of each
/// branch count.
class WorkEstimate {
 public:
  WorkEstimate(const codegen::Kernel& kernel, const codegen::Gpu& gpu);

  /// At the sizes' upper bounds.
  double most() const { return most_; }
  double at(const symbolic::Substitution& sizes) const { return total(body_, sizes); }

 private:
  /// A loop's body, or the kernel's. Loops of constant length are folded into `work`.
  struct Cost {
    symbolic::Index trips = 1;
    double work = 0;
    std::vector<Cost> loops;
  };

  static void add(const codegen::Kernel& kernel, const codegen::Gpu& gpu,
                  const codegen::Block& block, Cost& cost);
  static double total(const Cost& cost, const symbolic::Substitution& sizes);

  Cost body_;
  double most_ = 0;
};

}  // namespace quorem::backends::vulkan
