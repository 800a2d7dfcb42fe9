#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "codegen/ir/kernel/kernel.h"

namespace quorem::codegen {

/// One value of a kernel, as legal values of one type, from its lowest lanes to its highest.
using Pieces = absl::InlinedVector<Value, 4>;

/// Writes the legal form of pure instructions. A `type` is always that of the whole result, before
/// legalisation.
class Splitter {
 public:
  explicit Splitter(const Target& target) : target_(target) {}

  const Target& target() const { return target_; }

  /// The type of each piece. A mask may have another width, except where it crosses a block's edge.
  Type piece_of(Type type) const;
  Value fresh(Type type) {
    literals_.emplace_back();
    return {value_count() - 1, type};
  }
  int value_count() const { return static_cast<int>(literals_.size()); }
  /// What `piece` holds in every lane, if it is a constant.
  const std::optional<Literal>& literal(Value piece) const { return literals_[piece.id]; }
  void reserve(size_t instructions) { block_->instructions.reserve(instructions); }
  void append(Instruction instruction) { block_->instructions.push_back(std::move(instruction)); }
  /// An instruction with one result. Constants are folded, so that a divisor or a shift's count
  /// that is computed from them is known to instruction selection.
  Value append(instruction::Action action, std::vector<Value> operands, Type type);

  /// The block of all that `write` appends. It returns the block's yields.
  template <typename Write>
  Block nested(const Write& write) {
    Block block;
    Block* outer = std::exchange(block_, &block);
    block.yields = write();
    block_ = outer;
    return block;
  }

  /// One piece with `value` in every lane.
  Value integer(Type piece, int64_t value);
  Pieces constant(const Literal& literal, int lanes);
  Pieces apply(Opcode opcode, std::vector<Pieces> operands, Type type);
  /// Converts each lane, which for a mask changes only its width.
  Pieces convert(const Pieces& value, DType dtype);
  Pieces shuffle(const Pieces& first, const Pieces& second, std::span<const int> lanes);
  Value extract(const Pieces& vector, const Index& lane, Type type);
  Pieces insert(const Pieces& vector, const Index& lane, Value scalar);
  /// Whether each lane is not zero.
  Pieces is_nonzero(const Pieces& value);

 private:
  std::optional<Value> folded(Opcode opcode, std::span<const Value> operands, Type type);
  Pieces map(Opcode opcode, Type piece, std::span<const Pieces> operands);
  /// One register of lanes, numbered through all the pieces of `source`.
  Value gather(const Pieces& source, std::span<const int> lanes);
  Pieces regroup(const Pieces& value, int piece_lanes);
  /// A scalar as it lies in a lane of `dtype`: a bool becomes 0 or -1.
  Value as_lane(Value scalar, DType dtype);
  Pieces select(std::vector<Pieces> operands);
  Pieces build(std::span<const Pieces> scalars, Type type);

  const Target& target_;
  Block* block_ = nullptr;
  /// Indexed by id.
  std::vector<std::optional<Literal>> literals_;
};

}  // namespace quorem::codegen
