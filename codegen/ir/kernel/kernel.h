#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "codegen/ir/kernel/opcode.h"
#include "codegen/ir/literal.h"
#include "codegen/ir/target.h"
#include "quorem/symbolic/predicate.h"

// The kernel IR: structured SSA with explicit SIMD vectors. Addresses, loop bounds and branch
// conditions stay index expressions, so that they can be proven in bounds and printed readably.

namespace quorem::codegen {

using symbolic::Index;
using symbolic::Predicate;

enum class Table : uint8_t;

/// A cooperative matrix is one value that the invocations of a subgroup hold between them. Its use
/// is its place in `MultiplyAdd(left, right, sum)`, and its shape is the target's. Only GPUs have
/// any.
enum class MatrixUse : uint8_t { None, Left, Right, Sum };

struct Type {
  DType dtype = DType::Bool;
  /// A power of two; 1 is a scalar. A vector may be narrower or wider than a register.
  int lanes = 1;
  /// A matrix has one lane. It is only loaded, stored, carried and multiplied, or a constant.
  MatrixUse matrix = MatrixUse::None;
  bool operator==(const Type&) const = default;
};

constexpr int size_in_bytes(Type type) { return itemsize(type.dtype) * type.lanes; }

struct Value {
  int id = -1;
  Type type;
  bool operator==(const Value&) const = default;
};

inline bool converts_float16(const Target& target) {
  return target.is_gpu() ? target.gpu.converts_float16
                         : target.instructions != InstructionSet::Sse2;
}

/// An array that a kernel reads or writes.
struct Memory {
  enum class Space : uint8_t { Argument, Scratch };

  Space space = Space::Argument;
  DType dtype = DType::Bool;
  /// In elements. Constant for scratch, which is private to one task and starts undefined.
  Index size;
  /// For an argument, its slot among the buffers of the plan.
  int slot = -1;
};

/// The lanes from `first` up to but not including `last`. Either may lie outside the vector.
struct LaneRange {
  Index first;
  Index last;
};

/// Where a cooperative matrix lies in scratch: `count` runs of `length` elements, `stride` apart.
struct MatrixLayout {
  int count = 0;
  int length = 0;
  int stride = 0;
  /// Whether the runs are its columns, and not its rows.
  bool is_column_major = false;
};

/// Consecutive elements from `address`. Lanes outside `mask` touch no memory, and load as zero.
struct Location {
  int memory = -1;
  Index address;
  std::optional<LaneRange> mask;
  /// For a matrix, which every invocation of a subgroup must load or store at one address.
  std::optional<MatrixLayout> matrix = std::nullopt;
};

struct Instruction;

struct Block {
  std::vector<Value> arguments;
  std::vector<Instruction> instructions;
  std::vector<Value> yields;
};

namespace instruction {

/// The same literal in every lane.
struct Constant {
  Literal literal;
};
/// A scalar whose bits are the low end of a launch's parameter slot.
struct Parameter {
  int slot = -1;
};
/// The value of an index, wrapped to the result's integer type.
struct IndexValue {
  Index index;
};
struct Condition {
  Predicate predicate;
};
struct Apply {
  Opcode opcode = Opcode::Add;
};
/// Picks from the lanes of two vectors of one type, numbered through both; -1 is any value.
struct Shuffle {
  std::vector<int> lanes;
};
struct Extract {
  Index lane;
};
/// The first operand with one lane replaced by the second.
struct Insert {
  Index lane;
};
/// For each lane of a uint32, the word of `table` that it numbers, which must exist.
struct Gather {
  Table table;
};
struct Load {
  Location location;
};
struct Store {
  Location location;
  /// Asks for a non-temporal store: nothing reads the elements soon, so they may bypass the caches.
  bool streaming = false;
  /// Makes the store an atomic read-modify-write of a 32-bit or 64-bit integer, by Add, or by Max
  /// if it is signed. Only for a GPU's arguments.
  std::optional<Opcode> atomic = std::nullopt;
};
/// A hint, whose address may be out of bounds.
struct Prefetch {
  Location location;
};
/// Gives `variable`, for the rest of the block, the value of an int32 or int64 that is within its
/// bounds. Like a loop's, the variable must not be in scope already.
struct Bind {
  Index variable;
};
/// A counted loop over the bounds of `variable`, which may be empty. The loop-carried values are
/// the body's arguments: the operands give their first values, and the body's yields the next. The
/// last yields are the results.
struct Loop {
  Index variable;
  Block body;
};
/// Branches on `predicate` and, if there is one, a scalar bool operand. Gives the block's yields.
struct Branch {
  Predicate predicate;
  Block taken;
  Block otherwise;
};
/// A workgroup barrier: waits for all the invocations of the task, and makes their stores to
/// scratch visible to each other. Every invocation must reach it, and likewise a SubgroupShuffle.
struct Barrier {};
/// A butterfly shuffle: gives the operand's value in the invocation numbered `invocation ^
/// distance`. The distance is less than the target's subgroup.
struct SubgroupShuffle {
  int distance = 0;
};

using Action =
    std::variant<Constant, Parameter, IndexValue, Condition, Apply, Shuffle, Extract, Insert,
                 Gather, Load, Store, Prefetch, Bind, Loop, Branch, Barrier, SubgroupShuffle>;

}  // namespace instruction

struct Instruction {
  instruction::Action action;
  std::vector<Value> operands;
  std::vector<Value> results;
};

struct Kernel {
  /// A C identifier, made by the schedule and never from a user's text.
  std::string name;
  /// No two overlap.
  std::vector<Memory> memories;
  /// The symbolic sizes. Size `k` is parameter slot `k`. Their names are users' text.
  std::vector<Index> sizes;
  /// The body runs once for each value of this variable, in any order or at once. It starts at
  /// zero, and its upper bound uses only `sizes`.
  Index task;
  /// Kernels that differ only in their names and slots may share one body.
  std::shared_ptr<const Block> body;
  /// On a GPU a task is a workgroup: the body runs for all values of this variable at once, and
  /// they share the task's scratch. Its bounds are constant. Elsewhere it is the constant zero.
  Index invocation;
  /// Where the kernel's scalar arguments, sizes included, start among those of the plan.
  int first_slot = 0;
};

/// `float32`, or `float32x8`.
std::string to_string(Type type);
std::string to_string(const Kernel& kernel);

/// Throws std::logic_error if a type is wrong, or a value or variable is used out of scope.
void validate(const Kernel& kernel);

}  // namespace quorem::codegen
