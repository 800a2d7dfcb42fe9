#pragma once

#include <optional>
#include <span>

#include "codegen/emit/native/function.h"
#include "codegen/ir/kernel/kernel.h"

namespace quorem::codegen::native {

/// A virtual register, and the legal type of what it holds.
struct Operand {
  Id id = kNone;
  Type type;
};

/// A Location, with its indices computed.
struct Access {
  /// -1 for the function's own tables, which never change.
  int memory = -1;
  Address address;
  /// The first lane and the one after the last, as int64s.
  std::optional<std::array<Id, 2>> mask;
};

/// Instruction selection: adds one processor's instructions for those of a legal kernel.
class Selector {
 public:
  Selector() = default;
  Selector(const Selector&) = delete;
  Selector& operator=(const Selector&) = delete;
  virtual ~Selector() = default;

  /// A node with the bank and the width of the register that holds a `type`.
  virtual Node register_for(Type type) const = 0;
  virtual Id constant(const Literal& literal, int lanes) = 0;
  virtual Id apply(Opcode opcode, std::span<const Operand> operands, Type type) = 0;
  virtual Id shuffle(Operand first, Operand second, std::span<const int> lanes) = 0;
  /// `lane` is an int64.
  virtual Id extract(Operand vector, Id lane) = 0;
  virtual Id insert(Operand vector, int lane, Id scalar) = 0;
  virtual Id gather(Table table, Operand entry) = 0;
  virtual Id load(const Access& access, Type type) = 0;
  virtual void store(const Access& access, Operand value, bool streaming) = 0;
  virtual void prefetch(const Address& address) = 0;
  /// A test that holds if the scalar bool `condition` is true.
  virtual Test test(Id condition) = 0;
};

}  // namespace quorem::codegen::native
