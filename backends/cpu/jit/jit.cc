#include "backends/cpu/jit/jit.h"

#include <cstdint>
#include <utility>

#include "backends/cpu/jit/code_pages.h"
#include "backends/cpu/jit/perf_map.h"
#include "codegen/emit/x86/x86_emitter.h"
#include "symbolic/process/locks.h"

namespace quorem::backends::cpu {

FunctionPointer Jit::find(const codegen::Kernel& kernel) const {
  const auto lock = process::lock(process::Lock::Code);
  const auto found = entries_.find(kernel.body.get());
  // A new body may lie where a dead one did.
  return found == entries_.end() || found->second.body.expired() ? nullptr : found->second.function;
}

void Jit::remember(const codegen::Kernel& kernel, const FunctionPointer& function) {
  const auto lock = process::lock(process::Lock::Code);
  entries_[kernel.body.get()] = {kernel.body, function};
  if (names_for_perf_) named_.push_back(function);
  if (entries_.size() < sweep_at_) return;
  std::erase_if(entries_, [](const auto& entry) { return entry.second.body.expired(); });
  sweep_at_ = entries_.size() + (entries_.size() / 4) + 16;
}

std::vector<FunctionPointer> Jit::load(std::span<const codegen::Kernel> kernels,
                                       const codegen::Target& target) {
  constexpr size_t kAlignment = codegen::MachineCode::kAlignment;
  struct Emitted {
    size_t kernel;
    size_t entry;
    size_t end;
  };
  std::vector<FunctionPointer> functions(kernels.size());
  std::vector<Emitted> emitted;
  std::vector<uint8_t> image;
  for (size_t k = 0; k < kernels.size(); ++k) {
    functions[k] = find(kernels[k]);
    if (functions[k]) continue;
    const codegen::MachineCode code = codegen::emit_x86(kernels[k], target);
    const size_t start = (image.size() + kAlignment - 1) / kAlignment * kAlignment;
    image.resize(start);
    image.insert(image.end(), code.bytes.begin(), code.bytes.end());
    emitted.push_back({k, start + code.entry, image.size()});
  }
  if (emitted.empty()) return functions;

  const auto pages = std::make_shared<const CodePages>(image);
  for (const auto& [k, entry, end] : emitted) {
    uint8_t* start = pages->data() + entry;
    functions[k] = std::make_shared<const Function>(
        Function{reinterpret_cast<codegen::KernelFunction>(start), kernels[k].memories, pages});
    if (names_for_perf_) add_to_perf_map(start, end - entry, kernels[k].name);
    remember(kernels[k], functions[k]);
  }
  return functions;
}

}  // namespace quorem::backends::cpu
