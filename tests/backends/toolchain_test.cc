#include "backends/cpu/toolchain/toolchain.h"

#include <dlfcn.h>
#include <sys/resource.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include "backends/cpu/toolchain/compiler.h"
#include "backends/cpu/toolchain/files.h"
#include "quorem/errors.h"
#include "tests/backends/support.h"

namespace quorem::backends::cpu {
namespace {

namespace fs = std::filesystem;

/// Every path in these tests would mean something else to a shell.
class ToolchainTest : public testing::Test {
 protected:
  ToolchainTest() { fs::create_directory(scratch); }

  Library load(int number) {
    return toolchain.load("int answer(void) { return " + std::to_string(number) + "; }", {});
  }
  int answer(int number) { return load(number).function<int (*)()>("answer")(); }

  std::vector<fs::path> cached_files() const {
    std::vector<fs::path> files;
    for (const auto& entry : fs::recursive_directory_iterator(cache)) {
      if (entry.is_regular_file()) files.push_back(entry.path());
    }
    return files;
  }

  fs::path script(const std::string& body) const {
    fs::path path = root.path() / "my cc; exit";
    write_file(path, "#!/bin/sh\n" + body + "\n");
    fs::permissions(path, fs::perms::owner_all);
    return path;
  }

  TemporaryFolder root;
  fs::path scratch = root.path() / "$(a b) 'c";
  ScopedVariable temporary{"TMPDIR", scratch.c_str()};
  fs::path cache = root.path() / "my cache" / "*";
  Toolchain toolchain{std::nullopt, DiskCache(cache)};
};

TEST_F(ToolchainTest, CompilesOnceForEachSourceAndLeavesNoLitter) {
  for (const int number : {1, 2, 1, 2}) EXPECT_EQ(answer(number), number);
  EXPECT_EQ(toolchain.compiler_runs(), 2);
  EXPECT_EQ(cached_files().size(), 2);
  EXPECT_TRUE(fs::is_empty(scratch));
  EXPECT_EQ(fs::status(cache).permissions(), fs::perms::owner_all);
}

TEST_F(ToolchainTest, FlagsAndTheCompilerArePartOfTheKey) {
  const auto answer_with = [&](const std::string& own_flag, const std::string& flag) {
    Toolchain wrapped(script("exec cc " + own_flag + " \"$@\""), DiskCache(cache));
    const std::vector flags = {flag};
    return wrapped.load("int answer(void) { return A + B; }", flags)
        .function<int (*)()>("answer")();
  };
  EXPECT_EQ(answer_with("-DA=10", "-DB=1"), 11);
  EXPECT_EQ(answer_with("-DA=10", "-DB=2"), 12);
  EXPECT_EQ(answer_with("-DA=100", "-DB=2"), 102);
}

TEST_F(ToolchainTest, UnloadsALibraryWithItsLastUser) {
  const auto is_loaded = [](int (*function)()) {
    Dl_info ignored;
    return dladdr(reinterpret_cast<void*>(function), &ignored) != 0;
  };
  int (*function)() = nullptr;
  {
    const Library library = load(5);
    function = library.function<int (*)()>("answer");
    EXPECT_EQ(answer(5), 5);
    EXPECT_TRUE(is_loaded(function));
    EXPECT_THAT([&] { library.function<int (*)()>("other"); }, throws<CompileError>("other"));
  }
  EXPECT_FALSE(is_loaded(function));
}

TEST_F(ToolchainTest, LibrariesStayApartAndOutliveTheirFiles) {
  for (const int number : {0, 1, 2}) answer(number);
  std::vector<Library> libraries;
  libraries.reserve(70);
  for (int k = 0; k < 70; ++k) libraries.push_back(load(k % 3));
  for (const fs::path& file : cached_files()) fs::resize_file(file, 0);
  for (int k = 0; k < 70; ++k) EXPECT_EQ(libraries[k].function<int (*)()>("answer")(), k % 3);
}

TEST_F(ToolchainTest, NeitherLoadsNorKeepsALibraryThatIsCutShort) {
  Toolchain cutting(script(R"(cc "$@" && truncate -s 900 "$TMPDIR/kernels.so")"), DiskCache(cache));
  EXPECT_THAT([&] { cutting.load("int f(void) { return 1; }", {}); },
              throws<CompileError>("cut short"));
  EXPECT_FALSE(fs::exists(cache));
}

TEST_F(ToolchainTest, ACachedLibraryNeedsNoTemporaryFolder) {
  answer(8);
  const ScopedVariable absent("TMPDIR", (scratch / "absent").c_str());
  EXPECT_EQ(answer(8), 8);
  EXPECT_EQ(toolchain.compiler_runs(), 1);
}

TEST_F(ToolchainTest, SaysWhyALibraryCannotBeLoaded) {
  EXPECT_THAT([&] { toolchain.load("int lost(void); int f(void) { return lost(); }", {}); },
              throws<CompileError>("undefined symbol: lost"));
  answer(9);
  const Child child([&] {
    const rlimit limit{.rlim_cur = 100, .rlim_max = 100};
    if (signal(SIGXFSZ, SIG_IGN) == SIG_ERR || setrlimit(RLIMIT_FSIZE, &limit) != 0) return false;
    return testing::Value([&] { answer(9); }, throws<CompileError>("File too large"));
  });
  EXPECT_TRUE(child.succeeded());
}

TEST_F(ToolchainTest, RemovesOnlyTheTemporaryFilesThatWereAbandoned) {
  const DiskCache entries(cache);
  entries.store("key", "library");
  const std::string entry = cached_files().at(0);
  ASSERT_TRUE(write_file(entry + ".killed", "libr") && write_file(entry + ".living", "libr"));
  fs::last_write_time(entry + ".killed", fs::last_write_time(entry) - std::chrono::hours(1));
  entries.store("key", "library");
  EXPECT_THAT(cached_files(), testing::UnorderedElementsAre(entry, entry + ".living"));
}

TEST_F(ToolchainTest, HealsEntriesThatAreCutAlteredOrForeign) {
  answer(1);
  const fs::path entry = cached_files().at(0);
  const std::string whole = read_file(entry).value_or("");
  fs::remove(entry);
  answer(2);
  const std::string foreign = read_file(cached_files().at(0)).value_or("");
  std::string altered = whole;
  altered.at(whole.size() / 2) ^= 1;

  for (const std::string& damaged : {std::string(), whole.substr(0, 600), altered, foreign}) {
    const int64_t runs = toolchain.compiler_runs();
    ASSERT_TRUE(write_file(entry, damaged));
    EXPECT_EQ(answer(1), 1);
    EXPECT_EQ(answer(1), 1);
    EXPECT_EQ(toolchain.compiler_runs(), runs + 1);
  }
}

TEST_F(ToolchainTest, TakesNothingThatOthersCouldHaveWritten) {
  const DiskCache entries(cache);
  entries.store("key", "library");
  const fs::path entry = cached_files().at(0);
  for (const fs::path& path : {cache, entry.parent_path(), entry}) {
    for (const fs::perms writer : {fs::perms::group_write, fs::perms::others_write}) {
      EXPECT_EQ(entries.read("key"), "library");
      fs::permissions(path, writer, fs::perm_options::add);
      EXPECT_EQ(entries.read("key"), std::nullopt) << path;
      fs::permissions(path, writer, fs::perm_options::remove);
    }
  }
}

TEST_F(ToolchainTest, ASharedFolderHasAPrivateOneForEachUser) {
  fs::create_directories(cache);
  const DiskCache entries(cache);
  for (const int mode : {0775, 01777}) {
    fs::permissions(cache, static_cast<fs::perms>(mode));
    entries.store("key", "library");
    EXPECT_EQ(entries.read("key"), "library");
    EXPECT_EQ(entries.obstacle(), std::nullopt);
    const fs::path own = cached_files().at(0).parent_path().parent_path();
    EXPECT_EQ(own.parent_path(), cache);
    EXPECT_EQ(fs::status(own).permissions(), fs::perms::owner_all);
    EXPECT_EQ(entries.clear().entries, 1);
  }
}

TEST_F(ToolchainTest, LinksWithALinkerThatLacksAKeyword) {
  const fs::path picky = script(
      "case \"$*\" in *noseparate-code*) echo 'noseparate-code: unknown -z option'; exit 1;; esac\n"
      "exec cc \"$@\"");
  Toolchain other(picky, DiskCache(cache));
  EXPECT_EQ(other.load("int seven(void) { return 7; }", {}).function<int (*)()>("seven")(), 7);
}

TEST_F(ToolchainTest, DoesWithoutACacheThatCannotBeWritten) {
  for (const fs::path& folder : {fs::path(), script("") / "under a file"}) {
    Toolchain uncached(std::nullopt, DiskCache(folder));
    EXPECT_EQ(uncached.load("int seven(void) { return 7; }", {}).function<int (*)()>("seven")(), 7);
  }
}

TEST_F(ToolchainTest, AFullDiskLeavesNoPartOfAnEntry) {
  const Child child([&] {
    const rlimit limit{.rlim_cur = 100, .rlim_max = 100};
    if (signal(SIGXFSZ, SIG_IGN) == SIG_ERR || setrlimit(RLIMIT_FSIZE, &limit) != 0) return false;
    DiskCache(cache).store("key", std::string(1000, 'x'));
    return true;
  });
  EXPECT_TRUE(child.succeeded());
  EXPECT_THAT(cached_files(), testing::IsEmpty());
}

TEST_F(ToolchainTest, AProcessKilledInMidWriteLeavesTheEntryAsItWas) {
  const DiskCache entries(cache);
  entries.store("key", "library");
  const Child child([&] {
    const rlimit limit{.rlim_cur = 100, .rlim_max = 100};
    const auto die = [](int /*signal*/) { kill(getpid(), SIGKILL); };
    if (signal(SIGXFSZ, die) == SIG_ERR || setrlimit(RLIMIT_FSIZE, &limit) != 0) return false;
    entries.store("key", std::string(1000, 'x'));
    return true;
  });
  EXPECT_FALSE(child.succeeded());
  EXPECT_EQ(cached_files().size(), 2);
  EXPECT_EQ(entries.read("key"), "library");
  entries.store("key", "another");
  EXPECT_EQ(entries.read("key"), "another");
}

TEST_F(ToolchainTest, TakesNothingOfAnotherUsers) {
  // Only root can give a file away. To anyone else, the root folder is another user's.
  const DiskCache entries(geteuid() == 0 ? cache : "/");
  if (geteuid() == 0) {
    entries.store("key", "library");
    ASSERT_EQ(entries.read("key"), "library");
    ASSERT_EQ(chown(cache.c_str(), 1, 1), 0);
  }
  EXPECT_EQ(entries.read("key"), std::nullopt);
  EXPECT_THAT(entries.obstacle(), testing::Optional(testing::HasSubstr("another user's")));
}

TEST_F(ToolchainTest, EvictsItsOwnStalestEntriesToStayInItsLimit) {
  constexpr uintmax_t kLimit = 64'000;
  const DiskCache entries(cache, kLimit);
  const std::string library(1000, 'x');
  entries.store("in use", library);
  const fs::path bystander = cached_files().at(0).parent_path() / "notes.txt";
  ASSERT_TRUE(write_file(bystander, "mine"));
  for (int key = 0; key < 200; ++key) {
    // Files' times are coarse, so age them by hand.
    for (const fs::path& file : cached_files()) {
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::seconds(1));
    }
    ASSERT_TRUE(entries.read("in use"));
    entries.store(std::to_string(key), library);
  }
  EXPECT_LE(cached_files().size() * library.size(), kLimit);
  EXPECT_TRUE(entries.read("199"));
  EXPECT_TRUE(fs::exists(bystander));
}

TEST_F(ToolchainTest, ProcessesShareOneCache) {
  std::vector<Child> children;
  children.reserve(8);
  for (int child = 0; child < 8; ++child) {
    children.emplace_back([&] { return answer(3) == 3 && answer(4) == 4; });
  }
  for (const Child& child : children) EXPECT_TRUE(child.succeeded());
  EXPECT_EQ(answer(3), 3);
  EXPECT_EQ(toolchain.compiler_runs(), 0);
  EXPECT_EQ(cached_files().size(), 2);
}

TEST_F(ToolchainTest, WorksInAHostThatIgnoresItsChildren) {
  const Child host([&] { return signal(SIGCHLD, SIG_IGN) != SIG_ERR && answer(6) == 6; });
  EXPECT_TRUE(host.succeeded());
}

TEST_F(ToolchainTest, WithNoCompilerSaysWhatToInstall) {
  EXPECT_THAT([] { Compiler("gcc -O3"); }, throws<CompileError>("'gcc -O3' (QUOREM_CC)"));
  const ScopedVariable path("PATH", scratch.c_str());
  EXPECT_THAT([&] { answer(1); }, throws<CompileError>("apt-get install gcc"));
}

TEST_F(ToolchainTest, ReportsHowTheCompilerFailed) {
  EXPECT_THAT([&] { toolchain.load("int f(void) { return mystery; }", {}); },
              throws<CompileError>("mystery"));
  const auto compile_with = [&](const std::string& body) {
    return [&, body] { Toolchain(script(body), DiskCache(cache)).load("", {}); };
  };
  EXPECT_THAT(compile_with("exit 3"), throws<CompileError>("failed with status 3"));
  EXPECT_THAT(compile_with("kill -9 $$"), throws<CompileError>("stopped by signal 9"));
  EXPECT_THAT(compile_with("true"), throws<CompileError>("made no library"));
  EXPECT_TRUE(fs::is_empty(scratch));
}

}  // namespace
}  // namespace quorem::backends::cpu
