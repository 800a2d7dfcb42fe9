#pragma once

#include <optional>
#include <set>
#include <vector>

#include "codegen/ir/stage/stage.h"

namespace quorem::codegen {

/// `exp(score - max(score))` along a row that comes in chunks. Each chunk is weighed against the
/// maximum so far, and the sums of earlier weights are scaled down when that rises.
struct OnlineSoftmax {
  /// The first three are loads from scratch. The weights take the place of the scores.
  Expression scores = nullptr;
  /// The largest score so far. It passes over NaN, whose own weight spoils every sum.
  Expression running_max = nullptr;
  /// What the chunk asks earlier sums to be multiplied by.
  Expression rescale = nullptr;
  /// Which scores there are.
  Predicate guard;
};

/// A stage whose long rows are made and reduced a chunk at a time, and so never exist whole.
struct Stream {
  /// Goes along the long rows.
  Index loop;
  /// Where this fails, no reduction has a term.
  Predicate guard;
  std::vector<Definition> before;
  /// These three run in turn for each chunk.
  std::vector<Definition> scoring;
  std::optional<OnlineSoftmax> softmax;
  std::vector<Definition> summing;
  /// The last is the stage's result.
  std::vector<Definition> after;
  /// The arrays whose address is `loop`, and that need room for one chunk only.
  std::set<int> chunked;
};

/// The least finite value of a float32 or float64. It stands in for a running maximum of -inf, so
/// that scores of -inf weigh nothing while there is no other.
Literal lowest_running_max(DType dtype);

/// Along the rows of that `length`. Nothing if the stage needs one whole, other than to weigh it
/// for sums. Its accesses must be flat. Running sums are kept in float64 if `sums_widely`.
std::optional<Stream> stream_of(Pipeline& pipeline, const Stage& stage, const Index& length,
                                bool sums_widely);

}  // namespace quorem::codegen
