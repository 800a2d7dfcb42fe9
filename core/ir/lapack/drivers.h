#pragma once

#include <cstdint>
#include <vector>

#include "core/ir/routines.h"

namespace quorem::lapack {

/// Row-major matrices on the host, with a last axis for the parts of a number: 1 or 2.
struct Array {
  void* data = nullptr;
  std::vector<int64_t> shape;
};

/// Throws ShapeError if the first operand or the result is too large for LAPACK's integers.
void check_sizes(graph::Routine routine, int64_t rows, int64_t columns, int64_t result_columns);

/// Runs a LibraryCall. `arrays` are its operands and then its result, all of the real `dtype`.
/// It hears Ctrl-C between matrices, and a fork waits for the one in hand.
void run(graph::Routine routine, DType dtype, std::vector<Array> arrays);

}  // namespace quorem::lapack
