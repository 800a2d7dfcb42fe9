#include "codegen/schedule/cpu/ordered/sorting_network.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace quorem::codegen {
namespace {

/// Two vectors, and the steps of a network that change both in place.
class VectorPair {
 public:
  VectorPair(Builder& builder, Value& low, Value& high)
      : builder_(builder), low_(low), high_(high), lanes_(low.type.lanes) {}

  void compare_exchange() {
    const Value least = builder_.apply(Opcode::Min, {low_, high_});
    high_ = builder_.apply(Opcode::Max, {low_, high_});
    low_ = least;
  }

  /// A perfect shuffle of each `part` lanes of the one with those of the other.
  void interleave(int part) {
    shuffle([&](int half, int lane) {
      return (lane % 2 * lanes_) + (lane / part * part) + (half * part / 2) + (lane % part / 2);
    });
  }

  /// Sorts each of two bitonic vectors. Lanes that are to be compared are first moved to the same
  /// place in the two, so that no minimum or maximum is wasted: each shuffle trades one bit of the
  /// lane's number for that of the vector's.
  void sort_bitonic_lanes() {
    const int part = std::min(lanes_, builder_.target().shuffle_bytes / itemsize(low_.type.dtype));
    for (int distance = lanes_ / 2; distance > 0; distance /= 2) {
      distance >= part ? exchange_parts(distance) : interleave(part);
      compare_exchange();
    }
    interleave(part);
    for (int distance = part; distance < lanes_; distance *= 2) exchange_parts(distance);
  }

 private:
  /// Transposes the 2 by 2 blocks of runs of `length` lanes.
  void exchange_parts(int length) {
    shuffle([&](int half, int lane) {
      return ((lane & length) != 0 ? lanes_ : 0) + (lane & ~length) + (half * length);
    });
  }

  void shuffle(const auto& source) {
    std::vector<int> lows(lanes_);
    std::vector<int> highs(lanes_);
    for (int lane = 0; lane < lanes_; ++lane) {
      lows[lane] = source(0, lane);
      highs[lane] = source(1, lane);
    }
    const Value first = builder_.shuffle(low_, high_, lows);
    high_ = builder_.shuffle(low_, high_, highs);
    low_ = first;
  }

  Builder& builder_;
  Value& low_;
  Value& high_;
  int lanes_;
};

/// Sorts each lane across the vectors, by Batcher's odd-even merge sort.
void sort_columns(Builder& builder, Values& vectors) {
  const int count = static_cast<int>(vectors.size());
  for (int run = 1; run < count; run *= 2) {
    for (int distance = run; distance > 0; distance /= 2) {
      for (int k = 0; k + distance < count; ++k) {
        const bool starts_pair = ((k & distance) == 0) == (distance == run);
        if (!starts_pair || k / (2 * run) != (k + distance) / (2 * run)) continue;
        VectorPair(builder, vectors[k], vectors[k + distance]).compare_exchange();
      }
    }
  }
}

/// Makes each column a run of whole vectors.
void columns_to_runs(Builder& builder, Values& vectors) {
  const size_t half = vectors.size() / 2;
  for (size_t done = 1; done < vectors.size(); done *= 2) {
    Values shuffled;
    for (size_t k = 0; k < half; ++k) {
      VectorPair(builder, vectors[k], vectors[k + half]).interleave(vectors[k].type.lanes);
      shuffled.insert(shuffled.end(), {vectors[k], vectors[k + half]});
    }
    vectors = std::move(shuffled);
  }
}

}  // namespace

// Batcher's bitonic merge.
Values merge_vectors(Builder& builder, const Values& first, const Values& second) {
  const int lanes = first[0].type.lanes;
  std::vector<int> backwards(lanes);
  for (int lane = 0; lane < lanes; ++lane) backwards[lane] = lanes - 1 - lane;
  Values all = first;
  for (size_t k = second.size(); k-- > 0;) {
    all.push_back(builder.shuffle(second[k], second[k], backwards));
  }
  for (size_t distance = first.size(); distance > 0; distance /= 2) {
    for (size_t k = 0; k < all.size(); ++k) {
      if ((k & distance) == 0) VectorPair(builder, all[k], all[k + distance]).compare_exchange();
    }
  }
  for (size_t k = 0; k < all.size(); k += 2) {
    VectorPair(builder, all[k], all[k + 1]).sort_bitonic_lanes();
  }
  return all;
}

Values sort_vectors(Builder& builder, Values vectors) {
  sort_columns(builder, vectors);
  columns_to_runs(builder, vectors);
  const auto count = std::ssize(vectors);
  for (auto run = count / vectors[0].type.lanes; run < count; run *= 2) {
    for (auto at = vectors.begin(); at != vectors.end(); at += 2 * run) {
      std::ranges::copy(merge_vectors(builder, {at, at + run}, {at + run, at + (2 * run)}), at);
    }
  }
  return vectors;
}

}  // namespace quorem::codegen
