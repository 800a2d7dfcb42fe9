#pragma once

#include "codegen/ir/stage/stage.h"
#include "core/compiler/execution_plan.h"
#include "core/compiler/fusion/fusion.h"

namespace quorem::planning {

/// Plans a program that has loops or branches. Each body is fused and scheduled once, and
/// `execution` gets all but its slots: its kernels and commands name the arrays of `pipeline`,
/// which starts empty and gets no stages. Replaces `program` by the equivalent one that the result
/// describes, whose last outputs are those of the checks.
fusion::Arrays link_control_flow(graph::Program& program, const codegen::Target& target,
                                 codegen::Pipeline& pipeline, ExecutionPlan& execution);

}  // namespace quorem::planning
