#pragma once

#include <vector>

#include "codegen/schedule/carried_scan.h"
#include "core/ir/program.h"

namespace quorem::planning {

/// A scan's body, fused whole so that the scan is one kernel. The body's last size is its counter,
/// and after its usual outputs it returns the first value of each carry.
class ElementwiseScan {
 public:
  ElementwiseScan(const graph::Program& body, const graph::Control& control,
                  const codegen::Target& target);

  /// Whether each element of the carries and the rows needs only that element of the carries, and
  /// no reduction. A carry or a row may also be a scalar. All the rest needs this.
  bool is_possible() const { return is_possible_; }

  /// The kernel runs `launches` times, with that number for the counter. It leaves the carries and
  /// the stacks in `results`, and after the first launch takes the carries from `carries`.
  struct Scheduled {
    codegen::Kernel kernel;
    graph::Index launches = 1;
    std::vector<codegen::Array> arrays;
    /// The array of each Input, by its number, or -1.
    std::vector<int> inputs;
    std::vector<int> carries;
    std::vector<int> results;
  };
  Scheduled schedule() &&;

 private:
  bool fuse(graph::Program body);

  const graph::Control& control_;
  const codegen::Target& target_;
  codegen::Pipeline pipeline_;
  codegen::CarriedScan scan_;
  std::vector<int> inputs_;
  bool is_possible_;
};

}  // namespace quorem::planning
