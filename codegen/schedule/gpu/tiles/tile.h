#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "codegen/schedule/gpu/workgroup.h"

// Register tiles: a workgroup holds a rectangle of a matrix, and each invocation a block of that.
// An invocation's elements are listed in row-major order.

namespace quorem::codegen::gpu {

/// The invocations of a workgroup along a tile's columns.
constexpr int kColumnInvocations = 16;

/// The rows or the columns of a tile, which are elements of `loops`.
struct TileSide {
  int tile() const { return invocations * held; }
  /// An invocation's elements come in runs this long, interleaved with the others' so that accesses
  /// coalesce.
  int run() const { return std::gcd(held, kLanes); }
  /// Where in the tile this invocation's element `number` is.
  Index offset(int number) const {
    return (place + int64_t{number / run()} * invocations) * run() + number % run();
  }

  std::vector<Index> loops;
  int invocations = 1;
  /// The elements that each invocation holds.
  int held = 1;
  /// Once a kernel is being written: the invocation's number, and the tile's first element.
  Index place = 0;
  Index first = 0;
};

/// The rows and then the columns, along which neighbouring invocations lie.
using TileSides = std::array<TileSide, 2>;

/// A kernel's arrays in shared memory. The steps of a kernel take turns with each, so it is as
/// large as the largest of them needs.
class SharedArrays {
 public:
  enum class Use : uint8_t { Left, Right, Totals };

  void reserve(DType dtype, Use use, int64_t count);
  int64_t bytes() const;
  /// Declares the array at the first call.
  int memory(Workgroup& group, DType dtype, Use use);

 private:
  struct Entry {
    int64_t count = 0;
    int memory = -1;
  };

  std::map<std::pair<DType, Use>, Entry> entries_;
};

/// The elements of `loops` from `first`, `count` of them.
struct LoopSlice {
  const std::vector<Index>* loops;
  Index first;
  int count;
};

inline LoopSlice slice_of(const TileSide& side) { return {&side.loops, side.first, side.tile()}; }

/// Eliminates the loops of `slices` from `predicate`. With `anywhere`, the result holds if
/// `predicate` does at some element of the slices; otherwise it implies that `predicate` holds at
/// all of them.
Predicate over(const Predicate& predicate, const std::vector<LoopSlice>& slices, bool anywhere);

bool depends_on_any(const Index& index, const std::vector<Index>& loops);
/// The conditions of `predicate` that use one of `loops`, or else those that do not.
Predicate conditions_on(const Predicate& predicate, const std::vector<Index>& loops, bool uses);

/// Gives `context` the values that an invocation holds from its element `first` on, `lanes` of
/// them.
using TileReader = std::function<void(EmitContext& context, int row, int first, int lanes)>;

/// Stores the elements of `definition` that a tile has. `shown` is the definition as it will be
/// evaluated, once `read` has supplied its parts.
void store_tile(Workgroup& group, const EmitContext& batch, const TileSides& sides,
                const Definition& definition, const Definition& shown, const TileReader& read);

}  // namespace quorem::codegen::gpu
