#include "codegen/emit/x86/shuffles.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

namespace quorem::codegen::x86 {
namespace {

int count(const Picks& picks) { return static_cast<int>(picks.size()); }

Picks make_picks(int size, const auto& pick) {
  Picks picks(size);
  for (int k = 0; k < size; ++k) picks[k] = static_cast<int16_t>(pick(k));
  return picks;
}

/// Each pick that matters, replaced by `change(pick, position)`.
Picks changed(const Picks& picks, const auto& change) {
  return make_picks(count(picks), [&](int k) { return picks[k] < 0 ? -1 : change(picks[k], k); });
}

/// Whether `holds(pick, position)` for each pick that matters.
bool all(const Picks& picks, const auto& holds) {
  for (int k = 0; k < count(picks); ++k) {
    if (picks[k] >= 0 && !holds(picks[k], k)) return false;
  }
  return true;
}

bool has_one_source(const Picks& picks) {
  return all(picks, [](int pick, int) { return pick < kSecond; });
}

Picks swapped(const Picks& picks) {
  return changed(picks, [](int pick, int) { return pick ^ kSecond; });
}

/// The picks of one source alone, as if it were the first.
Picks only_from(const Picks& picks, int source) {
  return changed(picks,
                 [=](int pick, int) { return pick / kSecond == source ? pick % kSecond : -1; });
}

/// The first byte of each element, if whole elements of `size` bytes are moved.
std::optional<Picks> elements_of(const Picks& picks, int size) {
  Picks starts(count(picks) / size, -1);
  const bool is_whole = all(picks, [&](int pick, int k) {
    const int start = pick - (k % size);
    const int known = std::exchange(starts[k / size], static_cast<int16_t>(start));
    return pick % size == k % size && (known < 0 || known == start);
  });
  return is_whole ? std::optional(starts) : std::nullopt;
}

/// What a pick is within the first lane of its source.
int within_lane(int pick) { return (pick & kSecond) | (pick % kLaneBytes); }

/// The picks of one lane, if every lane does the same.
std::optional<Picks> common_pattern(const Picks& picks) {
  Picks pattern(kLaneBytes, -1);
  const bool is_common = all(picks, [&](int pick, int k) {
    const int known =
        std::exchange(pattern[k % kLaneBytes], static_cast<int16_t>(within_lane(pick)));
    return known < 0 || known == within_lane(pick);
  });
  return is_common ? std::optional(pattern) : std::nullopt;
}

/// An immediate operand with a field of `bits` for each element, which numbers its source element.
int64_t fields(const Picks& starts, int size, int bits) {
  int64_t immediate = 0;
  for (int k = 0; k < count(starts); ++k) {
    if (starts[k] >= 0) immediate |= (starts[k] / size % (1 << bits)) << (k * bits);
  }
  return immediate;
}

/// Shuffles of two sources that are as wide as their result. Each method gives kNone if the picks
/// do not suit it, and whatever it added by then is dead code.
class Shuffler {
 public:
  Shuffler(const Writer& writer, int width) : writer_(writer), width_(width) {}

  Id shuffle(Id a, Id b, Picks picks) const {
    if (a == b) picks = changed(picks, [](int pick, int) { return pick % kSecond; });
    if (has_one_source(swapped(picks))) {
      a = b;
      picks = changed(picks, [](int pick, int) { return pick % kSecond; });
    }
    if (has_one_source(picks)) b = a;
    if (all(picks, [](int pick, int k) { return pick == k; })) return a;
    const bool is_in_lanes =
        all(picks, [](int pick, int k) { return pick % kSecond / kLaneBytes == k / kLaneBytes; });
    Id result = broadcast(a, picks);
    if (result == kNone) result = is_in_lanes ? in_one(a, b, picks) : whole_lanes(a, b, picks);
    if (result == kNone && writer_.has_avx512()) result = by_table(a, b, picks);
    if (result != kNone) return result;
    if (is_in_lanes) return each_then_blend(a, b, picks);
    return writer_.has_avx512() ? by_words(a, b, picks) : across_halves(a, b, picks);
  }

 private:
  Id emit(Op op, std::initializer_list<Id> inputs, const Details& details = {}) const {
    return writer_.emit(op, width_, inputs, details);
  }

