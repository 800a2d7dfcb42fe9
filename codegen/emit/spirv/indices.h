#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "codegen/emit/spirv/module.h"
#include "codegen/ir/kernel/kernel.h"

namespace quorem::codegen::spirv {

/// Lowers index expressions to SPIR-V, and computes each once in a scope.
///
/// Sums and products wrap, so they are right in any type that holds the result. Only the operands
/// of a quotient, a minimum, a maximum or a comparison need a type that holds them too.
class IndexWriter {
 public:
  explicit IndexWriter(Module& module) : module_(module) {}

  /// `dtype` is Int32 or Int64, here and below.
  void define(const Index& variable, Id value, DType dtype);
  Id value(const Index& index, DType dtype);
  Id truth(const Predicate& predicate);
  /// What is computed or defined in `body` is forgotten after it.
  Ids scoped(const std::function<Ids()>& body);

 private:
  struct Known {
    Id narrow = 0;
    Id wide = 0;
  };

  Id find(const Index& index, DType dtype) const;
  Id sum(const Index& index, DType dtype);
  Id atom(const Index& atom, DType dtype);
  Id quotient(const Index& numerator, const Index& divisor, DType dtype);

  Module& module_;
  std::vector<std::unordered_map<Index, Known>> scopes_{1};
};

}  // namespace quorem::codegen::spirv
