#include "backends/settings.h"

#include <sched.h>

#include <filesystem>
#include <stdexcept>

#include "backends/cpu/cgroup.h"
#include "backends/cpu/processor.h"
#include "backends/cpu/toolchain/files.h"
#include "quorem/errors.h"
#include "tests/backends/support.h"

namespace quorem::backends::cpu {
namespace {

using codegen::InstructionSet;

TEST(Settings, BadValuesNameTheVariable) {
  for (const char* value : {"0", "-1", "two", "2x", "99999999999"}) {
    const ScopedVariable threads("QUOREM_THREADS", value);
    EXPECT_THAT(settings::threads, throws<std::invalid_argument>("QUOREM_THREADS")) << value;
  }
  const ScopedVariable instructions("QUOREM_CPU", "avx");
  EXPECT_THAT(settings::instruction_set, throws<std::invalid_argument>("QUOREM_CPU is 'avx'"));
  const ScopedVariable verify("QUOREM_VERIFY", "maybe");
  EXPECT_THAT(settings::verify, throws<std::invalid_argument>("QUOREM_VERIFY is 'maybe'"));
  const ScopedVariable search("QUOREM_SEARCH", "2");
  EXPECT_THAT(settings::search, throws<std::invalid_argument>("QUOREM_SEARCH is '2'"));
}

TEST(Settings, CacheFolderFollowsTheMostSpecificVariable) {
  const ScopedVariable empty("QUOREM_CACHE_DIR", "");
  const ScopedVariable relative("XDG_CACHE_HOME", "relative");
  const ScopedVariable homeless("HOME", nullptr);
  EXPECT_EQ(settings::cache_folder(), "");
  const ScopedVariable home("HOME", "/home/a");
  EXPECT_EQ(settings::cache_folder(), "/home/a/.cache/quorem");
  const ScopedVariable base("XDG_CACHE_HOME", "/b");
  EXPECT_EQ(settings::cache_folder(), "/b/quorem");
  const ScopedVariable folder("QUOREM_CACHE_DIR", "/c");
  EXPECT_EQ(settings::cache_folder(), "/c");
}

TEST(Settings, PathsExpandATilde) {
  const ScopedVariable home("HOME", "/home/a");
  const ScopedVariable unset("QUOREM_CACHE_DIR", nullptr);
  const ScopedVariable base("XDG_CACHE_HOME", "~");
  EXPECT_EQ(settings::cache_folder(), "/home/a/quorem");
  const ScopedVariable folder("QUOREM_CACHE_DIR", "~/b/~c");
  EXPECT_EQ(settings::cache_folder(), "/home/a/b/~c");
  const ScopedVariable compiler("QUOREM_CC", "~root/cc");
  EXPECT_EQ(settings::c_compiler(), "/root/cc");
  const ScopedVariable page("QUOREM_VIZ", "~no such user/page.html");
  EXPECT_THAT(settings::viz, throws<std::invalid_argument>("QUOREM_VIZ is '~no such user"));
}

TEST(Processor, TakesTheWidestVectorsUnlessToldOtherwise) {
  using enum InstructionSet;
  const ScopedVariable unset("QUOREM_CPU", nullptr);
  const int widest = detect_target().vector_bytes;
  for (const InstructionSet instructions : {Sse2, Avx2, Avx512, Neon}) {
    const ScopedVariable forced("QUOREM_CPU", std::string(to_string(instructions)).c_str());
    if (can_run(instructions)) {
      EXPECT_EQ(detect_target().instructions, instructions);
      EXPECT_LE(detect_target().vector_bytes, widest);
    } else {
      EXPECT_THAT(detect_target, throws<DeviceError>("cannot run"));
    }
  }
}

TEST(Processor, ThreadsFollowTheAffinityMaskUnlessToldOtherwise) {
  const ScopedVariable unset("QUOREM_THREADS", nullptr);
  const Child pinned([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    return sched_setaffinity(0, sizeof one, &one) == 0 && detect_target().threads == 1;
  });
  EXPECT_TRUE(pinned.succeeded());
  const ScopedVariable threads("QUOREM_THREADS", "7");
  EXPECT_EQ(detect_target().threads, 7);
}

class Cgroup : public testing::Test {
 protected:
  void write(const std::string& name, const std::string& contents) const {
    std::filesystem::create_directories((root_.path() / name).parent_path());
    ASSERT_TRUE(write_file(root_.path() / name, contents));
  }
  std::optional<int> quota() const { return cgroup_quota(root_.path()); }
  std::optional<int64_t> memory() const { return cgroup_memory(root_.path()); }

 private:
  TemporaryFolder root_;
};

TEST_F(Cgroup, Version2TakesTheTightestAncestorRoundedUp) {
  EXPECT_EQ(quota(), std::nullopt);
  write("proc/self/cgroup", "0::/outer/inner\n");
  write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  EXPECT_EQ(quota(), std::nullopt);
  write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(quota(), 8);
  write("sys/fs/cgroup/outer/cpu.max", "250000 100000\n");
  EXPECT_EQ(quota(), 3);
}

TEST_F(Cgroup, MemoryIsTheTightestLimitOfEitherVersion) {
  write("proc/self/cgroup", "4:memory:/pod/job\n2:cpu:/other\n0::/slice/unit\n");
  write("sys/fs/cgroup/slice/unit/memory.max", "max\n");
  write("sys/fs/cgroup/memory/pod/job/memory.limit_in_bytes", "9223372036854771712\n");
  write("sys/fs/cgroup/memory/other/memory.limit_in_bytes", "4096\n");
  EXPECT_EQ(memory(), std::nullopt);
  write("sys/fs/cgroup/slice/memory.max", "7516192768\n");
  EXPECT_EQ(memory(), int64_t{7} << 30);
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "314572800\n");
  EXPECT_EQ(memory(), 300 << 20);
}

TEST_F(Cgroup, Version1ReadsOnlyTheCpuController) {
  write("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/job\nnonsense\n");
  write("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
  write("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "50000\n");
  EXPECT_EQ(quota(), std::nullopt);
  write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(quota(), 4);
}

}  // namespace
}  // namespace quorem::backends::cpu
