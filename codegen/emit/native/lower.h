#pragma once

#include "codegen/emit/native/function_builder.h"
#include "codegen/emit/native/selector.h"
#include "codegen/ir/kernel/kernel.h"

namespace quorem::codegen::native {

/// Adds a legal kernel to `builder`, as a KernelFunction. `selector` adds to the same builder.
void lower(const Kernel& kernel, FunctionBuilder& builder, Selector& selector);

}  // namespace quorem::codegen::native
