#include "codegen/schedule/cpu/ordered/merge_sort.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/common/lines.h"
#include "codegen/schedule/cpu/ordered/sorting_network.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {
namespace {

/// Enough independent work to hide the network's latency, and two units still fit the registers.
constexpr int kUnitVectors = 4;

int bits_of(int64_t value) { return std::bit_width(static_cast<uint64_t>(value)); }

/// Division by a power of two.
Number shifted_down(Number value, int64_t divisor) { return value >> (bits_of(divisor) - 1); }

}  // namespace

MergeSorter::MergeSorter(Workspace& workspace, const Location& room, Index half)
    : workspace_(workspace),
      builder_(workspace.builder()),
      room_(room),
      half_(std::move(half)),
      dtype_(builder_.memory(room.memory).dtype),
      lanes_(workspace.target().vector_bytes / itemsize(dtype_)),
      unit_(int64_t{kUnitVectors} * lanes_),
      block_(block(workspace.target(), dtype_)) {}

int64_t MergeSorter::block(const Target& target, DType dtype) {
  const int64_t lanes = target.vector_bytes / itemsize(dtype);
  return lanes * std::max<int64_t>(lanes, int64_t{2} * kUnitVectors);
}

Number MergeSorter::number(const Index& index) const { return {builder_, builder_.index(index)}; }

Index MergeSorter::address(Number position, int64_t count) const {
  return room_.address + bind_below(workspace_, half_ * 2 - count + 1, position.value());
}

Number MergeSorter::head(Number position) const {
  return position.with(builder_.load({room_.memory, address(position, 1)}));
}

Values MergeSorter::load(Number position, int vectors) const {
  const Index first = address(position, int64_t{vectors} * lanes_);
  Values loaded;
  for (int64_t k = 0; k < vectors; ++k) {
    loaded.push_back(builder_.load({room_.memory, first + k * lanes_}, lanes_));
  }
  return loaded;
}

void MergeSorter::store(Number position, std::span<const Value> vectors) const {
  const Index first = address(position, std::ssize(vectors) * lanes_);
  for (int64_t k = 0; k < std::ssize(vectors); ++k) {
    builder_.store({room_.memory, first + k * lanes_}, vectors[k]);
  }
}

Values MergeSorter::repeat(Number count, const Index& most, Values carried,
                           const std::function<Values(Number, Values)>& body) const {
  const Index step = workspace_.pool().loop("j", bind_below(workspace_, most + 1, count.value()));
  return builder_.loop(step, std::move(carried),
                       [&](Values values) { return body(number(step), std::move(values)); });
}

Number MergeSorter::passes(const Index& count) const {
  const int most = bits_of(largest(count) / block_ - 1);
  Number passes = number(count.is_constant() ? most : 0);
  if (count.is_constant()) return passes;
  const Index pass = workspace_.pool().loop("j", most);
  return passes.with(builder_.loop(pass, {passes.value()}, [&](const Values& so_far) {
    const Number is_needed = (number(block_) << number(pass)) < number(count);
    return Values{select(is_needed, number(pass + 1), passes.with(so_far[0])).value()};
  })[0]);
}

Number MergeSorter::half_after(Number passes) const {
  return (passes & uint64_t{1}) * number(half_);
}

Values MergeSorter::merge_units(const Runs& runs, Values held, Number target, Number count) const {
  held.insert(held.end(), {runs.first.value(), runs.second.value()});
  held = repeat(count, floor_divide(half_, unit_), held, [&](Number step, Values carried) {
    const Number first = step.with(carried[kUnitVectors]);
    const Number second = step.with(carried[kUnitVectors + 1]);
    carried.resize(kUnitVectors);
    // A spent first run ends where the second starts, so its head can still be read.
    const Number precedes = head(first) <= head(lesser(second, runs.second_end - 1));
    const Number takes_first = (first < runs.first_end) & ((second >= runs.second_end) | precedes);
    const Values merged =
        merge_vectors(builder_, carried, load(select(takes_first, first, second), kUnitVectors));
    store(target + step * number(unit_), std::span(merged).first(kUnitVectors));
    Values next(merged.begin() + kUnitVectors, merged.end());
    next.push_back(select(takes_first, first + number(unit_), first).value());
    next.push_back(select(takes_first, second, second + number(unit_)).value());
    return next;
  });
  held.resize(kUnitVectors);
  return held;
}

