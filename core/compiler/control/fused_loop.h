#pragma once

#include <optional>
#include <vector>

#include "codegen/schedule/carried_scan.h"
#include "core/ir/program.h"

namespace quorem::planning {

/// A loop's body, fused whole so that the loop is one kernel with its carries in registers. There
/// are two ways. Either each element of the carries and the rows needs only that element of the
/// carries, and scalar ones; or all are so small that each element can be a scalar of its own
/// (scalar replacement of aggregates).
///
/// The last size of a scan's body is its counter, and after its usual outputs it returns the first
/// value of each carry.
class FusedLoop {
 public:
  FusedLoop(const graph::Program& body, const graph::Control& control,
            const codegen::Target& target);

  /// All the rest needs this.
  bool is_possible() const { return is_possible_; }

  /// Each launch leaves the carries and the stacks in `results`, and takes the carries from
  /// `carries`, unless it is a scan's first.
  struct Scheduled {
    codegen::Kernel kernel;
    /// Of a scan, whose counter counts these. A While is launched as long as its condition holds.
    graph::Index launches = 1;
    std::vector<codegen::Array> arrays;
    /// The array of each Input that is not a carry, by its number, or -1.
    std::vector<int> inputs;
    std::vector<int> carries;
    std::vector<int> results;
  };
  Scheduled schedule() &&;

 private:
  bool counts() const { return control_.kind == graph::Control::Kind::Scan; }
  /// Each output has `shape` or is a scalar. Without a shape, each element is a scalar.
  bool fuse(graph::Program body, const std::optional<graph::Shape>& shape);
  void add_definitions(const codegen::Definition& definition, bool by_element);

  const graph::Control& control_;
  const codegen::Target& target_;
  std::optional<codegen::Pipeline> pipeline_;
  codegen::CarriedScan scan_;
  Scheduled scheduled_;
  bool is_possible_ = false;
};

}  // namespace quorem::planning
