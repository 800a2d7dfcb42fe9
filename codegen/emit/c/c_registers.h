#pragma once

#include <string>
#include <vector>

#include "codegen/emit/c/c_writer.h"

namespace quorem::codegen {

/// A value of the IR as C holds it: in pieces no wider than a register, since GCC keeps wider
/// vectors in memory and compares them lane by lane.
///
/// A scalar bool is 0 or 1. A vector of bools is a mask: signed integers, each 0 or -1, as wide as
/// whatever was compared to make them.
struct Registers {
  Type piece;
  /// Names, or constants for a scalar.
  std::vector<std::string> pieces;

  int lanes() const { return piece.lanes * static_cast<int>(pieces.size()); }
};

/// Writes the pure instructions, split into SIMD registers (type legalisation). `type` is always
/// the IR's type of the result.
class RegisterWriter {
 public:
  explicit RegisterWriter(Writer& writer) : writer_(writer), prelude_(writer.prelude()) {}

  /// How a value is held unless it is a mask made by a comparison. The pieces have no names yet.
  Registers layout(Type type) const;

  Registers constant(const Literal& literal, int lanes);
  Registers apply(Opcode opcode, std::vector<Registers> operands, DType source, Type type);
  /// `to_total` says that the addend is an accumulator of a GEMM's register tile.
  Registers multiply_add(const std::vector<Registers>& operands, bool to_total = false);
  Registers shuffle(const Registers& first, const Registers& second, const std::vector<int>& lanes);
  Registers extract(const Registers& vector, const Index& lane, Type type);
  Registers insert(const Registers& vector, const Index& lane, const std::string& scalar,
                   Type type);

  /// Converts each lane as C does, which for masks changes only their width.
  Registers convert(const Registers& value, DType dtype);
  /// A piece's first `lanes` lanes, repeated if it has fewer.
  std::string resize(const std::string& name, Type piece, int lanes);
  /// One new variable for each piece. In `pattern`, `$0` to `$2` are the operands' pieces.
  Registers map(Type piece, const std::string& pattern, const std::vector<Registers>& operands);

 private:
  /// As `map`, for a helper that needs `least_lanes` or more. `name` gives it for the widened type.
  template <typename Name>
  Registers call(DType result, int least_lanes, const Name& name, std::vector<Registers> operands);
  /// Lanes of `source`, in pieces of `piece_lanes`.
  Registers gather(const Registers& source, const std::vector<int>& lanes, int piece_lanes);
  std::string gather_piece(const Registers& source, const std::vector<int>& lanes);
  Registers regroup(const Registers& value, int piece_lanes);
  Registers build(const std::vector<Registers>& scalars, Type type);
  Registers broadcast(const std::string& scalar, Type type);
  Registers bitcast(const Registers& value, Type type);
  Registers convert_float16(const Registers& value, DType dtype);
  Registers compare(const std::string& symbol, const std::vector<Registers>& operands);
  Registers select(std::vector<Registers> operands);
  Registers extremum(Opcode opcode, const std::vector<Registers>& operands);
  Registers square_root(const Registers& value);
  Registers any(const Registers& mask);
  /// Declares a union of the pieces and an array `lanes`, and returns its name.
  std::string spill(const Registers& vector);

  Writer& writer_;
  Prelude& prelude_;
};

}  // namespace quorem::codegen
