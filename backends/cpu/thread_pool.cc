#include "backends/cpu/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "symbolic/process/locks.h"

namespace quorem::backends::cpu {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Waking a thread costs tens of microseconds, so a worker spins this long for the next kernel.
constexpr auto kSpinTime = 500us;
/// After this long a spinning thread yields its core, which the thread that it waits for may need.
constexpr auto kYieldAfter = 20us;
/// Guided self-scheduling: a thread claims this fraction of what is left, so claims shrink.
constexpr int64_t kClaimDivisor = 4;
/// The spacing that avoids false sharing: two cache lines, since processors fetch them in pairs.
constexpr size_t kApart = 128;

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Returns false if `done` has not held within the spin time.
template <class Condition>
bool spin_until(Condition done) {
  if (done()) return true;
  const auto start = Clock::now();
  for (auto waited = Clock::duration(0); waited < kSpinTime; waited = Clock::now() - start) {
    if (waited > kYieldAfter) std::this_thread::yield();
    for (int turn = 0; turn < 32; ++turn) {
      if (done()) return true;
      relax();
    }
  }
  return false;
}

/// A condition variable that spins first. What is waited for must be sequentially consistent: then
/// either the waker sees the sleeper, or the sleeper sees the change.
class Signal {
 public:
  template <class Condition>
  void wait(Condition done) {
    if (spin_until(done)) return;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, done);
    --sleepers_;
  }

  void notify() {
    if (sleepers_ == 0) return;
    {
      const std::scoped_lock lock(mutex_);
    }
    changed_.notify_all();
  }

 private:
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace

/// The workers of one process, which serve one caller at a time.
///
/// Each thread starts on its own share of the tasks, which keeps its cache warm from one kernel to
/// the next, and then steals from the others' shares. A worker may join a job only while it is
/// open, so the caller never waits for one that is slow to wake.
class ThreadPool::Team {
 public:
  explicit Team(int threads) : shares_(threads) {
    workers_.reserve(threads);
    try {
      for (int thread = 1; thread < threads; ++thread) {
        workers_.emplace_back([this, thread] { serve(thread); });
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // The threads that did start take the shares of those that the system refused.
    }
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  ~Team() {
    state_ = kStopped;
    opened_.notify();
    for (std::thread& worker : workers_) worker.join();
  }

  /// A fork copies no thread, so a team from before it can be neither used nor destroyed.
  bool is_inherited() const { return fork_depth_ != process::fork_depth(); }

  /// Returns false, having run nothing, if another caller has the team.
  bool try_run(int64_t begin, int64_t end, Work work) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    work_ = &work;
    int64_t sharers = std::ssize(shares_);
    for (Share& share : shares_) {
      share.next.store(begin, std::memory_order_relaxed);
      begin += ((end - begin) + sharers - 1) / sharers;
      share.end = begin;
      --sharers;
    }
    state_ += kJob + kOpen;
    opened_.notify();
    drain(0);
    state_ -= kOpen;
    left_.wait([this] { return (state_ & kJoined) == 0; });
    taken_.store(false, std::memory_order_release);
    return true;
  }

 private:
  // From its low end, the state holds a count of the workers in the job, two flags, and the job's
  // number.
  static constexpr uint64_t kJoined = (1 << 16) - 1;
  static constexpr uint64_t kOpen = 1 << 16;
  static constexpr uint64_t kStopped = 1 << 17;
  static constexpr uint64_t kJob = 1 << 18;

  struct alignas(kApart) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void serve(int thread) {
    pthread_setname_np(pthread_self(), "quorem");
    uint64_t last_job = 0;
    while (true) {
      uint64_t state = 0;
      opened_.wait([&] {
        state = state_;
        return state == kStopped || state / kJob != last_job;
      });
      if (state == kStopped) return;
      if ((state & kOpen) != 0) {
        if (!state_.compare_exchange_strong(state, state + 1)) continue;
        drain(thread);
        if ((--state_ & kJoined) == 0) left_.notify();
      }
      last_job = state / kJob;
    }
  }

  void drain(int thread) {
    for (size_t step = 0; step < shares_.size(); ++step) {
      Share& share = shares_[(thread + step) % shares_.size()];
      int64_t begin = share.next.load(std::memory_order_relaxed);
      while (begin < share.end) {
        const int64_t end = begin + std::max<int64_t>((share.end - begin) / kClaimDivisor, 1);
        if (share.next.compare_exchange_weak(begin, end, std::memory_order_relaxed)) {
          (*work_)(thread, begin, end);
          begin = share.next.load(std::memory_order_relaxed);
        }
      }
    }
  }

  alignas(kApart) std::atomic<uint64_t> state_ = 0;
  const Work* work_ = nullptr;
  std::vector<Share> shares_;
  alignas(kApart) std::atomic<bool> taken_ = false;
  const uint64_t fork_depth_ = process::fork_depth();
  std::vector<std::thread> workers_;
  alignas(kApart) Signal opened_;
  Signal left_;
};

ThreadPool::~ThreadPool() {
  const Team* team = team_;
  if (team != nullptr && !team->is_inherited()) delete team;
}

ThreadPool::Team& ThreadPool::team() {
  Team* team = team_.load(std::memory_order_acquire);
  if (team != nullptr && !team->is_inherited()) return *team;
  auto fresh = std::make_unique<Team>(threads_);
  return team_.compare_exchange_strong(team, fresh.get()) ? *fresh.release() : *team;
}

void ThreadPool::share(int64_t tasks, Work work) {
  Team& workers = team();
  // While another caller has the workers, this one works alone and asks again between claims.
  const int64_t claim = std::max<int64_t>(tasks / (kClaimDivisor * threads_), 1);
  for (int64_t begin = 0; begin < tasks && !workers.try_run(begin, tasks, work); begin += claim) {
    work(0, begin, std::min(begin + claim, tasks));
  }
}

}  // namespace quorem::backends::cpu
