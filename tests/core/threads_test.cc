// These are what `make sanitize-threads` is for.

#include <gmock/gmock.h>

#include <barrier>
#include <cstdint>
#include <functional>
#include <numeric>
#include <thread>
#include <vector>

#include "quorem/quorem.h"

namespace quorem {
namespace {

constexpr int kThreads = 4;
/// Enough for the pool's workers to share a kernel, and no multiple of a vector.
constexpr int64_t kManyElements = (1 << 18) + 3;
constexpr int64_t kSumOfMany = kManyElements * (kManyElements - 1) / 2;

/// Calls `work` from each thread. They all begin each round together.
void in_rounds(int rounds, const std::function<void(int thread, int round)>& work) {
  std::barrier together(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      for (int round = 0; round < rounds; ++round) {
        together.arrive_and_wait();
        work(thread, round);
      }
    });
  }
}

Tensor counting_to(int64_t count) {
  std::vector<int64_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  return asarray(values);
}

TEST(Threads, TraceAndReplayOneFunctionOnSharedInputs) {
  const Tensor x = counting_to(kManyElements);
  const Tensor pending = x + 1;
  const auto weighted = jit([](const Tensor& a, const Tensor& b, const Tensor& weight) {
    return std::vector{a * weight + b, sum(b * weight)};
  });
  in_rounds(10, [&](int thread, int round) {
    const int64_t weight = (10 * round) + thread;
    const std::vector<Tensor> results = weighted(x, pending, asarray<int64_t>({weight}));
    EXPECT_EQ(sum(results[0]).item<int64_t>(), ((weight + 1) * kSumOfMany) + kManyElements);
    EXPECT_EQ(results[1].item<int64_t>(), weight * (kSumOfMany + kManyElements));
  });
}

TEST(Threads, DifferentiateSharedGraphs) {
  const Tensor x = asarray<float>({1, 2, 3}) + 1;
  const auto slope = grad([](const Tensor& a, float scale) { return sum(a * a * scale); });
  in_rounds(10, [&](int thread, int round) {
    const auto scale = static_cast<float>((10 * round) + thread + 2);
    EXPECT_THAT(slope(x, scale).tolist<float>(),
                testing::ElementsAre(4 * scale, 6 * scale, 8 * scale));
  });
}

TEST(Threads, RealiseOnePendingAssignment) {
  constexpr int kRounds = 50;
  std::vector<Tensor> pending;
  for (int round = 0; round < kRounds; ++round) {
    Tensor& x = pending.emplace_back(asarray<int>({round, 2, 3}));
    x.set({0}, x[0] + 10);
  }
  in_rounds(kRounds, [&](int thread, int round) {
    const Tensor& x = pending[round];
    if (thread == 0) {
      EXPECT_EQ(sum(x).item<int>(), round + 15);
    } else {
      EXPECT_THAT(x.tolist<int>(), testing::ElementsAre(round + 10, 2, 3));
    }
  });
}

TEST(Threads, AssignToTheirOwnCopiesOfOneTensor) {
  std::vector<Tensor> copies(kThreads, counting_to(kManyElements));
  in_rounds(10, [&](int thread, int round) {
    Tensor& x = copies[thread];
    x.set({0}, x[0] + asarray<int64_t>({thread + 1})[0]);
    EXPECT_EQ(sum(x.realize()).item<int64_t>(), kSumOfMany + (int64_t{thread + 1} * (round + 1)));
  });
}

}  // namespace
}  // namespace quorem
