#include "codegen/emit/x86/x86_emitter.h"

#include <stdexcept>
#include <utility>

#include "codegen/emit/common/legalize.h"
#include "codegen/emit/native/lower.h"
#include "codegen/emit/native/peephole.h"
#include "codegen/emit/native/register_allocator.h"
#include "codegen/emit/x86/encoder.h"
#include "codegen/emit/x86/x86_selector.h"

namespace quorem::codegen {

bool can_emit_x86(const Target& target) {
  return target.instructions == InstructionSet::Avx2 ||
         target.instructions == InstructionSet::Avx512;
}

MachineCode emit_x86(const Kernel& kernel, const Target& target) {
  if (!can_emit_x86(target)) throw std::logic_error("this target has no machine code");
  const Kernel legal = legalize(kernel, target);
  native::FunctionBuilder builder(legal.memories.size());
  x86::X86Selector selector(builder, target);
  native::lower(legal, builder, selector);
  native::Function function = std::move(builder).finish();
  native::remove_dead_code_and_sink_loads(function);
  return x86::encode(function, native::allocate_registers(function, x86::register_file(target)));
}

}  // namespace quorem::codegen
