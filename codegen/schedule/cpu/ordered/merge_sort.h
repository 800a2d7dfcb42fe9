#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "codegen/math/number.h"
#include "codegen/schedule/common/workspace.h"

namespace quorem::codegen {

/// Emits a SIMD merge sort of integers, in memory that has two halves of one size. Each pass reads
/// one half and writes the other. A sorting network sorts *blocks*, and a merging network then
/// takes a few vectors at a time, a *unit*, from whichever run has the lesser head.
class MergeSorter {
 public:
  /// `half` is a multiple of the block.
  MergeSorter(Workspace& workspace, const Location& room, Index half);

  static int64_t block(const Target& target, DType dtype);

  /// How many passes `sort` makes over `count` keys.
  Number passes(const Index& count) const;
  /// Where the keys start after so many passes.
  Number half_after(Number passes) const;

  /// Sorts whole blocks of the first half.
  void sort(const Index& begin, const Index& count) const;
  /// Of the merge of two runs of `run` keys from `begin`, writes the `count` from `skipped` on.
  void merge_part(Number passes, const Index& begin, const Index& run, const Index& skipped,
                  const Index& count) const;

 private:
  /// Two runs that lie side by side, as far as they have not been read.
  struct Runs {
    Number first;
    Number first_end;
    Number second;
    Number second_end;
  };

  Number number(const Index& index) const;
  Index address(Number position, int64_t count) const;
  Number head(Number position) const;
  Values load(Number position, int vectors) const;
  void store(Number position, std::span<const Value> vectors) const;
  /// A loop whose count is a value of at most `most`.
  Values repeat(Number count, const Index& most, Values carried,
                const std::function<Values(Number, Values)>& body) const;

  /// Writes `count` units from `target` on, and returns the greatest unit of the keys read so far.
  /// `held` is that unit before.
  Values merge_units(const Runs& runs, Values held, Number target, Number count) const;
  void merge_pairs(Number pass, const Index& begin, Number first, Number end, Number pairs) const;

  Workspace& workspace_;
  Builder& builder_;
  Location room_;
  Index half_;
  DType dtype_;
  int lanes_;
  int64_t unit_;
  int64_t block_;
};

}  // namespace quorem::codegen
