#include "tests/codegen/generated/machine.h"

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "codegen/emit/c/c_emitter.h"

namespace quorem::codegen {
namespace {

namespace fs = std::filesystem;

/// A whole number of pages on any machine, as in the loader.
constexpr size_t kHeader = 65536;

/// Maps a file whose header lists its buffers, parameters and kernels, and runs the kernels.
constexpr const char* kLoader = R"(
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
enum { kHeader = 65536 };
static _Alignas(64) char scratch[1 << 20];
static void* buffers[kHeader / 8];
int main(int count, char** arguments) {
  void* library = dlopen(arguments[1], RTLD_NOW);
  int file = open(arguments[2], O_RDWR);
  char* data = mmap(0, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (!library || data == MAP_FAILED) return 1;
  long* word = (long*)data;
  for (long k = 0, n = *word++; k < n; ++k) {
    buffers[k] = data + *word++;
    if (mprotect(data + *word++, getpagesize(), PROT_NONE)) return 1;
  }
  if (mprotect(data + kHeader, getpagesize(), PROT_NONE)) return 1;
  long* parameters = word + 1;
  word = parameters + *word;
  for (long k = 0, n = *word++; k < n; ++k) {
    char name[32];
    sprintf(name, "kernel%ld", k);
    void (*kernel)(void**, long*, void*, long, long) = dlsym(library, name);
    long tasks = *word++;
    kernel(buffers, parameters, scratch, tasks / 2, tasks);
    kernel(buffers, parameters, scratch, 0, tasks / 2);
  }
}
)";

const fs::path& folder() {
  static const struct Folder {
    Folder() { fs::create_directories(path); }
    Folder(const Folder&) = delete;
    Folder& operator=(const Folder&) = delete;
    ~Folder() { fs::remove_all(path); }
    fs::path path = fs::temp_directory_path() / ("quorem-kernels-" + std::to_string(getpid()));
  } kFolder;
  return kFolder.path;
}

void write(const std::string& name, const std::string& contents) {
  std::ofstream(folder() / name, std::ios::binary) << contents;
}

std::string read(const std::string& name) {
  std::ostringstream contents;
  contents << std::ifstream(folder() / name, std::ios::binary).rdbuf();
  return std::move(contents).str();
}

void shell(const std::string& command) {
  const std::string line = "cd '" + folder().string() + "' && " + command + " >log 2>&1";
  // NOLINTNEXTLINE(cert-env33-c,concurrency-mt-unsafe,bugprone-command-processor)
  if (std::system(line.c_str()) != 0) {
    throw std::runtime_error(command + " failed:\n" + read("log").substr(0, 4000));
  }
}

bool is_emulated([[maybe_unused]] InstructionSet instructions) {
#ifdef __x86_64__
  return instructions == InstructionSet::Neon;
#else
  return false;
#endif
}

std::string compiler(const Machine& machine) {
  if (!is_emulated(machine.instructions)) return machine.uses_clang ? "clang" : "gcc";
  return machine.uses_clang ? "clang --target=aarch64-linux-gnu" : "aarch64-linux-gnu-gcc";
}

void compile(const Machine& machine, const std::string& source, const std::string& options) {
  write("kernels.c", source);
  std::string command = compiler(machine) + " -Werror -pipe -fPIC";
  for (const std::string& flag : c_flags(machine.target())) command += " " + flag;
  shell(command + " kernels.c " + options);
}

std::string loader(InstructionSet instructions) {
  const std::string name = is_emulated(instructions) ? "emulated" : "native";
  if (!fs::exists(folder() / name)) {
    write("loader.c", kLoader);
    shell(compiler({instructions}) + " loader.c -ldl -o " + name);
  }
  return (is_emulated(instructions) ? "qemu-aarch64 -L /usr/aarch64-linux-gnu ./" : "./") + name;
}

}  // namespace

Target Machine::target() const {
  Target target = Target::of(instructions);
  target.dots_bytes = dots_bytes;
  return target;
}

void PrintTo(const Machine& machine, std::ostream* out) {
  *out << to_string(machine.instructions) << (machine.dots_bytes ? "_dots" : "")
       << (machine.uses_clang ? "_clang" : "_gcc");
}

std::vector<Machine> machines() {
  std::vector<InstructionSet> sets{InstructionSet::Neon};
#ifdef __x86_64__
  sets.push_back(InstructionSet::Sse2);
  if (__builtin_cpu_supports("avx2")) sets.push_back(InstructionSet::Avx2);
  if (__builtin_cpu_supports("avx512vl")) sets.push_back(InstructionSet::Avx512);
#endif
  std::vector<Machine> all;
  for (const InstructionSet instructions : sets) {
    for (const bool uses_clang : {false, true}) {
      all.push_back({instructions, uses_clang, static_cast<int>(all.size())});
    }
  }
  return all;
}

int MachineTest::rotate(const std::vector<int>& choices, int turn) {
  return choices.at((turn + GetParam().number + GTEST_FLAG_GET(random_seed)) % choices.size());
}

int Program::input(Elements array) {
  buffers_.push_back(std::move(array));
  return static_cast<int>(buffers_.size()) - 1;
}

int Program::output(DType dtype, size_t size) {
  const uint64_t filler =
      dtype == DType::Bool ? 1 : 0x5a5a5a5a5a5a5a5aU >> (64 - 8 * itemsize(dtype));
  return input({dtype, std::vector<uint64_t>(size, filler)});
}

Location Program::at(int slot, const Index& address) {
  memories_.resize(buffers_.size(), -1);
  if (memories_.at(slot) < 0) {
    const Elements& array = buffers_[slot];
    memories_[slot] =
        builder_->declare({Memory::Space::Argument, array.dtype, std::ssize(array.elements), slot});
  }
  return {memories_[slot], address};
}

void Program::add_size(const Index& size, int64_t value) {
  sizes_.push_back(size);
  add_parameter(value);
}

int Program::add_parameter(uint64_t word) {
  parameters_.push_back(word);
  return static_cast<int>(parameters_.size()) - 1;
}

void Program::add_kernel(int64_t tasks, const std::function<void(Builder&, const Index&)>& body) {
  Builder builder(target_);
  builder_ = &builder;
  memories_.clear();
  const Index task = Index::variable("t", 0, tasks - 1);
  body(builder, task);
  builder_ = nullptr;
  add_kernel(builder.finish("kernel", sizes_, task));
}

void Program::add_kernel(Kernel kernel) {
  kernel.name = "kernel" + std::to_string(kernels_.size());
  kernels_.push_back(std::move(kernel));
}

std::string Program::source() const { return emit_c(kernels_, target_); }

std::string Program::assembly() const {
  compile(machine_, source(), "-S -o kernels.s");
  return read("kernels.s");
}

void Program::run() {
  compile(machine_, source(), "-shared -nostdlib -Wl,--no-undefined -o kernels.so");

  const size_t page = getpagesize();
  std::string data(kHeader + page, '\0');
  std::vector<uint64_t> words{buffers_.size()};
  std::vector<size_t> offsets;
  for (const Elements& array : buffers_) {
    const size_t size = itemsize(array.dtype);
    const size_t bytes = size * array.elements.size();
    const size_t guard = data.size() + ((bytes + page - 1) / page * page);
    data.resize(guard + page);
    offsets.push_back(guard - bytes);
    words.insert(words.end(), {guard - bytes, guard});
    char* next = &data[guard - bytes];
    for (const uint64_t& element : array.elements)
      std::memcpy(std::exchange(next, next + size), &element, size);
  }
  words.push_back(parameters_.size());
  words.insert(words.end(), parameters_.begin(), parameters_.end());
  words.push_back(kernels_.size());
  for (const Kernel& kernel : kernels_) words.push_back(kernel.task.upper().offset() + 1);
  std::memcpy(data.data(), words.data(), words.size() * sizeof(uint64_t));
  write("data", data);

  shell(loader(machine_.instructions) + " ./kernels.so data");

  data = read("data");
  for (size_t slot = 0; slot < buffers_.size(); ++slot) {
    const size_t size = itemsize(buffers_[slot].dtype);
    const char* next = &data[offsets[slot]];
    for (uint64_t& element : buffers_[slot].elements)
      std::memcpy(&element, std::exchange(next, next + size), size);
  }
}

}  // namespace quorem::codegen
