#include "codegen/emit/common/legalize.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "codegen/emit/common/splitter.h"
#include "codegen/ir/kernel/prune.h"
#include "codegen/ir/tables.h"
#include "symbolic/process/interruption.h"

namespace quorem::codegen {
namespace {

using namespace instruction;  // NOLINT(google-build-using-namespace)
using Values = std::vector<Value>;

bool has_masked_access(const Target& target, Type piece) {
  return piece.lanes > 1 &&
         (target.instructions == InstructionSet::Avx512 ||
          (target.instructions == InstructionSet::Avx2 && itemsize(piece.dtype) >= 4));
}

/// The part of `location` that lies in the vector of `lanes` that starts `skipped` lanes on. A mask
/// that is constant is clamped to that vector, and dropped if it has every lane.
Location part_of(const Location& location, int64_t skipped, int lanes) {
  if (location.matrix) throw std::logic_error("a CPU has no cooperative matrices");
  Location part{location.memory, location.address + skipped};
  if (!location.mask) return part;
  const auto moved = [&](const Index& lane) {
    return lane.is_constant() ? std::clamp<int64_t>(lane.offset() - skipped, 0, lanes)
                              : lane - skipped;
  };
  const LaneRange mask{moved(location.mask->first), moved(location.mask->last)};
  if (mask.first != 0 || mask.last != lanes) part.mask = mask;
  return part;
}

bool is_fixed(const LaneRange& mask) { return mask.first.is_constant() && mask.last.is_constant(); }

Predicate has_all_lanes(const LaneRange& mask, int lanes) {
  return symbolic::less_equal(mask.first, 0) & symbolic::less_equal(lanes, mask.last);
}

Index each_lane(const LaneRange& mask, int lanes) {
  return Index::variable("lane", maximum(mask.first, 0), minimum(mask.last, lanes) - 1);
}

class Legalizer {
 public:
  explicit Legalizer(const Target& target) : out_(target) {}

  int value_count() const { return out_.value_count(); }

  Block rewrite(const Block& block) {
    Values arguments = define_all(block.arguments);
    Block legal = out_.nested([&] {
      out_.reserve(block.instructions.size());
      for (const Instruction& instruction : block.instructions) {
        process::check_interruption();
        std::visit([&](const auto& action) { rewrite(action, instruction); }, instruction.action);
      }
      return crossing(block.yields);
    });
    legal.arguments = std::move(arguments);
    return legal;
  }

 private:
  const Pieces& held(Value value) const { return pieces_[value.id]; }

  void define(Value value, Pieces pieces) {
    if (value.id >= std::ssize(pieces_)) pieces_.resize((size_t{2} * value.id) + 1);
    pieces_[value.id] = std::move(pieces);
  }

  /// Gives each value new pieces, and returns them all.
  Values define_all(const Values& values) {
    Values all;
    for (const Value value : values) {
      const Type piece = out_.piece_of(value.type);
      Pieces pieces(value.type.lanes / piece.lanes);
      for (Value& fresh : pieces) all.push_back(fresh = out_.fresh(piece));
      define(value, std::move(pieces));
    }
    return all;
  }

  /// The pieces of values that enter or leave a block, with each mask at its usual width.
  Values crossing(const Values& values) {
    Values all;
    for (const Value value : values) {
      const Pieces pieces = out_.convert(held(value), out_.piece_of(value.type).dtype);
      all.insert(all.end(), pieces.begin(), pieces.end());
    }
    return all;
  }

  /// An action whose values are all scalars.
  template <typename Scalar>
  void rewrite(const Scalar& action, const Instruction& instruction) {
    out_.append({action, crossing(instruction.operands), define_all(instruction.results)});
  }

  /// A task on the CPU has one invocation, so a barrier does nothing and a subgroup shuffle is a
  /// copy.
  void rewrite(const Barrier& /*barrier*/, const Instruction& /*instruction*/) {}
  void rewrite(const SubgroupShuffle& /*shuffle*/, const Instruction& instruction) {
    define(instruction.results[0], held(instruction.operands[0]));
  }

  void rewrite(const Constant& constant, const Instruction& instruction) {
    const Value result = instruction.results[0];
    define(result, out_.constant(constant.literal, result.type.lanes));
  }

