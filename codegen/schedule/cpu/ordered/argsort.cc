#include <limits>

#include "codegen/ir/stage/analysis.h"
#include "codegen/math/number.h"
#include "codegen/passes/loops.h"
#include "codegen/schedule/common/transfer.h"
#include "codegen/schedule/cpu/ordered/ordered.h"

namespace quorem::codegen {
namespace {

/// Up to this length, comparing all pairs in vectors costs less than a radix sort's counters do.
constexpr int64_t kLongestCountedLine = 96;
/// From this length a radix sort takes 11-bit digits: fewer passes are worth more counters.
constexpr int64_t kShortestWideDigitLine = int64_t{1} << 14;
/// Roughly the instructions that sorting takes for each element.
constexpr double kWorkOfElement = 50;

/// Writes the stable sort of one line.
class LineSorter {
 public:
  LineSorter(const EmitContext& line, const Definition& definition)
      : line_(line),
        definition_(definition),
        workspace_(line.workspace()),
        builder_(line.builder()),
        key_(definition.value->operands[0]),
        length_(extent(line_of(definition))),
        longest_(largest(length_)),
        word_(itemsize(key_->dtype) == 8 || longest_ > std::numeric_limits<uint32_t>::max()
                  ? DType::UInt64
                  : DType::UInt32) {}

  void run() { longest_ <= kLongestCountedLine ? count_ranks() : sort_by_digits(); }

 private:
  Number number(const Index& index) const { return {builder_, builder_.index(index, word_)}; }
  Number load(int memory, const Index& address, int lanes = 1) const {
    return {builder_, builder_.load({memory, address}, lanes)};
  }
  void store(int memory, const Index& address, Number value) const {
    builder_.store({memory, address}, value.value());
  }
  int scratch(int64_t count) const { return workspace_.memory(workspace_.scratch(word_, count)); }

  Number key_at(const Index& position) const {
    EmitContext element = line_.inner({.loop = line_of(definition_), .base = position});
    return Number(builder_, element.value(key_, 0)).convert(word_);
  }

  void store_result(const Index& rank, Number position) const {
    EmitContext element = line_.inner({.loop = line_of(definition_), .base = rank});
    element.remember(definition_.value, 0, position.convert(DType::Int64).value());
    codegen::store(element, definition_);
  }

  void repeat(const Index& count, const std::function<void(const Index&)>& body) const {
    const Index step = workspace_.pool().loop("j", count);
    workspace_.loop(step, [&] { body(step); });
  }

  /// A rank sort: a key's rank is the number of keys that go before it, counted in SIMD.
  void count_ranks() const {
    const int lanes = workspace_.target().vector_bytes / itemsize(word_);
    const int keys = scratch(round_up(longest_, lanes));
    const int ranks = scratch(round_up(longest_, lanes));
    Values offsets;
    for (int lane = 0; lane < lanes; ++lane) offsets.push_back(number(lane).value());
    const Number lane(builder_, builder_.apply(Opcode::Build, offsets));

    repeat(length_, [&](const Index& position) { store(keys, position, key_at(position)); });
    repeat(ceil_divide(length_, lanes), [&](const Index& vector) {
      const Number own = load(keys, vector * lanes, lanes);
      const Number positions = number(vector * lanes) + lane;
      const Index other = workspace_.pool().loop("j", length_);
      const auto count = [&](const Values& rank) {
        const Number key = load(keys, other);
        const Number precedes = (key < own) | ((key == own) & (number(other) < positions));
        return Values{(own.with(rank[0]) + select(precedes, number(1), 0)).value()};
      };
      const Value none = number(0).broadcast(lanes).value();
      builder_.store({ranks, vector * lanes}, builder_.loop(other, {none}, count)[0]);
    });
    repeat(length_, [&](const Index& position) {
      const Index rank = bind_below(workspace_, length_, load(ranks, position).value());
      store_result(rank, number(position));
    });
  }

  /// Room for two copies of a line's records, each a key and then its position.
  Location make_room() const {
    if (longest_ <= workspace_.target().scratch_bytes / 4 / itemsize(word_)) {
      return {scratch(4 * longest_), 0};
    }
    std::vector<Index> element = loops_across(definition_);
    Shape shape = extents_of(element);
    shape.push_back(length_ * 4);
    element.emplace_back(0);
    return {workspace_.memory(workspace_.pipeline().add_array(word_, shape)),
            line_.at(symbolic::flatten(element, shape), 0)};
  }