  Id broadcast(Id a, const Picks& picks) const {
    for (const int size : {8, 4, 2, 1}) {
      if (all(picks, [&](int pick, int k) { return pick == k % size; })) {
        return emit(Op::vpbroadcastb + size_rank(size), {a}, {.reads = size});
      }
    }
    return kNone;
  }

  /// Each byte from its own position, in the source that its pick names.
  Id blend(Id a, Id b, const Picks& picks) const {
    const Picks in_place = changed(picks, [](int pick, int k) { return (pick & kSecond) | k; });
    const std::optional<Picks> words = elements_of(in_place, 4);
    const Picks& starts = words ? *words : in_place;
    uint64_t bits = 0;
    for (int k = 0; k < count(starts); ++k) bits |= uint64_t{starts[k] >= kSecond} << k;
    if (writer_.has_avx512()) {
      const Id mask = writer_.mask_register(writer_.integer(static_cast<int64_t>(bits)));
      return emit(words ? Op::vpblendmd : Op::vpblendmb, {a, b, mask});
    }
    if (words) return emit(Op::vpblendd, {a, b}, {static_cast<int64_t>(bits)});
    return emit(Op::vpblendvb,
                {a, b, writer_.table(width_, 1, [&](int k) { return -(bits >> k & 1); })});
  }

  /// The instructions that do the same in each lane, and take their first elements from `a`.
  Id in_order(Id a, Id b, const Picks& pattern) const {
    const int second = a == b ? 0 : kSecond;
    for (int half = 0; half < 2; ++half) {
      for (const int size : {8, 4, 2, 1}) {
        const auto interleaves = [&](int pick, int k) {
          return pick == (k / size % 2 * second) + (8 * half) + (k / size / 2 * size) + (k % size);
        };
        if (all(pattern, interleaves)) {
          return emit((half == 0 ? Op::vpunpcklbw : Op::vpunpckhbw) + size_rank(size), {a, b});
        }
      }
    }
    const std::optional<Picks> words = elements_of(pattern, 4);
    if (words && all(*words, [](int pick, int k) { return pick / kSecond == k / 2; })) {
      return emit(Op::vshufps, {a, b}, {fields(*words, 4, 2)});
    }
    for (int shift = 1; shift < kLaneBytes; ++shift) {
      const auto slides = [&](int pick, int k) {
        return pick == (k + shift < kLaneBytes ? k + shift : second + k + shift - kLaneBytes);
      };
      if (all(pattern, slides)) return emit(Op::vpalignr, {b, a}, {shift});
    }
    return kNone;
  }

  /// One instruction, for picks that stay in their lanes.
  Id in_one(Id a, Id b, const Picks& picks) const {
    if (all(picks, [](int pick, int k) { return pick % kSecond == k; })) return blend(a, b, picks);
    if (const std::optional<Picks> pattern = common_pattern(picks)) {
      const std::optional<Picks> words = elements_of(*pattern, 4);
      if (a == b && words) return emit(Op::vpshufd, {a}, {fields(*words, 4, 2)});
      if (const Id result = in_order(a, b, *pattern); result != kNone) return result;
      if (const Id result = a == b ? kNone : in_order(b, a, swapped(*pattern)); result != kNone) {
        return result;
      }
    }
    if (a == b) return bytes_or_zeros(a, picks);
    const std::optional<Picks> longs = elements_of(picks, 8);
    for (int first = 0; longs && first < 2; ++first) {
      if (all(*longs, [&](int pick, int k) { return pick / kSecond == (k + first) % 2; })) {
        return emit(Op::vshufpd, {first == 0 ? a : b, first == 0 ? b : a}, {fields(*longs, 8, 1)});
      }
    }
    return kNone;
  }

  /// A shuffle within lanes, which clears the bytes that have no pick.
  Id bytes_or_zeros(Id a, const Picks& picks) const {
    const auto control = [&](int k) { return picks[k] < 0 ? 0x80 : picks[k] % kLaneBytes; };
    return emit(Op::vpshufb, {a, writer_.table(width_, 1, control)});
  }

  Id each_then_blend(Id a, Id b, const Picks& picks) const {
    const Picks first = only_from(picks, 0);
    const Picks second = only_from(picks, 1);
    const auto stays = [](int pick, int k) {
      return pick % kSecond / kLaneBytes == k / kLaneBytes;
    };
    if (!elements_of(picks, 4) && all(picks, stays)) {
      const Id early = bytes_or_zeros(a, first);
      return writer_.logic(1, width_, early, bytes_or_zeros(b, second));
    }
    const Id early = shuffle(a, a, first);
    return blend(early, shuffle(b, b, second), picks);
  }

