#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

// The machine IR: one kernel as a list of a processor's instructions on virtual registers, in SSA
// form. Only instruction selection and encoding know what an `op` means. The passes between them
// go by the other fields, so they serve any processor.

namespace quorem::codegen::native {

/// A node's number, which also names its result.
using Id = int32_t;
constexpr Id kNone = -1;
/// In place of an input: the memory at the node's own address.
constexpr Id kFolded = -2;

/// A register class.
enum class Bank : uint8_t { General, Vector, Mask, None };
constexpr int kBanks = 3;

/// `base + index * scale + offset`
struct Address {
  Id base = kNone;
  Id index = kNone;
  int32_t scale = 1;
  int32_t offset = 0;

  bool operator==(const Address&) const = default;
};

/// A comparison of integers. Below and BelowEqual are unsigned.
enum class Relation : uint8_t { Equal, NotEqual, Less, LessEqual, Below, BelowEqual };

struct Test {
  Relation relation = Relation::Equal;
  uint8_t bytes = 8;
  Id left = kNone;
  Id right = kNone;
};

struct Node {
  enum class Kind : uint8_t {
    /// An instruction with no effect, which can be computed anywhere.
    Pure,
    /// One that may fault, such as a load, and so must stay under its branches.
    Guarded,
    /// One that is run for its effect, such as a store.
    Effect,
    /// Not in the list: it is rematerialised wherever it is needed. `immediate` is an integer's
    /// value, or a vector's place in `Function::constants`.
    Constant,
    /// The function's argument number `immediate`.
    Argument,
    /// Not in the list: a value that a construct defines.
    Phi,
    // The markers of the construct numbered `immediate`. A loop runs at least once.
    Loop,
    EndLoop,
    If,
    Else,
    EndIf,
  };

  Kind kind = Kind::Pure;
  /// Of the result.
  Bank bank = Bank::None;
  uint16_t op = 0;
  /// The bytes of the registers that it works on.
  uint8_t width = 0;
  /// The bytes that it reads of an input that is in memory.
  uint8_t reads = 0;
  /// One bit for each input. Any one of the `foldable` may be in memory. The result overwrites any
  /// one of the `tied`.
  uint8_t foldable = 0;
  uint8_t tied = 0;
  /// Whether all of its inputs may be in memory or immediate at once.
  bool takes_any_place = false;
  /// Whether it only copies `reads` bytes from its address, and so can be folded into its user.
  bool is_plain_load = false;
  /// The kernel's memory that it accesses, and how many stores to that came before.
  int32_t memory = -1;
  int32_t version = 0;
  std::array<Id, 4> inputs{kNone, kNone, kNone, kNone};
  Address address;
  int64_t immediate = 0;

  bool operator==(const Node&) const = default;
};

/// The values that cross the edges of a loop or a branch.
struct Construct {
  /// For a loop: its phi nodes, and their first values.
  std::vector<Id> carried;
  std::vector<Id> initial;
  /// Of a loop's body, or of the two sides of a branch.
  std::array<std::vector<Id>, 2> yields;
  std::vector<Id> results;
  /// A branch is taken if all hold. A loop has one, whose left side is a carried value, and repeats
  /// while it holds of that value's yield.
  std::vector<Test> tests;
};

/// The contents of the widest vector register.
using Bytes = std::array<uint8_t, 64>;

struct Function {
  std::vector<Node> nodes;
  /// The nodes that run, in order.
  std::vector<Id> list;
  std::vector<Construct> constructs;
  std::vector<Bytes> constants;

  const Construct& construct_of(const Node& marker) const { return constructs[marker.immediate]; }

  /// Calls `visit` with each value that `node` reads, and whether that may be in memory.
  template <typename Visit>
  void for_each_use(const Node& node, const Visit& visit) const {
    const auto all = [&](const std::vector<Id>& values) {
      for (const Id value : values) visit(value, true);
    };
    switch (node.kind) {
      case Node::Kind::Loop:
        return all(construct_of(node).initial);
      case Node::Kind::EndLoop:
        visit(construct_of(node).tests[0].right, true);
        [[fallthrough]];
      case Node::Kind::Else:
        return all(construct_of(node).yields[0]);
      case Node::Kind::EndIf:
        return all(construct_of(node).yields[1]);
      case Node::Kind::If:
        for (const Test& test : construct_of(node).tests) {
          visit(test.left, true);
          visit(test.right, true);
        }
        return;
      default:
        for (size_t k = 0; k < node.inputs.size(); ++k) {
          const bool folds = node.takes_any_place || (node.foldable >> k & 1) != 0;
          if (node.inputs[k] >= 0) visit(node.inputs[k], folds);
        }
        if (node.address.base >= 0) visit(node.address.base, false);
        if (node.address.index >= 0) visit(node.address.index, false);
    }
  }

  /// Calls `visit` with each value that node `id` defines.
  template <typename Visit>
  void for_each_definition(Id id, const Visit& visit) const {
    const Node& node = nodes[id];
    if (node.kind == Node::Kind::Loop) {
      for (const Id value : construct_of(node).carried) visit(value);
    } else if (node.kind == Node::Kind::EndLoop || node.kind == Node::Kind::EndIf) {
      for (const Id value : construct_of(node).results) visit(value);
    } else if (node.bank != Bank::None) {
      visit(id);
    }
  }
};

}  // namespace quorem::codegen::native
