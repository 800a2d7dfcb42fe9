#pragma once

#include "codegen/ir/stage/stage.h"

namespace quorem::viz {

/// What a stage has to do, whatever its schedule.
struct Work {
  /// Each array that is read or written counts once, and scratch not at all.
  double bytes = 0;
  /// Each operation on floats counts as one, `exp` too, and masked elements count like the rest.
  double flops = 0;
};

/// `sizes` gives each symbolic size a value.
Work work_of(const codegen::Pipeline& pipeline, const codegen::Stage& stage,
             const symbolic::Substitution& sizes);

}  // namespace quorem::viz
