#pragma once

#include <functional>
#include <string>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/stage/stage.h"
#include "codegen/schedule/common/emit_context.h"

// Reductions, and stages of several definitions. A *row* is one value of a stage's shared loops; a
// definition alone shares all of its loops. A workgroup holds some rows, with a team of invocations
// for each. Accesses must be flat.

namespace quorem::codegen::gpu {

struct RowLayout {
  /// In one workgroup. Both are powers of two.
  int rows = 1;
  int team = 1;
  /// Whether neighbouring invocations are in one team, or else in neighbouring rows: whichever
  /// makes them touch neighbouring elements.
  bool is_team_adjacent = false;
};

RowLayout choose_layout(const Pipeline& pipeline, const Stage& stage, const Target& target);

/// The most terms that the reduction of a definition alone should have in one kernel.
double most_terms(const Definition& definition, const RowLayout& layout, const Target& target);

/// Whether the scratch fits in shared memory, no invocation has too much to do by itself, and the
/// rows keep the device busy.
bool suits_rows(const Pipeline& pipeline, const Stage& stage, const Target& target);

/// Gives a sum so far with the term at a context added.
using TermAdder = std::function<Value(EmitContext&, Value)>;

/// The definitions' own loops must be normalised. An `adder` stands in for the terms of their sums.
Kernel write_rows(Pipeline& pipeline, Stage stage, const RowLayout& layout, const Target& target,
                  const std::string& name, const TermAdder& adder = {});

}  // namespace quorem::codegen::gpu
