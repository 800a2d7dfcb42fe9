#pragma once

#include <string>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/stage/stage.h"

// Reductions and fused kernels on the GPU, such as softmax and layer norm. A *row* is one value of
// a stage's shared loops; a single definition shares all of its loops. A workgroup holds some rows,
// with a team of invocations for each. Accesses must be flat.

namespace quorem::codegen::gpu {

struct RowLayout {
  /// The rows in a workgroup, and the invocations for each row. Both are powers of two.
  int rows = 1;
  int team = 1;
  /// Whether consecutive invocations are in one team, or else in consecutive rows: whichever makes
  /// their accesses coalesce.
  bool is_team_adjacent = false;
};

RowLayout choose_layout(const Pipeline& pipeline, const Stage& stage, const Target& target);

/// The most terms that a single definition should reduce in one kernel. More are split by rfactor.
double most_terms(const Definition& definition, const RowLayout& layout, const Target& target);

/// Whether the scratch fits in shared memory, no invocation has too much to do by itself, and the
/// rows keep the device busy.
bool suits_rows(const Pipeline& pipeline, const Stage& stage, const Target& target);

/// The definitions' own loops must be normalised.
Kernel write_rows(Pipeline& pipeline, Stage stage, const RowLayout& layout, const Target& target,
                  const std::string& name);

}  // namespace quorem::codegen::gpu