void MergeSorter::merge_pairs(Number pass, const Index& begin, Number first, Number end,
                              Number pairs) const {
  const Number run = number(block_) << pass;
  const Number source = half_after(pass) + number(begin);
  const Number target = half_after(pass + 1) + number(begin);
  const Number unit = number(unit_);
  repeat(pairs, floor_divide(half_, block_), {}, [&](Number pair, const Values&) {
    const Number start = first + pair * (run + run);
    const Number middle = source + lesser(start + run, end);
    const Number stop = lesser(start + run + run, end);
    const Values last = merge_units({source + start + unit, middle, middle, source + stop},
                                    load(source + start, kUnitVectors), target + start,
                                    shifted_down(stop - start, unit_) - 1);
    store(target + stop - unit, last);
    return Values();
  });
}

// The order is depth first, so that short runs are merged in the nearest cache that holds them:
// after each tile comes every merge that ends with it.
void MergeSorter::sort(const Index& begin, const Index& count) const {
  const auto cached =
      static_cast<uint64_t>(workspace_.target().level1_bytes / 4 / itemsize(dtype_));
  const int64_t tile = std::max(static_cast<int64_t>(std::bit_floor(cached)), block_);
  const Number all_passes = passes(count);
  const Index tiles = workspace_.pool().loop("t", simplify(ceil_divide(count, tile)));
  workspace_.loop(tiles, [&] {
    const Index start = simplify(tiles * tile);
    const Index stop = simplify(minimum(start + tile, count));
    const Index blocks = workspace_.pool().loop("j", simplify(floor_divide(stop - start, block_)));
    workspace_.loop(blocks, [&] {
      const Number position = number(begin + start) + number(blocks * block_);
      store(position, sort_vectors(builder_, load(position, static_cast<int>(block_ / lanes_))));
    });
    repeat(all_passes, bits_of(largest(count)), {}, [&](Number pass, const Values&) {
      const Number shift = pass + bits_of(block_);
      const Number first = number(start) >> shift << shift;
      const Number end = number(stop);
      const Number is_due = ((end >> shift << shift) == end) | (end == number(count));
      merge_pairs(pass, begin, first, end, select(is_due, ((end - first - 1) >> shift) + 1, 0));
      return Values();
    });
  });
}

// The merge path algorithm, on the heads of the units: a binary search finds how many units of each
// run a whole merge would have read by here. The greatest keys among those are in the last two.
void MergeSorter::merge_part(Number passes, const Index& begin, const Index& run,
                             const Index& skipped, const Index& count) const {
  const Number unit = number(unit_);
  const Number units = shifted_down(number(run), unit_);
  const Number steps = shifted_down(number(skipped), unit_);
  // The first unit of the first run is read before any step.
  const Number firsts = half_after(passes) + number(begin) + unit;
  const Number seconds = firsts - unit + number(run);
  const Index halving = workspace_.pool().loop("j", bits_of(largest(run) / unit_));
  const Values range = {greater(steps - units, 0).value(), lesser(steps, units - 1).value()};
  const Number taken = unit.with(builder_.loop(halving, range, [&](const Values& ends) {
    const Number low = unit.with(ends[0]);
    const Number high = unit.with(ends[1]);
    const Number middle = (low + high) >> 1;
    const Number is_taken = (low < high) & (head(firsts + middle * unit) <=
                                            head(seconds + (steps - middle - 1) * unit));
    return Values{select(is_taken, middle + 1, low).value(),
                  select(is_taken, high, middle).value()};
  })[0]);
  const Runs runs{firsts + taken * unit, seconds, seconds + (steps - taken) * unit,
                  seconds + number(run)};
  Values other = load(runs.second - unit, kUnitVectors);
  const Value lowest = builder_.constant(identity(Operation::Maximum, dtype_), lanes_);
  for (Value& vector : other) {
    vector = builder_.apply(Opcode::Select, {(steps == taken).value(), lowest, vector});
  }
  const Values merged = merge_vectors(builder_, load(runs.first - unit, kUnitVectors), other);

  const Number is_last = number(skipped + count) == number(run * 2);
  const Number target = half_after(passes + 1) + number(begin + skipped);
  const Number wanted = shifted_down(number(count), unit_);
  const Values last = merge_units(runs, {merged.begin() + kUnitVectors, merged.end()}, target,
                                  select(is_last, wanted - 1, wanted));
  const auto finish = [&] {
    store(target + number(count) - unit, last);
    return Values();
  };
  builder_.branch(is_last.value(), finish, [] { return Values(); });
}

}  // namespace quorem::codegen
