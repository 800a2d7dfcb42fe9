#include "backends/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <thread>
#include <vector>

#include "tests/backends/support.h"

namespace quorem::backends::cpu {
namespace {

using namespace std::chrono_literals;

/// After this, callers share their work again, however long they last waited for a worker.
constexpr auto kLongerThanBackoff = 300ms;

/// Whether each task ran once, and no thread's number was in use twice at a time.
bool runs_each_task_once(ThreadPool& pool, int64_t tasks) {
  std::vector<int> runs(tasks);
  std::vector<std::atomic<int>> users(pool.threads());
  std::atomic<bool> shared_a_number = false;
  pool.run(tasks, [&](int thread, int64_t begin, int64_t end) {
    if (++users.at(thread) > 1) shared_a_number = true;
    for (int64_t task = begin; task < end; ++task) ++runs.at(task);
    --users.at(thread);
  });
  return !shared_a_number && std::ranges::count(runs, 1) == tasks;
}

/// Returns only if every thread takes part: each task waits for all the others to start.
bool gathers_every_thread(ThreadPool& pool) {
  std::atomic<int> arrived = 0;
  pool.run(pool.threads(), [&](int /*thread*/, int64_t /*begin*/, int64_t /*end*/) {
    ++arrived;
    while (arrived < pool.threads()) std::this_thread::yield();
  });
  return arrived == pool.threads();
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 3, 8}) {
    ThreadPool pool(threads);
    for (int round = 0; round < 50; ++round) {
      for (const int64_t tasks : {0, 1, 2, 3, 7, 8, 9, 1009}) {
        ASSERT_TRUE(runs_each_task_once(pool, tasks)) << tasks << " on " << threads;
      }
    }
  }
}

TEST(ThreadPool, CountsTasksPast32Bits) {
  constexpr int64_t kTasks = (int64_t{1} << 40) + 3;
  std::atomic<int64_t> total = 0;
  ThreadPool(3).run(kTasks,
                    [&](int /*thread*/, int64_t begin, int64_t end) { total += end - begin; });
  EXPECT_EQ(total, kTasks);
}

TEST(ThreadPool, RunsOneTaskOnTheCaller) {
  std::thread::id runner;
  ThreadPool(4).run(1, [&](auto...) { runner = std::this_thread::get_id(); });
  EXPECT_EQ(runner, std::this_thread::get_id());
}

TEST(ThreadPool, OthersTakeTheShareOfAThreadThatIsHeldUp) {
  constexpr int64_t kTasks = 1000;
  std::atomic<int64_t> done = 0;
  std::atomic<int64_t> by_caller = 0;
  ThreadPool(2).run(kTasks, [&](int thread, int64_t begin, int64_t end) {
    done += end - begin;
    if (thread != 0) return;
    by_caller += end - begin;
    while (done < kTasks) std::this_thread::yield();
  });
  EXPECT_LT(by_caller, kTasks / 4);
}

TEST(ThreadPool, IdleWorkersSleepAndWakeAgain) {
  ThreadPool pool(3);
  ASSERT_TRUE(gathers_every_thread(pool));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(kLongerThanBackoff);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 50);
  EXPECT_TRUE(gathers_every_thread(pool));
}

TEST(ThreadPool, WorksAloneForAWhileAfterWaitingForASuspendedWorker) {
  ThreadPool pool(2);
  std::atomic<bool> has_joined = false;
  pool.run(2, [&](int thread, auto...) {
    if (thread != 0) has_joined = true;
    while (!has_joined) std::this_thread::yield();
    if (thread != 0) std::this_thread::sleep_for(200ms);
  });
  std::atomic<int> by_worker = 0;
  pool.run(8, [&](int thread, auto...) {
    by_worker += thread;
    std::this_thread::sleep_for(1ms);
  });
  EXPECT_EQ(by_worker, 0);
  std::this_thread::sleep_for(kLongerThanBackoff);
  EXPECT_TRUE(gathers_every_thread(pool));
}

TEST(ThreadPool, ServesSeveralCallersAtOnce) {
  ThreadPool pool(3);
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&pool] {
      for (int64_t tasks = 0; tasks < 2000; ++tasks) ASSERT_TRUE(runs_each_task_once(pool, tasks));
    });
  }
}

TEST(ThreadPool, HasWorkersAgainInAChildForkedDuringAJob) {
  ThreadPool pool(2);
  ASSERT_TRUE(gathers_every_thread(pool));
  std::atomic<bool> started = false;
  std::atomic<bool> done = false;
  std::thread caller([&] {
    pool.run(2, [&](auto...) {
      started = true;
      done.wait(false);
    });
  });
  while (!started) std::this_thread::yield();
  EXPECT_TRUE(Child([&] { return gathers_every_thread(pool); }).succeeded());
  done = true;
  done.notify_all();
  caller.join();
  std::this_thread::sleep_for(kLongerThanBackoff);
  EXPECT_TRUE(gathers_every_thread(pool));
}

}  // namespace
}  // namespace quorem::backends::cpu
