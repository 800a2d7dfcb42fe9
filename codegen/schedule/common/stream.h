#pragma once

#include <optional>
#include <set>
#include <vector>

#include "codegen/ir/stage/stage.h"

// Flash attention as a transform of stages: long rows are computed and reduced a chunk at a time,
// and a softmax over them becomes an online softmax.

namespace quorem::codegen {

/// The state of an online softmax. Each chunk's weights are `exp(score - running max)`, and the
/// sums of earlier weights are rescaled when that maximum rises.
struct OnlineSoftmax {
  /// This and the next three are loads from scratch. The weights overwrite the scores.
  Expression scores = nullptr;
  /// The largest score so far. It ignores NaN, whose own weight makes every sum NaN anyway.
  Expression running_max = nullptr;
  /// The factor for earlier sums: `exp(old max - new max)`.
  Expression rescale = nullptr;
  /// The sum of the chunk's weights.
  Expression chunk_sum = nullptr;
  /// The mask of the scores that take part.
  Predicate guard;
  /// The weights are divided by 2 to this power, so that they add up to less than 1. A weighted sum
  /// then overflows no sooner than a weighted mean.
  int halvings = 0;
};

/// A stage whose long rows are made and reduced a chunk at a time, and so never exist whole.
struct Stream {
  /// The loop along the long rows.
  Index loop;
  /// Where this fails, no reduction has a term.
  Predicate guard;
  std::vector<Definition> before;
  /// These three run in turn for each chunk. Only the last reads the weights.
  std::vector<Definition> scoring;
  std::optional<OnlineSoftmax> softmax;
  std::vector<Definition> summing;
  /// The last is the stage's result.
  std::vector<Definition> after;
  /// The arrays whose address is `loop`, and that need room for one chunk only.
  std::set<int> chunked;
  /// Whether every running total is the softmax's maximum or a sum with its weights.
  bool has_only_weighted_sums = true;
};

/// Whether a definition writes scratch. If none of its stage reads it, it is one of the results.
bool writes_scratch(const Stage& stage, const Definition& definition);

/// The least finite float32 or float64. It replaces a running maximum of -inf, so that a chunk
/// whose scores are all -inf gets weights of zero, not NaN.
Literal lowest_running_max(DType dtype);

/// Streams the stage's rows of that `length`. Nothing if one is needed whole, other than by a
/// softmax that feeds sums. Accesses must be flat. Running sums are float64 if `sums_widely`.
std::optional<Stream> stream_of(Pipeline& pipeline, const Stage& stage, const Index& length,
                                bool sums_widely);

}  // namespace quorem::codegen