  /// One instruction, for picks that move whole lanes.
  Id whole_lanes(Id a, Id b, const Picks& picks) const {
    const auto source = [&](int pick) { return pick < kSecond ? a : b; };
    const std::optional<Picks> halves = elements_of(picks, width_ / 2);
    if (halves && all(*halves, [](int pick, int) { return pick % kSecond == 0; })) {
      return concatenate(writer_, source((*halves)[0]), source((*halves)[1]), width_ / 2);
    }
    const std::optional<Picks> lanes = elements_of(picks, kLaneBytes);
    if (!lanes) return kNone;
    // Each half of the result has one source.
    const int low = *std::max_element(lanes->begin(), lanes->begin() + (count(*lanes) / 2));
    const int high = *std::max_element(lanes->begin() + (count(*lanes) / 2), lanes->end());
    if (!all(*lanes, [&](int pick, int k) {
          return source(pick) == source(2 * k < count(*lanes) ? low : high);
        })) {
      return kNone;
    }
    if (writer_.has_avx512()) {
      return emit(Op::vshuff32x4, {source(low), source(high)},
                  {fields(*lanes, kLaneBytes, width_ / 32)});
    }
    return emit(Op::vperm2f128, {source(low), source(high)},
                {0x20 | fields(changed(*lanes, [](int pick, int) { return pick % kSecond; }),
                               kLaneBytes, 4)});
  }

  /// A permutation of elements of two bytes or more, by a vector of their numbers.
  Id by_table(Id a, Id b, const Picks& picks) const {
    const int size = elements_of(picks, 4) ? 4 : 2;
    const std::optional<Picks> starts = elements_of(picks, size);
    if (!starts) return kNone;
    const Id numbers = writer_.table(width_, size, [&](int k) {
      const int pick = std::max<int>((*starts)[k], 0);
      return ((pick % kSecond) + (pick / kSecond * width_)) / size;
    });
    if (a != b) return emit(Op::permute_two, {a, numbers, b}, {size});
    return emit(size == 4 ? Op::vpermd : Op::vpermw, {numbers, a});
  }

  /// AVX-512 moves bytes across lanes only with VBMI. So one permutation of 16-bit words brings the
  /// even bytes to their words, and another the odd ones.
  Id by_words(Id a, Id b, const Picks& picks) const {
    std::array<Id, 2> parts{};
    for (int parity = 0; parity < 2; ++parity) {
      parts.at(parity) = by_table(a, b, make_picks(width_, [&](int k) {
                                    const int pick = picks[(k & ~1) + parity];
                                    return pick < 0 ? -1 : (pick & ~1) + (k % 2);
                                  }));
    }
    return shuffle(parts[0], parts[1], changed(picks, [](int pick, int k) {
                     return (k % 2 * kSecond) + (k & ~1) + (pick % 2);
                   }));
  }

  /// A vector of two lanes, each given by the first byte of a source's lane, or -1.
  Id join(Id a, Id b, const std::array<int, 2>& lanes) const {
    return shuffle(a, b, make_picks(width_, [&](int k) {
                     const int start = lanes.at(k / kLaneBytes);
                     return start < 0 ? -1 : start + (k % kLaneBytes);
                   }));
  }

  /// Shuffles within lanes and then moves whole lanes, as suits an interleave.
  Id lanes_last(Id a, Id b, const Picks& picks) const {
    std::array<int, 2> sides{-1, -1};
    const bool has_sides = all(picks, [&](int pick, int k) {
      const int known = std::exchange(sides.at(k / kLaneBytes), pick & kLaneBytes);
      return known < 0 || known == (pick & kLaneBytes);
    });
    if (!has_sides || sides[0] < 0 || sides[1] < 0) return kNone;
    std::array<Id, 2> parts{};
    for (int half = 0; half < 2; ++half) {
      parts.at(half) = in_one(a, b, make_picks(width_, [&](int k) {
                                const int pick = picks[(half * kLaneBytes) + (k % kLaneBytes)];
                                return pick < 0 ? -1 : within_lane(pick) + (k & kLaneBytes);
                              }));
    }
    if (parts[0] == kNone || parts[1] == kNone) return kNone;
    return join(parts[0], parts[1], {sides[0], kSecond + sides[1]});
  }

