#include "core/graph/source_line.h"

#include <pthread.h>

#include <atomic>
#include <mutex>
#include <set>

namespace quorem::graph {
namespace {

std::atomic<Locator> front_end_locator = nullptr;
std::atomic<int> requests = 0;

}  // namespace

const SourceLine* intern_line(std::string_view file, int line) {
  static std::mutex mutex;
  static auto& lines = *new std::set<SourceLine>;
  [[maybe_unused]] static const int kRegistered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  const std::scoped_lock lock(mutex);
  return &*lines.insert({std::string(file), line}).first;
}

void set_locator(Locator locator) { front_end_locator = locator; }

const SourceLine* current_line() {
  const Locator locator = front_end_locator;
  return locator != nullptr ? locator() : nullptr;
}

LineRequest::LineRequest() { ++requests; }

LineRequest::~LineRequest() { --requests; }

bool LineRequest::exists() { return requests.load(std::memory_order_relaxed) > 0; }

}  // namespace quorem::graph
