#include "backends/cpu/jit/jit.h"

#include <gmock/gmock.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/cpu/cross_check.h"
#include "backends/cpu/executable.h"
#include "backends/cpu/processor.h"
#include "codegen/ir/kernel/builder.h"
#include "tests/backends/support.h"

namespace quorem::backends::cpu {
namespace {

const codegen::Target kAvx2 = codegen::Target::of(codegen::InstructionSet::Avx2);

/// Stores `value` in slot 0.
codegen::Kernel storing(float value) {
  codegen::Builder builder(kAvx2);
  const int memory = builder.declare({.dtype = DType::Float32, .size = 1, .slot = 0});
  builder.store({memory, 0},
                builder.constant(codegen::Literal::from_double(DType::Float32, value)));
  return builder.finish("storing", {}, symbolic::Index::variable("t", 0, 0));
}

FunctionPointer load_one(Jit& jit, const codegen::Kernel& kernel) {
  return jit.load({&kernel, 1}, kAvx2).at(0);
}

float result_of(const Function& function) {
  float result = 0;
  const std::array<void*, 1> buffers{&result};
  function.entry(buffers.data(), nullptr, nullptr, 0, 1);
  return result;
}

/// Those of the mapping that holds `address`, such as `r-xp`, or nothing if none does.
std::string permissions_at(uintptr_t address) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    uintptr_t start = 0;
    uintptr_t end = 0;
    char dash = 0;
    std::string permissions;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> permissions;
    if (start <= address && address < end) return permissions;
  }
  return "";
}

uintptr_t address_of(const Function& function) {
  return reinterpret_cast<uintptr_t>(function.entry);
}

class Jits : public testing::Test {
 protected:
  void SetUp() override {
    if (!can_run(kAvx2.instructions)) GTEST_SKIP() << "this processor runs no emitted code";
  }
};

TEST_F(Jits, CodeCanBeRunButNotWritten) {
  Jit jit(false);
  const FunctionPointer function = load_one(jit, storing(2.5));
  EXPECT_EQ(result_of(*function), 2.5);
  EXPECT_EQ(permissions_at(address_of(*function)), "r-xp");
}

TEST_F(Jits, WorkWhereWritableMemoryMayNotBecomeExecutable) {
  const Child child([] {
    // PR_SET_MDWE, which a kernel before Linux 6.3 refuses.
    prctl(65, 1, 0, 0, 0);
    Jit jit(false);
    const FunctionPointer function = load_one(jit, storing(3.5));
    return result_of(*function) == 3.5 && permissions_at(address_of(*function)) == "r-xp";
  });
  EXPECT_TRUE(child.succeeded());
}

TEST_F(Jits, KeepCodeOnlyAsLongAsItsBody) {
  Jit jit(false);
  const codegen::Kernel kept = storing(-1);
  const FunctionPointer first = load_one(jit, kept);
  std::vector<std::weak_ptr<const void>> pages;
  for (int k = 0; k < 200; ++k) {
    // Each body is likely to lie where the last one did.
    const FunctionPointer function = load_one(jit, storing(static_cast<float>(k)));
    ASSERT_EQ(result_of(*function), k);
    pages.emplace_back(function->owner);
  }
  EXPECT_GT(std::ranges::count_if(pages, &std::weak_ptr<const void>::expired), 150);
  EXPECT_EQ(load_one(jit, kept), first);
}

TEST_F(Jits, NameTheirCodeForPerfOnlyIfAsked) {
  const Child child([] {
    const std::filesystem::path path = absl::StrCat("/tmp/perf-", getpid(), ".map");
    std::filesystem::remove(path);
    Jit quiet(false);
    load_one(quiet, storing(1));
    if (std::filesystem::exists(path)) return false;
    Jit naming(true);
    const FunctionPointer function = load_one(naming, storing(1));
    uintptr_t start = 0;
    size_t bytes = 0;
    std::string name;
    std::ifstream(path) >> std::hex >> start >> bytes >> name;
    std::filesystem::remove(path);
    constexpr uint8_t kReturn = 0xc3;
    return start == address_of(*function) && name == "quorem::storing" &&
           reinterpret_cast<const uint8_t*>(function->entry)[bytes - 1] == kReturn;
  });
  EXPECT_TRUE(child.succeeded());
}

TEST_F(Jits, ACrossCheckNamesTheElementThatDiffers) {
  Jit jit(false);
  ThreadPool pool(1);
  std::atomic<int64_t> launches = 0;
  const auto check = [&](float emitted, float compiled) {
    const codegen::Kernel kernel = storing(emitted);
    const FunctionPointer function = load_one(jit, kernel);
    std::vector<CheckedKernel> kernels;
    kernels.push_back({kernel, function, load_one(jit, storing(compiled)),
                       make_executable({&kernel, 1}, {function}, pool, launches)});
    make_cross_check(std::move(kernels))->run(std::array{cpu_device().allocate(4)}, {});
  };
  check(NAN, -NAN);
  EXPECT_EQ(launches, 1);
  EXPECT_THAT([&] { check(0.0F, -0.0F); },
              throws<std::logic_error>("element 0 of slot 0 is 0.0 from machine code but -0.0"));
}

}  // namespace
}  // namespace quorem::backends::cpu
