#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/ir/program.h"

namespace quorem::runtime {

/// Keeps a loop over `x[i]`, `x[i] = y` or `x + i` from compiling for each `i`.
///
/// Kernels are best with their offsets and integers compiled in. So those become parameters only
/// once programs that differ in nothing else keep coming, and only the ones that have changed.
class Generalizer {
 public:
  /// Notes a program that missed the plan cache. If it is one of such a family, returns a program
  /// for the whole family, and inserts this one's values into `parameters` as scalar arguments.
  /// Those of the existing sizes keep their positions.
  std::optional<graph::Program> generalize(const graph::Program& program,
                                           std::vector<uint64_t>& parameters);

 private:
  struct Family {
    std::vector<uint64_t> first_values;
    std::vector<bool> has_changed;
    int members = 0;
  };

  /// By the program's hash without its specialised constants. A collision costs only speed.
  std::unordered_map<size_t, Family> families_;
  /// How many constants the families hold in all, which bounds their memory.
  size_t constants_ = 0;
};

}  // namespace quorem::runtime
