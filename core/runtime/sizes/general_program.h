#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/runtime/sizes/formulas.h"

namespace quorem::runtime {

/// A program with symbolic sizes that stands for many with constant ones.
///
/// It is guessed from examples, but serves a program only if it becomes exactly that program at
/// some values of its variables. So it does not matter what the code that built them did with a
/// size.
class GeneralProgram {
 public:
  /// The last of `examples` is served. `scalars` counts the scalar arguments of each. Null if no
  /// formulas fit. The program has yet to be validated.
  static std::shared_ptr<const GeneralProgram> guess(const graph::Program& skeleton,
                                                     std::span<const Numbers> examples,
                                                     size_t scalars);

  const graph::Program& program() const { return program_; }

  /// If it serves the program that has this skeleton and these numbers, turns that program's scalar
  /// arguments into its own, and returns true. Those of declared Dims keep their positions.
  bool bind(const graph::Program& skeleton, const Numbers& numbers,
            std::vector<uint64_t>& parameters) const;
  /// The inverse of `bind`: returns the program that was served, and restores its arguments.
  graph::Program specialize(std::vector<uint64_t>& parameters) const;

 private:
  graph::Program skeleton_;
  Numbers example_;
  Formulas formulas_;
  /// The literals that have become the last scalar arguments.
  std::vector<bool> is_parameter_;
  graph::Program program_;
};

}  // namespace quorem::runtime
