#pragma once

#include <memory>

#include "codegen/schedule/common/scheduler.h"

namespace quorem::codegen {

std::unique_ptr<Scheduler> make_cpu_scheduler(Pipeline& pipeline, const Target& target);

}  // namespace quorem::codegen
