#include "backends/cpu/toolchain/toolchain.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "backends/cpu/toolchain/compiler.h"
#include "backends/cpu/toolchain/files.h"
#include "backends/settings.h"
#include "codegen/emit/c/c_emitter.h"
#include "quorem/errors.h"

namespace quorem::backends::cpu {

Library Toolchain::load(std::string_view source, std::span<const std::string> flags,
                        WaitCheck check) {
  const Compiler compiler(compiler_);
  const std::string key = processor_ + compiler.fingerprint(source, flags);
  if (const auto image = cache_.read(key)) return Library(*image);

  if (compiler_runs_++ == 0) TemporaryFolder::remove_abandoned(settings::temporary_folder());
  const std::string image = compiler.compile(source, flags, check);
  Library library(image);
  cache_.store(key, image);
  return library;
}

std::vector<FunctionPointer> Toolchain::load(std::span<const codegen::Kernel> kernels,
                                             const codegen::Target& target) {
  // Larger plans are several libraries, so that they can be compiled side by side.
  constexpr size_t kFunctionsInLibrary = 24;
  const std::vector<std::string> flags = codegen::c_flags(target);
  std::vector<FunctionPointer> functions(kernels.size());
  std::atomic<size_t> next = 0;
  std::atomic<bool> is_abandoned = false;
  const auto check = [&] {
    if (is_abandoned) throw CompileError("the compilation was abandoned");
    process::check_interruption();
  };
  const auto load_rest = [&] {
    for (size_t k = 0; (k = next.fetch_add(kFunctionsInLibrary)) < kernels.size();) {
      check();
      const auto file = kernels.subspan(k, std::min(kFunctionsInLibrary, kernels.size() - k));
      const auto library =
          std::make_shared<const Library>(load(codegen::emit_c(file, target), flags, check));
      for (const codegen::Kernel& kernel : file) {
        functions[k++] = std::make_shared<const Function>(Function{
            library->function<codegen::KernelFunction>(kernel.name), kernel.memories, library});
      }
    }
  };
  const size_t files = (kernels.size() + kFunctionsInLibrary - 1) / kFunctionsInLibrary;
  std::vector<std::future<void>> others(std::clamp<size_t>(files, 1, target.threads) - 1);
  // If this thread throws, the others kill their compilers before the futures wait for them.
  const absl::Cleanup abandon = [&] { is_abandoned = true; };
  // The deferred policy applies only if the system refuses a thread.
  for (auto& other : others)
    other = std::async(std::launch::async | std::launch::deferred, load_rest);
  load_rest();
  for (auto& other : others) {
    while (other.wait_for(std::chrono::milliseconds(10)) == std::future_status::timeout) check();
    other.get();
  }
  return functions;
}

}  // namespace quorem::backends::cpu