  /// Moves whole lanes and then shuffles within them, as suits a deinterleave.
  Id lanes_first(Id a, Id b, const Picks& picks, bool in_one_step) const {
    // For each of the two joined vectors, the source of each of its lanes.
    std::array<std::array<int, 2>, 2> lanes{{{-1, -1}, {-1, -1}}};
    bool fits = true;
    const Picks rest = changed(picks, [&](int pick, int k) {
      const int start = pick - (pick % kLaneBytes);
      for (int joined = 0; joined < 2; ++joined) {
        int& lane = lanes.at(joined).at(k / kLaneBytes);
        if (lane < 0) lane = start;
        if (lane == start) return (joined * kSecond) + (k & kLaneBytes) + (pick % kLaneBytes);
      }
      fits = false;
      return -1;
    });
    if (!fits) return kNone;
    const Id first = join(a, b, lanes[0]);
    const Id second = has_one_source(rest) ? first : join(a, b, lanes[1]);
    return in_one_step && first != second ? in_one(first, second, rest)
                                          : shuffle(first, second, rest);
  }

  /// AVX2's shuffles between the two lanes.
  Id across_halves(Id a, Id b, const Picks& picks) const {
    const bool moves_words = elements_of(picks, 4).has_value();
    if (a == b && moves_words) {
      const std::optional<Picks> longs = elements_of(picks, 8);
      return longs ? emit(Op::vpermq, {a}, {fields(*longs, 8, 2)}) : by_table(a, a, picks);
    }
    Id result = lanes_last(a, b, picks);
    if (result == kNone) result = lanes_first(a, b, picks, moves_words);
    return result == kNone ? each_then_blend(a, b, picks) : result;
  }

  const Writer& writer_;
  int width_;
};

/// The `width` bytes from `start` on, of a vector of `source_bytes`.
Id extract_part(const Writer& writer, Id vector, int source_bytes, int start, int width) {
  if (start == 0) return vector;
  const Op narrow = writer.has_avx512() ? Op::vextractf32x4 : Op::vextractf128;
  return writer.emit(width == kLaneBytes ? narrow : Op::vextractf64x4, width, {vector},
                     {start / width, source_bytes});
}

}  // namespace

Id concatenate(const Writer& writer, Id low, Id high, int half_bytes) {
  const Op narrow = writer.has_avx512() ? Op::vinsertf32x4 : Op::vinsertf128;
  return writer.emit(half_bytes == kLaneBytes ? narrow : Op::vinsertf64x4, 2 * half_bytes,
                     {low, high}, {1, half_bytes});
}

Id shuffle_bytes(const Writer& writer, Id first, Id second, int source_bytes, Picks picks) {
  const int result_bytes = count(picks);
  int width = std::max(result_bytes, kLaneBytes);
  const auto early = writer.builder().known_vector(first);
  const auto late = writer.builder().known_vector(second);
  if (early && late) {
    return writer.table(width, 1, [&](int k) {
      // A byte that may be anything keeps a splat a splat.
      const int pick = picks[k % result_bytes] < 0 ? k % kLaneBytes : picks[k % result_bytes];
      return (pick < kSecond ? *early : *late)[pick % kSecond];
    });
  }
  picks.resize(width, -1);
  if (first == second) picks = changed(picks, [](int pick, int) { return pick % kSecond; });
  if (source_bytes > width) {
    // If two parts of the sources hold all the picks, the shuffle can be as narrow as its result.
    absl::InlinedVector<int, 8> parts;
    const Picks narrow = changed(picks, [&](int pick, int) {
      const auto part = std::ranges::find(parts, pick - (pick % width)) - parts.begin();
      if (part == std::ssize(parts)) parts.push_back(pick - (pick % width));
      return (part % 2 * kSecond) + (pick % width);
    });
    if (parts.empty()) return first;
    if (parts.size() <= 2) {
      const auto part = [&](int start) {
        return extract_part(writer, start < kSecond ? first : second, source_bytes, start % kSecond,
                            width);
      };
      const Id low = part(parts.front());
      return Shuffler(writer, width).shuffle(low, part(parts.back()), narrow);
    }
    width = source_bytes;
    picks.resize(width, -1);
  }
  return Shuffler(writer, width).shuffle(first, second, std::move(picks));
}

}  // namespace quorem::codegen::x86
