#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/target.h"

namespace quorem::codegen {

using Values = std::vector<Value>;

/// Builds a kernel's SSA from top to bottom, with value numbering: a pure instruction that is
/// already in scope is reused. Loads never are.
class Builder {
 public:
  explicit Builder(const Target& target);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  const Target& target() const;

  /// Adds a memory to the kernel, and returns the number by which a Location names it.
  int declare(const Memory& memory);
  Memory memory(int number) const;

  Value constant(const Literal& literal, int lanes = 1);
  /// What `value` holds in every lane, if it is a constant.
  std::optional<Literal> literal(Value value) const;
  Value parameter(DType dtype, int slot);
  Value index(const Index& index, DType dtype = DType::Int64);
  Value condition(const Predicate& predicate);

  /// Takes any opcode whose operands determine its result's type: all but Convert, Bitcast and
  /// Broadcast. Scalar operands beside vectors are broadcast, except for the condition of a Select.
  Value apply(Opcode opcode, Values operands);
  Value convert(Value value, DType dtype);
  Value bitcast(Value value, DType dtype);
  /// Returns `value` itself if it has that many lanes already.
  Value broadcast(Value value, int lanes);
  /// The result has as many lanes as `lanes` has entries; one entry gives a scalar.
  Value shuffle(Value first, Value second, std::vector<int> lanes);
  Value extract(Value vector, const Index& lane);
  Value insert(Value vector, const Index& lane, Value scalar);
  /// The word of `table` that each lane of the uint32 `entry` numbers, modulo the table's size.
  Value gather(Table table, Value entry);

  Value load(const Location& location, int lanes = 1);
  void store(const Location& location, Value value);
  /// A store that bypasses the caches if it is unmasked and turns out to be aligned to the vector.
  void stream(const Location& location, Value value);
  void store_atomically(Opcode opcode, const Location& location, Value value);
  void prefetch(const Location& location);
  void bind(const Index& variable, Value value);
  void barrier();
  Value exchange(Value scalar, int distance);
  /// Cooperative matrices: one from a location that has a MatrixLayout, and a float32 sum of zeros.
  Value load_matrix(const Location& location, MatrixUse use);
  Value zero_matrix();

  Values loop(const Index& variable, Values initial, const std::function<Values(Values)>& body);

  /// A predicate that is plainly true or false emits the one side, with no branch.
  Values branch(const Predicate& predicate, const std::function<Values()>& taken,
                const std::function<Values()>& otherwise);
  Values branch(Value condition, const std::function<Values()>& taken,
                const std::function<Values()>& otherwise);

  /// Removes dead code and unused memories, and validates the kernel.
  Kernel finish(std::string name, std::vector<Index> sizes, const Index& task,
                const Index& invocation = 0);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace quorem::codegen