  /// An LSD radix sort. It skips the pass of a digit that all keys share.
  void sort_by_digits() const {
    const int key_bits = 8 * itemsize(key_->dtype);
    const int bits = longest_ >= kShortestWideDigitLine && key_bits >= 32 ? 11 : 8;
    const int64_t digits = divide_up(key_bits, bits);
    const int64_t radix = int64_t{1} << bits;
    const int counters = scratch(digits * radix);
    const Location room = make_room();
    const int records = room.memory;

    // Increments the counter of the key's digit, and returns its old value.
    const auto count_up = [&](Number key, const Index& digit) {
      const Number value = (key >> number(digit * bits)) & static_cast<uint64_t>(radix - 1);
      const Index counter = digit * radix + bind_below(workspace_, radix, value.value());
      const Number old = load(counters, counter);
      store(counters, counter, old + 1);
      return old;
    };
    const int lanes = workspace_.target().vector_bytes / itemsize(word_);
    repeat(digits * radix / lanes, [&](const Index& vector) {
      store(counters, vector * lanes, number(0).broadcast(lanes));
    });
    repeat(length_, [&](const Index& position) {
      const Number key = key_at(position);
      store(records, room.address + position * 2, key);
      store(records, room.address + position * 2 + 1, number(position));
      for (int64_t digit = 0; digit < digits; ++digit) count_up(key, digit);
    });

    // The loop carries where the current copy of the records starts: at 0, or at the length.
    const Index digit = workspace_.pool().loop("j", digits);
    const auto pass = [&](const Values& start) {
      const auto move_records = [&] {
        const Index from = bind_below(workspace_, length_ + 1, start[0]);
        repeat(length_, [&](const Index& place) {
          const Index source = room.address + (from + place) * 2;
          const Number key = load(records, source);
          const Number position = load(records, source + 1);
          const Index rank = bind_below(workspace_, length_, count_up(key, digit).value());
          store(records, room.address + (length_ - from + rank) * 2, key);
          store(records, room.address + (length_ - from + rank) * 2 + 1, position);
        });
        return Values{builder_.index(length_ - from)};
      };
      const Number most = counts_to_starts(counters, digit * radix, radix);
      return builder_.branch((most != number(length_)).value(), move_records,
                             [&] { return start; });
    };
    const Value start = builder_.loop(digit, {builder_.index(0)}, pass)[0];
    const Index sorted = bind_below(workspace_, length_ + 1, start);
    repeat(length_, [&](const Index& rank) {
      store_result(rank, load(records, room.address + (sorted + rank) * 2 + 1));
    });
  }

  /// Replaces the counters by their exclusive prefix sum, and returns the largest count.
  Number counts_to_starts(int counters, const Index& first, int64_t count) const {
    const Index step = workspace_.pool().loop("j", count);
    const Number zero = number(0);
    const auto body = [&](const Values& carried) {
      const Number own = load(counters, first + step);
      store(counters, first + step, own.with(carried[0]));
      return Values{(own + own.with(carried[0])).value(),
                    greater(own, own.with(carried[1])).value()};
    };
    return zero.with(builder_.loop(step, {zero.value(), zero.value()}, body)[1]);
  }

  const EmitContext& line_;
  const Definition& definition_;
  Workspace& workspace_;
  Builder& builder_;
  Expression key_;
  Index length_;
  int64_t longest_;
  /// The dtype of keys, positions and counts.
  DType word_;
};

}  // namespace

void write_argsort(Workspace& workspace, const Definition& definition) {
  const std::vector<Index> loops = loops_across(definition);
  Blocking blocking;
  for (const Index& loop : loops) blocking.loops.push_back({loop});
  const double line_work = iterations({&line_of(definition), 1}) * kWorkOfElement;
  const IterationDomain domain = workspace.distribute(
      grow(unit_tiles(loops), {}, static_cast<double>(workspace.target().task_work) / line_work));
  EmitContext root(workspace, domain, blocking);
  partition_loops(root, blocking.loops,
                  [&](EmitContext& line) { LineSorter(line, definition).run(); });
}

}  // namespace quorem::codegen
