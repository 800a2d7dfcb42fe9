#include "backends/cpu/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <ctime>
#include <memory>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <vector>

#include "symbolic/process/locks.h"

namespace quorem::backends::cpu {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Waking a thread costs tens of microseconds, so a thread spins this long before it sleeps.
constexpr auto kSpinTime = 500us;
/// After this long an idle worker yields its core, which the caller may need.
constexpr auto kYieldAfter = 20us;
/// How often a caller that waits for workers asks whether the system is running them.
constexpr auto kPollTime = 50us;
/// The most saved time that counts against later stalls: a few of the system's time slices.
constexpr Clock::duration kMostCredit = 10ms;
/// Callers work alone for this multiple of a loss, which bounds the share of time that is lost.
constexpr int kBackoffFactor = 32;
constexpr Clock::duration kLongestBackoff = 250ms;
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

/// Returns false if `done` has not held within `limit`.
template <class Condition>
bool spin_until(Clock::duration limit, Condition done) {
  if (done()) return true;
  const auto end = Clock::now() + limit;
  for (bool has_time = true; has_time; has_time = Clock::now() < end) {
    for (int turn = 0; turn < 32; ++turn) {
      relax();
      if (done()) return true;
    }
  }
  return false;
}

/// How long the system has run a thread.
Clock::duration processor_time(std::thread& thread) {
  clockid_t clock{};
  timespec time{};
  if (pthread_getcpuclockid(thread.native_handle(), &clock) == 0) clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

/// A condition variable that costs its notifier nothing while nobody sleeps. What is waited for
/// must be sequentially consistent: then either the waker sees the sleeper, or the sleeper sees the
/// change.
class Signal {
 public:
  template <class Condition>
  void sleep_until(Condition done) {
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

/// Whether sharing work pays. Where other programs want the cores, the system suspends workers in
/// the middle of tasks, and waiting out one time slice undoes the gain of many short kernels.
class Backoff {
 public:
  bool allows_sharing(Clock::time_point now) const { return now >= resume_; }

  void record(Clock::duration saved, Clock::duration stalled) {
    credit_ = std::min(credit_ + saved - stalled, kMostCredit);
    if (credit_ >= 0s) return;
    resume_ = Clock::now() + std::min(-credit_ * kBackoffFactor, kLongestBackoff);
    credit_ = 0s;
  }

 private:
  Clock::duration credit_ = kMostCredit;
  Clock::time_point resume_;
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

  /// Returns false, having run nothing, if another caller has the team or sharing does not pay.
  bool try_run(int64_t begin, int64_t end, Work work) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    const Clock::time_point start = Clock::now();
    const bool shares = backoff_.allows_sharing(start);
    if (shares) {
      open(begin, end, work);
      const int64_t own = drain(0);
      const Clock::duration busy = Clock::now() - start;
      const Clock::duration stalled = close();
      // The others' tasks would have taken the caller as long as its own did.
      const double others =
          static_cast<double>(end - begin - own) / static_cast<double>(std::max<int64_t>(own, 1));
      backoff_.record(std::chrono::duration_cast<Clock::duration>(
                          busy * std::min(others, static_cast<double>(workers_.size()))),
                      stalled);
    }
    taken_.store(false, std::memory_order_release);
    return shares;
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
    /// Whether its thread is in the job.
    std::atomic<bool> is_working = false;
  };

  void open(int64_t begin, int64_t end, Work work) {
    int64_t sharers = std::ssize(shares_);
    for (Share& share : shares_) {
      share.next.store(begin, std::memory_order_relaxed);
      begin += ((end - begin) + sharers - 1) / sharers;
      share.end = begin;
      --sharers;
    }
    work_.emplace(work);
    callers_core_.store(sched_getcpu(), std::memory_order_relaxed);
    state_ += kJob + kOpen;
    opened_.notify();
  }

  /// Waits for the workers to leave the job. Returns how long that took, if it was because the
  /// system had suspended one. The caller never yields, which would cost it a whole time slice.
  Clock::duration close() {
    const auto have_left = [this] { return (state_ & kJoined) == 0; };
    state_ -= kOpen;
    if (spin_until(kPollTime, have_left)) return 0s;
    const Clock::time_point start = Clock::now();
    const auto working = std::ranges::find_if(shares_, [](const Share& share) {
      return share.is_working.load(std::memory_order_relaxed);
    });
    if (working == shares_.end()) {
      left_.sleep_until(have_left);
      return Clock::now() - start;
    }
    std::thread& worker = workers_[working - shares_.begin() - 1];
    const Clock::duration before = processor_time(worker);
    // While it runs, it may soon be done. If it does not, sleeping lets it have this core.
    const auto has_run = [&] { return processor_time(worker) - before; };
    while (!spin_until(kPollTime, have_left)) {
      const Clock::duration waited = Clock::now() - start;
      if (waited > kSpinTime || has_run() < waited / 2) {
        left_.sleep_until(have_left);
        // Once it has left it spins, so this is too little if anything.
        return std::max<Clock::duration>(Clock::now() - start - has_run(), 0s);
      }
    }
    return 0s;
  }

  void serve(int thread) {
    pthread_setname_np(pthread_self(), "quorem");
    uint64_t last_job = 0;
    while (true) {
      uint64_t state = 0;
      await([&] {
        state = state_;
        return state == kStopped || state / kJob != last_job;
      });
      if (state == kStopped) return;
      if ((state & kOpen) != 0) {
        // On the caller's core a worker only takes time from it, and a short job may end meanwhile.
        if (is_beside_caller()) std::this_thread::yield();
        if (!state_.compare_exchange_strong(state, state + 1)) continue;
        shares_[thread].is_working.store(true, std::memory_order_relaxed);
        drain(thread);
        shares_[thread].is_working.store(false, std::memory_order_relaxed);
        if ((--state_ & (kJoined | kOpen)) == 0) left_.notify();
      }
      last_job = state / kJob;
    }
  }

  bool is_beside_caller() const {
    return sched_getcpu() == callers_core_.load(std::memory_order_relaxed);
  }

  /// An idle worker's wait for the next job.
  template <class Condition>
  void await(Condition has_come) {
    if (!is_beside_caller() && spin_until(kYieldAfter, has_come)) return;
    for (const auto end = Clock::now() + kSpinTime; Clock::now() < end;) {
      std::this_thread::yield();
      if (spin_until(0s, has_come)) return;
    }
    opened_.sleep_until(has_come);
  }

  /// Returns how many tasks it ran.
  int64_t drain(int thread) {
    const Work work = *work_;  // NOLINT(bugprone-unchecked-optional-access): the job is open.
    int64_t count = 0;
    for (size_t step = 0; step < shares_.size(); ++step) {
      Share& share = shares_[(thread + step) % shares_.size()];
      int64_t begin = share.next.load(std::memory_order_relaxed);
      while (begin < share.end) {
        const int64_t end = begin + std::max<int64_t>((share.end - begin) / kClaimDivisor, 1);
        if (share.next.compare_exchange_weak(begin, end, std::memory_order_relaxed)) {
          work(thread, begin, end);
          count += end - begin;
          begin = share.next.load(std::memory_order_relaxed);
        }
      }
    }
    return count;
  }

  // One transfer of a cache line brings a worker both the news of a job and its function.
  alignas(kApart) std::atomic<uint64_t> state_ = 0;
  std::optional<Work> work_;
  std::atomic<int> callers_core_ = -1;
  alignas(kApart) std::vector<Share> shares_;
  const uint64_t fork_depth_ = process::fork_depth();
  std::vector<std::thread> workers_;
  alignas(kApart) std::atomic<bool> taken_ = false;
  Backoff backoff_;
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
  // While it cannot have the workers, the caller works alone and asks again between claims.
  const int64_t claim = std::max<int64_t>(tasks / (kClaimDivisor * threads_), 1);
  for (int64_t begin = 0; begin < tasks && !workers.try_run(begin, tasks, work); begin += claim) {
    work(0, begin, std::min(begin + claim, tasks));
  }
}

}  // namespace quorem::backends::cpu
