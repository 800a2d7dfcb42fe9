#include "backends/cpu/toolchain/toolchain.h"

#include "backends/cpu/toolchain/compiler.h"
#include "backends/cpu/toolchain/files.h"
#include "quorem/errors.h"

namespace quorem::backends::cpu {
namespace {

std::optional<Library> load_cached(const DiskCache& cache, std::string_view key) {
  const auto entry = cache.find(key);
  if (!entry) return std::nullopt;
  try {
    return Library(*entry);
  } catch (const CompileError&) {
    return std::nullopt;  // Another process has just removed it, or its folder is mounted noexec.
  }
}

}  // namespace

Library Toolchain::load(std::string_view source, std::span<const std::string> flags) {
  const Compiler compiler(compiler_);
  const std::string key = compiler.fingerprint(source, flags);
  if (auto library = load_cached(cache_, key)) return std::move(*library);

  const TemporaryFolder folder;
  ++compiler_runs_;
  const std::filesystem::path built = compiler.compile(source, flags, folder.path());
  if (const auto bytes = read_file(built)) cache_.store(key, *bytes);
  // The cache's copy stays on the disk, where profilers and debuggers can read its symbols.
  if (auto library = load_cached(cache_, key)) return std::move(*library);
  return Library(built);
}

}  // namespace quorem::backends::cpu
