#include "codegen/schedule/schedule.h"

#include <gmock/gmock.h>

#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "codegen/schedule/schedule_cache.h"
#include "quorem/symbolic/trace.h"

namespace quorem::codegen {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

const Target kAvx2 = Target::of(InstructionSet::Avx2);

struct Sums {
  int64_t rows = 7;
  int64_t columns = 45;
  int slot = 0;
  Operation operation = Operation::Multiply;
  DType dtype = DType::Float32;
};

/// Adds two arrays, and the stage `y[i] = sum over r of x[i, r] * scalar`.
void add_sums(Pipeline& pipeline, const Sums& sums) {
  ExpressionPool& pool = pipeline.pool;
  const int x = pipeline.add_array(sums.dtype, {sums.rows, sums.columns});
  const int y = pipeline.add_array(sums.dtype, {sums.rows});
  const Index i = pool.loop("i", sums.rows);
  const Index r = pool.loop("r", sums.columns);
  const Expression term =
      pool.apply(sums.operation, sums.dtype,
                 {pool.load(sums.dtype, x, {i, r}), pool.parameter(sums.dtype, sums.slot)});
  pipeline.stages.push_back(
      {.definitions = {{y, {i}, {i}, pool.reduce(Operation::Add, {r}, term)}}});
}

std::vector<Kernel> schedule_sums(const std::vector<Sums>& stages, const Target& target = kAvx2,
                                  const StageTargets& targets = {}) {
  Pipeline pipeline({});
  for (const Sums& sums : stages) add_sums(pipeline, sums);
  return schedule(pipeline, target, targets);
}

std::vector<int> slots_of(const Kernel& kernel) {
  std::vector<int> slots;
  for (const Memory& memory : kernel.memories) {
    if (memory.space == Memory::Space::Argument) slots.push_back(memory.slot);
  }
  return slots;
}

struct DeafListener : symbolic::Listener {
  void on_derivation(const symbolic::Derivation& /*derivation*/) override {}
  void on_range_step(const symbolic::RangeStep& /*step*/) override {}
};

TEST(Schedules, AreSharedAcrossPipelinesWithTheirOwnArguments) {
  const Kernel alone = schedule_sums({{}}).at(0);
  const Kernel later = schedule_sums({{.rows = 3}, {.slot = 5}}).at(1);
  EXPECT_EQ(later.body, alone.body);
  EXPECT_EQ(later.name, "row_1");
  EXPECT_EQ(later.first_slot, 5);
  EXPECT_THAT(slots_of(alone), UnorderedElementsAre(0, 1));
  EXPECT_THAT(slots_of(later), UnorderedElementsAre(2, 3));
}

TEST(Schedules, DifferWithTheStageOrTheTarget) {
  const auto usual = schedule_sums({{}}).at(0).body;
  for (const Sums& other : std::vector<Sums>{
           {.rows = 8}, {.columns = 46}, {.operation = Operation::Add}, {.dtype = DType::Int32}}) {
    EXPECT_NE(schedule_sums({other}).at(0).body, usual);
  }
  Target tuned = kAvx2;
  tuned.accumulators = 2;
  const auto by_tuned = schedule_sums({{}}, tuned).at(0).body;
  EXPECT_NE(by_tuned, usual);
  EXPECT_EQ(schedule_sums({{}}, kAvx2, [&](size_t) { return tuned; }).at(0).body, by_tuned);
  EXPECT_EQ(schedule_sums({{}}).at(0).body, usual);
}

TEST(Schedules, KeepTheirSlotsBesideSizes) {
  Pipeline pipeline({Index::variable("n", 1, 9)});
  add_sums(pipeline, {.slot = 1});
  add_sums(pipeline, {.slot = 2});
  const std::vector<Kernel> kernels = schedule(pipeline, kAvx2);
  EXPECT_NE(kernels.at(0).body, kernels.at(1).body);
  EXPECT_EQ(kernels.at(1).first_slot, 0);
}

TEST(Schedules, GiveEachSplitReductionItsOwnPartialResults) {
  const Sums lengthy{.rows = 2, .columns = 1 << 22};
  const std::vector<Kernel> kernels = schedule_sums({lengthy, lengthy});
  ASSERT_EQ(kernels.size(), 4);
  EXPECT_EQ(kernels[2].body, kernels[0].body);
  EXPECT_THAT(slots_of(kernels[0]), UnorderedElementsAre(0, 4));
  EXPECT_THAT(slots_of(kernels[1]), UnorderedElementsAre(4, 1));
  EXPECT_THAT(slots_of(kernels[2]), UnorderedElementsAre(2, 5));
  EXPECT_THAT(slots_of(kernels[3]), UnorderedElementsAre(5, 3));
}

TEST(Schedules, AreMadeAgainForAListenerAndComeOutTheSame) {
  Kernel cached = schedule_sums({{}}).at(0);
  const DeafListener listener;
  const std::vector<Kernel> heard = schedule_sums({{.rows = 3}, {}, {}});
  EXPECT_NE(heard.at(1).body, cached.body);
  EXPECT_EQ(heard.at(1).body, heard.at(2).body);
  const std::string text = to_string(cached);
  cached.body = heard[1].body;
  EXPECT_EQ(to_string(cached), text);
}

TEST(Schedules, AreSharedByThreadsThatRace) {
  std::vector<std::shared_ptr<const Block>> bodies(4);
  std::vector<std::jthread> threads;
  threads.reserve(bodies.size());
  for (auto& body : bodies) {
    threads.emplace_back([&body] { body = schedule_sums({{.columns = 1013}}).at(0).body; });
  }
  threads.clear();
  EXPECT_THAT(bodies, testing::Each(bodies[0]));
}

TEST(ScheduleCache, ForgetsTheLeastRecentlyUsed) {
  const auto make = [](int64_t rows, size_t instructions) {
    Pipeline pipeline({});
    add_sums(pipeline, {.rows = rows});
    StageArguments arguments;
    const Block body{.instructions = std::vector<Instruction>(instructions)};
    return std::make_shared<const StageSchedule>(
        StageSchedule{CanonicalStage(pipeline, pipeline.stages[0], arguments),
                      kAvx2,
                      {{.body = std::make_shared<const Block>(body)}}});
  };
  ScheduleCache cache(2500);
  const auto find = [&](const SchedulePointer& wanted) { return cache.find(wanted->stage, kAvx2); };
  const std::vector all = {make(2, 1000), make(3, 1000), make(4, 1000), make(5, 3000)};
  cache.add(all[0]);
  cache.add(all[1]);
  EXPECT_EQ(cache.add(make(2, 1000)), all[0]);
  cache.add(all[2]);
  EXPECT_EQ(cache.add(all[3]), all[3]);
  EXPECT_THAT((std::vector{find(all[0]), find(all[1]), find(all[2]), find(all[3])}),
              ElementsAre(all[0], nullptr, all[2], nullptr));
}

}  // namespace
}  // namespace quorem::codegen
