#include "backends/cpu/toolchain/toolchain.h"

#include "backends/cpu/toolchain/compiler.h"
#include "backends/cpu/toolchain/files.h"
#include "backends/settings.h"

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

}  // namespace quorem::backends::cpu
