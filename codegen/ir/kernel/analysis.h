#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "codegen/ir/kernel/kernel.h"

namespace quorem::codegen {

/// A bool in shared memory takes a whole word.
constexpr int scratch_itemsize(DType dtype) { return dtype == DType::Bool ? 4 : itemsize(dtype); }

/// A kernel's side effects, and the resources that it needs.
struct Effects {
  /// For each memory, whether anything is stored in it.
  std::vector<bool> written;
  /// Whether it uses subgroups at all, and whether it has cooperative matrices.
  bool exchanges = false;
  bool has_matrices = false;
  /// The most times that one invocation can test the condition of a loop, all loops together.
  double loop_steps = 0;
  int64_t scratch_bytes = 0;
};

Effects effects_of(const Kernel& kernel);

/// Those of nested blocks included.
size_t count_instructions(const Block& block);

/// Int32 where the bounds of `index` prove that enough, and otherwise Int64.
DType index_dtype(const Index& index);

/// Whether the constant and every coefficient of `index` are multiples of `factor`.
bool is_multiple(const Index& index, int64_t factor);

}  // namespace quorem::codegen
