#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "codegen/ir/kernel/builder.h"

namespace quorem::codegen {

/// The bits of each element, extended with zeros.
struct Elements {
  DType dtype = DType::Bool;
  std::vector<uint64_t> elements;

  Literal operator[](size_t k) const { return {dtype, elements.at(k)}; }
};

enum class Emitter : uint8_t { Gcc, Clang, MachineCode };

/// An instruction set, and what makes its instructions.
struct Machine {
  InstructionSet instructions = InstructionSet::Sse2;
  Emitter emitter = Emitter::Gcc;
  /// Its place among `machines()`.
  int number = 0;
  bool dots_bytes = false;

  Target target() const;
};

void PrintTo(const Machine& machine, std::ostream* out);

/// Each instruction set that this processor runs, or that QEMU does, with GCC and with Clang. Then
/// machine code for AVX2 and AVX-512, the second under Bochs if need be.
std::vector<Machine> machines();

/// Kernels and their buffers, run in a process of their own. The C must compile without a warning
/// and link without a library. Each buffer ends at a page that faults, and so does the start of
/// one that fills whole pages.
class Program {
 public:
  explicit Program(const Machine& machine) : machine_(machine), target_(machine.target()) {}

  const Target& target() const { return target_; }

  /// Both return a slot. An output starts with every byte 0x5a, or as true.
  int input(Elements array);
  int output(DType dtype, size_t size);
  const Elements& operator[](int slot) const { return buffers_.at(slot); }
  /// Where `address` of a slot is, in the kernel being added.
  Location at(int slot, const Index& address);

  void add_size(const Index& size, int64_t value);
  int add_parameter(uint64_t word);
  void add_kernel(int64_t tasks, const std::function<void(Builder&, const Index& task)>& body);
  void add_kernel(Kernel kernel);

  std::string source() const;
  std::string assembly() const;
  /// Throws if the compiler or a kernel fails.
  void run();

 private:
  void link() const;
  void run_in_bochs(std::span<const size_t> offsets, std::span<const size_t> guards,
                    std::string& data) const;

  Machine machine_;
  Target target_;
  std::vector<Elements> buffers_;
  std::vector<Index> sizes_;
  std::vector<uint64_t> parameters_;
  std::vector<Kernel> kernels_;
  Builder* builder_ = nullptr;
  std::vector<int> memories_;
};

class MachineTest : public testing::TestWithParam<Machine> {
 protected:
  /// Picks one of `choices`, differently for each machine and each `--gtest_random_seed`, where
  /// trying all of them everywhere would take too long.
  static int rotate(const std::vector<int>& choices, int turn);
};

#define QUOREM_ON_EACH_MACHINE(Suite)                              \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(machines()), \
                           testing::PrintToStringParamName())

}  // namespace quorem::codegen
