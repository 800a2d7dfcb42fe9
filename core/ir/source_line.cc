#include "core/ir/source_line.h"

#include <array>
#include <atomic>
#include <set>
#include <string_view>
#include <utility>

#include "symbolic/process/locks.h"

namespace quorem::graph {
namespace {

std::atomic<Locator> front_end_locator = nullptr;
thread_local const SourceLine* calling_line = nullptr;

bool is_within_quorem(std::string_view file) {
  constexpr std::string_view kThisFile = __FILE__;
  return file.starts_with(kThisFile.substr(0, kThisFile.rfind("ir/")));
}

}  // namespace

const SourceLine* intern_line(SourceLine line) {
  const auto lock = process::lock(process::Lock::Lines);
  static auto& lines = *new std::set<SourceLine>;
  return &*lines.insert(std::move(line)).first;
}

void set_locator(Locator locator) { front_end_locator = locator; }

const SourceLine* current_line(bool with_callers) {
  const Locator locator = front_end_locator;
  return locator != nullptr ? locator(with_callers) : calling_line;
}

CallerScope::CallerScope(const char* file, int line) {
  if (front_end_locator != nullptr || calling_line != nullptr) return;
  struct Recent {
    const char* file;
    int line;
    const SourceLine* interned;
  };
  thread_local std::array<Recent, 64> recents = {};
  Recent& recent = recents[static_cast<size_t>(line) % recents.size()];
  if (recent.file != file || recent.line != line) {
    recent = {file, line, is_within_quorem(file) ? nullptr : intern_line({file, line})};
  }
  calling_line = recent.interned;
  is_set_ = true;
}

CallerScope::~CallerScope() {
  if (is_set_) calling_line = nullptr;
}

}  // namespace quorem::graph