  // In the rows of a pad this leaves the masked loads dead. They would be slow too, since the
  // processor takes an assist for each one whose page is not mapped.
  void rewrite(const Condition& condition, const Instruction& instruction) {
    const auto known =
        std::ranges::find(decided_, condition.predicate, &std::pair<Predicate, bool>::first);
    define(instruction.results[0], known == decided_.end()
                                       ? Pieces{out_.append(condition, {}, {})}
                                       : out_.constant({DType::Bool, known->second ? 1U : 0U}, 1));
  }

  void rewrite(const Apply& apply, const Instruction& instruction) {
    std::vector<Pieces> operands;
    operands.reserve(instruction.operands.size());
    for (const Value operand : instruction.operands) operands.push_back(held(operand));
    const Value result = instruction.results[0];
    define(result, out_.apply(apply.opcode, std::move(operands), result.type));
  }

  void rewrite(const Shuffle& shuffle, const Instruction& instruction) {
    const Values& operands = instruction.operands;
    define(instruction.results[0],
           out_.shuffle(held(operands[0]), held(operands[1]), shuffle.lanes));
  }

  void rewrite(const Extract& extract, const Instruction& instruction) {
    const Value result = instruction.results[0];
    define(result, {out_.extract(held(instruction.operands[0]), extract.lane, result.type)});
  }

  void rewrite(const Insert& insert, const Instruction& instruction) {
    const Values& operands = instruction.operands;
    define(instruction.results[0],
           out_.insert(held(operands[0]), insert.lane, held(operands[1])[0]));
  }

  void rewrite(const Gather& gather, const Instruction& instruction) {
    Pieces words = held(instruction.operands[0]);
    for (Value& piece : words) {
      const std::optional<Literal> known = out_.literal(piece);
      piece = known ? out_.constant({DType::UInt32, words_of(gather.table)[known->bits]},
                                    piece.type.lanes)[0]
                    : out_.append(gather, {piece}, piece.type);
    }
    define(instruction.results[0], std::move(words));
  }

  void rewrite(const Loop& loop, const Instruction& instruction) {
    Values initial = crossing(instruction.operands);
    out_.append({Loop{loop.variable, rewrite(loop.body)}, std::move(initial),
                 define_all(instruction.results)});
  }

  void rewrite(const Branch& branch, const Instruction& instruction) {
    decided_.emplace_back(branch.predicate, true);
    Block taken = rewrite(branch.taken);
    decided_.pop_back();
    if (instruction.operands.empty()) decided_.emplace_back(branch.predicate, false);
    Block otherwise = rewrite(branch.otherwise);
    if (instruction.operands.empty()) decided_.pop_back();
    out_.append({Branch{branch.predicate, std::move(taken), std::move(otherwise)},
                 crossing(instruction.operands), define_all(instruction.results)});
  }

  Value zeros(Type piece) { return out_.append(Constant{{piece.dtype, 0}}, {}, piece); }

  Value load_piece(const Location& location, Type piece) {
    if (!location.mask || has_masked_access(out_.target(), piece)) {
      return out_.append(Load{location}, {}, piece);
    }
    const LaneRange& mask = *location.mask;
    const auto element = [&](const Index& lane) {
      return load_piece({location.memory, location.address + lane}, {piece.dtype});
    };
    if (is_fixed(mask)) {
      Values lanes(piece.lanes, zeros({piece.dtype}));
      for (int64_t k = mask.first.offset(); k < mask.last.offset(); ++k) lanes[k] = element(k);
      return piece.lanes == 1 ? lanes[0] : out_.append(Apply{Opcode::Build}, lanes, piece);
    }
    const auto whole = [&] {
      return Values{load_piece({location.memory, location.address}, piece)};
    };
    const auto by_lanes = [&] {
      if (piece.lanes == 1) return Values{zeros(piece)};
      const Index lane = each_lane(mask, piece.lanes);
      const Value so_far = out_.fresh(piece);
      Block body =
          out_.nested([&] { return Values{out_.insert({so_far}, lane, element(lane))[0]}; });
      body.arguments = {so_far};
      return Values{out_.append(Loop{lane, std::move(body)}, {zeros(piece)}, piece)};
    };
    return out_.append(
        Branch{has_all_lanes(mask, piece.lanes), out_.nested(whole), out_.nested(by_lanes)}, {},
        piece);
  }

