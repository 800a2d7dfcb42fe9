#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "codegen/emit/native/function_builder.h"
#include "codegen/emit/native/selector.h"

namespace quorem::codegen::native {

/// Lowers index expressions to int64 arithmetic. A sum is added up from its outermost terms
/// inwards, so that each partial sum leaves the loops that it can.
class Indices {
 public:
  Indices(FunctionBuilder& builder, Selector& selector) : builder_(builder), selector_(selector) {}

  /// What is defined between the two is forgotten at the second.
  size_t open_scope() const { return defined_.size(); }
  void close_scope(size_t scope);

  void bind(const Index& variable, Id value);
  /// Gives `variable` the values from `first` on, in the loop that was just opened. If that is
  /// innermost, each multiple of it gets an induction variable of its own (strength reduction).
  void open_counter(const Index& variable, Id first, bool is_innermost);
  /// Appends the next value of each induction variable. Returns the test for another iteration.
  Test close_counter(Id end, std::vector<Id>& yields);

  Id value(const Index& index);
  /// Of `base[index]`, which starts `offset` bytes after `base`.
  Address address(Id base, int64_t offset, const Index& index, int element_bytes);
  /// Holds if `index >= 0`.
  Test is_nonnegative(const Index& index);

 private:
  /// An induction variable, whose value is `base + step * variable`.
  struct Induction {
    Id value = kNone;
    int64_t step = 1;
    Id base = kNone;
  };
  struct Counter {
    Index variable;
    Id first = kNone;
    std::vector<Induction> inductions;
    bool is_innermost = false;
  };
  /// `value * factor`
  struct Multiple {
    Id value = kNone;
    int64_t factor = 1;
  };

  Id binary(Opcode opcode, Id left, Id right, DType dtype = DType::Int64);
  Id times(Id value, int64_t factor);
  Id induction_variable(int64_t step, Id base = kNone);
  /// `base + index * factor` as an induction variable, if it can be one and the loop has room.
  Id moving_pointer(Id base, const Index& index, int64_t factor);
  Id atom(const Index& atom);
  Id quotient(const Index& numerator, const Index& divisor);
  /// The terms of `index * factor`, the outermost first.
  std::vector<Multiple> terms(const Index& index, int64_t factor,
                              const symbolic::Term* omitted = nullptr);
  Id add(Id sum, const Multiple& term);

  FunctionBuilder& builder_;
  Selector& selector_;
  std::unordered_map<Index, Id> atoms_;
  std::vector<Index> defined_;
  std::vector<Counter> counters_;
};

}  // namespace quorem::codegen::native
