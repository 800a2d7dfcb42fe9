#pragma once

#include <memory>

#include "codegen/schedule/common/scheduler.h"

// The CPU's scheduler: chooses each stage's strategy, and divides it into tasks for the threads.

namespace quorem::codegen {

std::unique_ptr<Scheduler> make_cpu_scheduler(Pipeline& pipeline, const Target& target);

}  // namespace quorem::codegen
