#include "tests/codegen/generated/machine.h"

#include <unistd.h>

#include <array>
#include <cstring>
#include <utility>

#include "absl/strings/substitute.h"
#include "codegen/emit/c/c_emitter.h"
#include "codegen/emit/x86/x86_emitter.h"
#include "tests/codegen/generated/bochs.h"
#include "tests/codegen/generated/folder.h"

namespace quorem::codegen {
namespace {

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

using folder::read;
using folder::shell;
using folder::write;

bool is_emulated([[maybe_unused]] InstructionSet instructions) {
#ifdef __x86_64__
  return instructions == InstructionSet::Neon;
#else
  return false;
#endif
}

/// Whether only Bochs can run it.
bool needs_bochs([[maybe_unused]] const Machine& machine) {
#ifdef __x86_64__
  return machine.instructions == InstructionSet::Avx512 &&
         !(__builtin_cpu_supports("avx512vl") &&
           (!machine.dots_bytes || __builtin_cpu_supports("avx512vnni")));
#else
  return false;
#endif
}

std::string compiler(const Machine& machine) {
  const bool is_clang = machine.emitter == Emitter::Clang;
  if (!is_emulated(machine.instructions)) return is_clang ? "clang" : "gcc";
  return is_clang ? "clang --target=aarch64-linux-gnu" : "aarch64-linux-gnu-gcc";
}

void compile(const Machine& machine, const std::string& source, const std::string& options) {
  write("kernels.c", source);
  std::string command = compiler(machine) + " -Werror -pipe -fPIC";
  for (const std::string& flag : c_flags(machine.target())) command += " " + flag;
  shell(command + " kernels.c " + options);
}

/// Appends the kernels' machine code to `image`. Returns where each starts.
std::vector<size_t> append_code(std::span<const Kernel> kernels, const Target& target,
                                std::string& image) {
  std::vector<size_t> entries;
  for (const Kernel& kernel : kernels) {
    const MachineCode code = emit_x86(kernel, target);
    image.resize((image.size() / MachineCode::kAlignment + 1) * MachineCode::kAlignment);
    entries.push_back(image.size() + code.entry);
    image.append(code.bytes.begin(), code.bytes.end());
  }
  return entries;
}

std::string loader(InstructionSet instructions) {
  const std::string name = is_emulated(instructions) ? "emulated" : "native";
  if (!folder::has(name)) {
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
       << std::array{"_gcc", "_clang", "_machine_code"}.at(static_cast<size_t>(machine.emitter));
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
    for (const Emitter emitter : {Emitter::Gcc, Emitter::Clang}) {
      all.push_back({instructions, emitter, static_cast<int>(all.size())});
    }
  }
#ifdef __x86_64__
  for (const InstructionSet instructions : {InstructionSet::Avx2, InstructionSet::Avx512}) {
    all.push_back({instructions, Emitter::MachineCode, static_cast<int>(all.size())});
  }
#endif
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
  Target target = target_;
  // Bochs 2.7's vcvtps2ph rounds ties away from zero. With SSE2, float16 is rounded in software.
  if (needs_bochs(machine_)) target.instructions = InstructionSet::Sse2;
  Builder builder(target);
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
  if (machine_.emitter == Emitter::MachineCode) {
    std::string text;
    for (const Kernel& kernel : kernels_) {
      const MachineCode code = emit_x86(kernel, target_);
      text.append(code.bytes.begin() + static_cast<ptrdiff_t>(code.entry), code.bytes.end());
    }
    write("code", text);
    shell("objdump -D -b binary -m i386:x86-64 code > kernels.s");
  } else {
    compile(machine_, source(), "-S -o kernels.s");
  }
  return read("kernels.s");
}

void Program::link() const {
  const std::string options = "-shared -nostdlib -Wl,--no-undefined -o kernels.so";
  if (machine_.emitter != Emitter::MachineCode) return compile(machine_, source(), options);
  std::string image;
  const std::vector<size_t> entries = append_code(kernels_, target_, image);
  std::string text = ".balign 64\nimage: .incbin \"code\"\n";
  for (size_t k = 0; k < entries.size(); ++k) {
    text += absl::Substitute(".globl $0\n.set $0, image + $1\n", kernels_[k].name, entries[k]);
  }
  write("code", image);
  write("kernels.s", text);
  shell("gcc kernels.s -Wa,--noexecstack " + options);
}

void Program::run_in_bochs(std::span<const size_t> offsets, std::span<const size_t> guards,
                           std::string& data) const {
  constexpr size_t kScratch = 1 << 20;
  std::vector<uint64_t> words;
  for (const size_t offset : offsets) words.push_back(bochs::kBase + offset);
  words.insert(words.end(), parameters_.begin(), parameters_.end());
  std::memcpy(data.data(), words.data(), words.size() * sizeof(uint64_t));
  const uint64_t parameters = bochs::kBase + (offsets.size() * sizeof(uint64_t));
  const uint64_t scratch = bochs::kBase + data.size();
  data.resize(data.size() + kScratch);
  const std::vector<size_t> entries = append_code(kernels_, target_, data);
  std::vector<bochs::Call> calls;
  for (size_t k = 0; k < entries.size(); ++k) {
    const uint64_t tasks = kernels_[k].task.upper().offset() + 1;
    const uint64_t function = bochs::kBase + entries[k];
    calls.push_back({function, {bochs::kBase, parameters, scratch, tasks / 2, tasks}});
    calls.push_back({function, {bochs::kBase, parameters, scratch, 0, tasks / 2}});
  }
  bochs::run(calls, guards, data);
}

void Program::run() {
  const size_t page = getpagesize();
  std::string data(kHeader + page, '\0');
  std::vector<uint64_t> words{buffers_.size()};
  std::vector<size_t> offsets;
  std::vector<size_t> guards{kHeader};
  for (const Elements& array : buffers_) {
    const size_t size = itemsize(array.dtype);
    const size_t bytes = size * array.elements.size();
    const size_t guard = data.size() + ((bytes + page - 1) / page * page);
    data.resize(guard + page);
    offsets.push_back(guard - bytes);
    guards.push_back(guard);
    words.insert(words.end(), {guard - bytes, guard});
    char* next = &data[guard - bytes];
    for (const uint64_t& element : array.elements)
      std::memcpy(std::exchange(next, next + size), &element, size);
  }
  words.push_back(parameters_.size());
  words.insert(words.end(), parameters_.begin(), parameters_.end());
  words.push_back(kernels_.size());
  for (const Kernel& kernel : kernels_) words.push_back(kernel.task.upper().offset() + 1);
  if (needs_bochs(machine_)) {
    run_in_bochs(offsets, guards, data);
  } else {
    link();
    std::memcpy(data.data(), words.data(), words.size() * sizeof(uint64_t));
    write("data", data);
    shell(loader(machine_.instructions) + " ./kernels.so data");
    data = read("data");
  }
  for (size_t slot = 0; slot < buffers_.size(); ++slot) {
    const size_t size = itemsize(buffers_[slot].dtype);
    const char* next = &data[offsets[slot]];
    for (uint64_t& element : buffers_[slot].elements)
      std::memcpy(&element, std::exchange(next, next + size), size);
  }
}

}  // namespace quorem::codegen