  void rewrite(const Load& load, const Instruction& instruction) {
    const Type type = instruction.results[0].type;
    const bool is_bool = type.dtype == DType::Bool;
    const Type piece = out_.piece_of({is_bool ? DType::UInt8 : type.dtype, type.lanes});
    Pieces loaded;
    for (int lane = 0; lane < type.lanes; lane += piece.lanes) {
      loaded.push_back(load_piece(part_of(load.location, lane, piece.lanes), piece));
    }
    if (is_bool) {
      // Any byte but zero is true. Widening first lets the comparison feed a select directly.
      if (type.lanes > 1) loaded = out_.convert(loaded, out_.piece_of(type).dtype);
      loaded = out_.is_nonzero(loaded);
    }
    define(instruction.results[0], std::move(loaded));
  }

  /// The lanes of a constant mask, as a few plain stores.
  void store_in_parts(const Location& location, Value piece) {
    const int64_t last = location.mask->last.offset();
    for (int64_t lane = location.mask->first.offset(); lane < last;) {
      std::vector<int> lanes(std::bit_floor(static_cast<uint64_t>(last - lane)));
      std::iota(lanes.begin(), lanes.end(), static_cast<int>(lane));
      const Value part = lanes.size() == 1 ? out_.extract({piece}, lane, {piece.type.dtype})
                                           : out_.shuffle({piece}, {piece}, lanes)[0];
      store_piece({location.memory, location.address + lane}, part, false);
      lane += std::ssize(lanes);
    }
  }

  void store_piece(const Location& location, Value piece, bool streaming) {
    if (!location.mask) return out_.append({Store{location, streaming}, {piece}, {}});
    const LaneRange& mask = *location.mask;
    // AVX2's masked store takes AMD's processors ten times as long as a plain store.
    const bool is_quick = out_.target().instructions == InstructionSet::Avx512;
    if (has_masked_access(out_.target(), piece.type) && (is_quick || !is_fixed(mask))) {
      return out_.append({Store{location}, {piece}, {}});
    }
    if (is_fixed(mask)) return store_in_parts(location, piece);
    const auto whole = [&] {
      store_piece({location.memory, location.address}, piece, false);
      return Values();
    };
    const auto by_lanes = [&] {
      if (piece.type.lanes == 1) return Values();
      const Index lane = each_lane(mask, piece.type.lanes);
      const auto body = [&] {
        store_piece({location.memory, location.address + lane},
                    out_.extract({piece}, lane, {piece.type.dtype}), false);
        return Values();
      };
      out_.append({Loop{lane, out_.nested(body)}, {}, {}});
      return Values();
    };
    const Predicate is_whole = has_all_lanes(mask, piece.type.lanes);
    out_.append({Branch{is_whole, out_.nested(whole), out_.nested(by_lanes)}, {}, {}});
  }

  void rewrite(const Store& store, const Instruction& instruction) {
    const Type type = instruction.operands[0].type;
    Pieces stored = held(instruction.operands[0]);
    if (type.dtype == DType::Bool && type.lanes > 1) {
      const Pieces ones = out_.constant({DType::UInt8, 1}, type.lanes);
      stored = out_.apply(Opcode::And, {out_.convert(stored, DType::UInt8), ones},
                          {DType::UInt8, type.lanes});
    }
    int64_t lane = 0;
    for (const Value piece : stored) {
      store_piece(part_of(store.location, lane, piece.type.lanes), piece, store.streaming);
      lane += piece.type.lanes;
    }
  }

  Splitter out_;
  /// The predicates of the enclosing branches, and whether each holds.
  std::vector<std::pair<Predicate, bool>> decided_;
  /// Indexed by the id of the value before legalisation.
  std::vector<Pieces> pieces_;
};

}  // namespace

Kernel legalize(const Kernel& kernel, const Target& target) {
  Kernel legal = kernel;
  Legalizer legalizer(target);
  Block body = legalizer.rewrite(*kernel.body);
  prune(body, legal.memories, legalizer.value_count());
  legal.body = std::make_shared<const Block>(std::move(body));
  return legal;
}

}  // namespace quorem::codegen
