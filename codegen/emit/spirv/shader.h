#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/target.h"

namespace quorem::codegen::spirv {

/// What a module may need that a device may lack.
enum class Feature : uint8_t {
  Int8,
  Int16,
  Int64,
  Float16,
  Float64,
  Storage8,
  Storage16,
  Atomics64,
  Dots,
  Subgroups,
  /// With the Vulkan memory model.
  Matrices,
  BFloat16Matrices
};

/// Vulkan's name for the feature.
const char* to_string(Feature feature);

/// With these, the push constants fill the 128 bytes that every device has.
constexpr size_t kMostPushedSizes = 14;

struct PushConstants {
  /// The device address of the launch's table.
  uint64_t table = 0;
  /// A zero that is opaque to the driver's constant folding.
  uint64_t zero = 0;
  /// The first symbolic sizes. Any others are in the table.
  uint64_t sizes[kMostPushedSizes] = {};
};

/// One 64-bit word of a launch's table.
struct TableEntry {
  /// Constants is the address of the words of a codegen::Table, which the host must supply.
  enum class Kind : uint8_t { Address, Parameter, Constants };

  Kind kind = Kind::Address;
  /// The slot of the buffer, or the number of the parameter or of the Table.
  int number = -1;
};

/// A kernel as a SPIR-V 1.5 module for Vulkan 1.2, whose entry point is `main`.
///
/// It has no descriptors. Buffers are reached through their addresses, so neither their number nor
/// their size is limited, and kernels that differ only in their slots have the same words.
struct Shader {
  std::vector<uint32_t> words;
  std::vector<TableEntry> table;
  std::set<Feature> features;
};

/// Buffers must be aligned to 32 bytes. Task `t` is the workgroup `(t % width, t / width)`, where
/// `width` is the target's grid width; workgroups past the last task do nothing.
Shader emit(const Kernel& kernel, const Target& target);

std::string disassemble(std::span<const uint32_t> words);

}  // namespace quorem::codegen::spirv
