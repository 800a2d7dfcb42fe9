#include "core/io/files/mapped_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <ctime>
#include <thread>

#include "absl/hash/hash.h"
#include "core/io/files/parsers/header.h"
#include "symbolic/process/locks.h"

namespace quorem::files {

/// An entry of a list that a signal handler reads, so entries are reused and never freed.
struct GuardedRange {
  std::atomic<bool> is_taken = true;
  std::atomic<char*> start = nullptr;
  std::atomic<size_t> size = 0;
  std::atomic<bool> has_faulted = false;
  GuardedRange* next = nullptr;
};

namespace {

constexpr int64_t kNanosecondsInSecond = 1'000'000'000;

std::atomic<GuardedRange*> guarded_ranges = nullptr;
struct sigaction earlier_action = {};

void on_bus_error(int number, siginfo_t* info, void* context) {
  // A signal that was sent, and not caused by an access, has no address.
  const bool is_fault = info->si_code > 0;
  const char* const address = static_cast<char*>(info->si_addr);
  for (GuardedRange* range = guarded_ranges; is_fault && range != nullptr; range = range->next) {
    char* const start = range->start;
    if (start == nullptr || address < start || address >= start + range->size) continue;
    range->has_faulted = true;
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
    if (mmap(start, range->size, PROT_READ, flags, -1, 0) != MAP_FAILED) return;
  }
  if ((earlier_action.sa_flags & SA_SIGINFO) != 0) {
    return earlier_action.sa_sigaction(number, info, context);
  }
  // An access faults again once this returns.
  sigaction(number, &earlier_action, nullptr);
  if (!is_fault) raise(number);
}

GuardedRange* guard(void* start, size_t size) {
  process::made_once([] {
    struct sigaction action = {};
    action.sa_sigaction = &on_bus_error;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGBUS, &action, &earlier_action);
    return &earlier_action;
  });
  GuardedRange* range = guarded_ranges;
  while (range != nullptr && range->is_taken.exchange(true)) range = range->next;
  if (range == nullptr) {
    range = new GuardedRange{.next = guarded_ranges};
    while (!guarded_ranges.compare_exchange_weak(range->next, range)) {
    }
  }
  range->has_faulted = false;
  range->size = size;
  range->start = static_cast<char*>(start);
  return range;
}

int64_t nanoseconds(const timespec& time) {
  return time.tv_sec * kNanosecondsInSecond + time.tv_nsec;
}

/// A file's times come from a clock that ticks every few milliseconds, or on some file systems
/// every second or two. A write within the tick of the last one would leave them as they are.
void wait_for_next_tick(const timespec& changed) {
  timespec tick = {};
  clock_getres(CLOCK_REALTIME_COARSE, &tick);
  const int64_t length = changed.tv_nsec == 0 ? 2 * kNanosecondsInSecond : nanoseconds(tick);
  timespec now = {};
  clock_gettime(CLOCK_REALTIME, &now);
  const int64_t age = nanoseconds(now) - nanoseconds(changed);
  if (age >= 0 && age < 2 * length) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(2 * length - age));
  }
}

/// A hash of pages sampled evenly over the file. A small file is hashed whole.
size_t sample_digest(int descriptor, size_t size) {
  constexpr size_t kPages = 64;
  std::array<char, 4096> page = {};
  size_t digest = 0;
  for (size_t start = 0; start < size; start += std::max(page.size(), size / kPages)) {
    const ssize_t count = pread(descriptor, page.data(), page.size(), static_cast<off_t>(start));
    digest = absl::HashOf(digest, std::string_view(page.data(), std::max<ssize_t>(count, 0)));
  }
  return digest;
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) : path_(path), file_(path) {
  if (fstat(file_.descriptor(), &opened_) != 0) fail("cannot open", path);
  wait_for_next_tick(opened_.st_ctim);
  status_time_ = nanoseconds(opened_.st_ctim);
  size_ = opened_.st_size;
  digest_ = sample_digest(file_.descriptor(), size_);
  if (size_ == 0) return;
  address_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE | MAP_NORESERVE, file_.descriptor(), 0);
  if (address_ == MAP_FAILED) fail("cannot map", path);
  range_ = guard(address_, size_);
}

MappedFile::~MappedFile() {
  if (range_ == nullptr) return;
  range_->start = nullptr;
  range_->is_taken = false;
  munmap(address_, size_);
}

bool MappedFile::has_changed() const {
  struct stat now = {};
  if (fstat(file_.descriptor(), &now) != 0 || (range_ != nullptr && range_->has_faulted) ||
      now.st_size != opened_.st_size || nanoseconds(now.st_mtim) != nanoseconds(opened_.st_mtim)) {
    return true;
  }
  if (nanoseconds(now.st_ctim) == status_time_) return false;
  // A rename, a link or a chmod changes only the ctime. So does `cp -p` of a file with the same
  // size and mtime, which only its contents reveal.
  if (sample_digest(file_.descriptor(), size_) != digest_) return true;
  status_time_ = nanoseconds(now.st_ctim);
  return false;
}

void MappedFile::check() const {
  if (!is_spoiled_ && !has_changed()) return;
  is_spoiled_ = true;
  refuse(printable(path_.native()), ": the file has changed since it was loaded, and its tensors ",
         "with it; load it again, and replace a file that is in use by a rename, as save does");
}

}  // namespace quorem::files
