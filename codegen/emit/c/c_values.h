#pragma once

#include <span>
#include <string>
#include <vector>

#include "codegen/emit/c/c_writer.h"

namespace quorem::codegen {

/// A value of a legal kernel as C holds it. A scalar bool is 0 or 1.
struct Named {
  Type type;
  /// A variable, or the text of a scalar constant.
  std::string name;
};

/// Writes the pure instructions. Each method returns the name of its result, whose type is `type`.
class ValueWriter {
 public:
  explicit ValueWriter(Writer& writer) : writer_(writer), prelude_(writer.prelude()) {}

  std::string constant(const Literal& literal, int lanes);
  std::string apply(Opcode opcode, std::span<const Named> operands, Type type);
  /// `to_total` says that the addend is an accumulator of a GEMM's register tile.
  std::string multiply_add(std::span<const Named> operands, bool to_total = false);
  std::string shuffle(const Named& first, const Named& second, const std::vector<int>& lanes);
  /// The first `lanes` lanes, repeated if it has fewer.
  std::string resize(const Named& value, int lanes);

 private:
  /// In `pattern`, `$0` to `$2` are the operands.
  std::string let(Type type, const std::string& pattern, std::span<const Named> operands);
  /// Calls a helper that needs `least_lanes` or more. `name` gives it for the widened type.
  template <typename Name>
  std::string call(DType result, int least_lanes, const Name& name,
                   std::span<const Named> operands);
  std::string broadcast(const std::string& scalar, Type type);
  std::string bitcast(const Named& value, Type type);
  std::string convert(const Named& value, Type type);
  std::string compare(Opcode opcode, std::span<const Named> operands);
  std::string select(std::span<const Named> operands);
  std::string extremum(Opcode opcode, std::span<const Named> operands);
  std::string square_root(const Named& value);

  Writer& writer_;
  Prelude& prelude_;
};

}  // namespace quorem::codegen
