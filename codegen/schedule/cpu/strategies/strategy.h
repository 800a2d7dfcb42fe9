#pragma once

#include <functional>
#include <memory>

#include "codegen/schedule/common/workspace.h"

namespace quorem::codegen {

/// A CPU schedule for one definition: elementwise, reduction or GEMM. It is chosen for a domain,
/// and can emit any tile of that.
class Strategy {
 public:
  Strategy() = default;
  Strategy(const Strategy&) = delete;
  Strategy& operator=(const Strategy&) = delete;
  virtual ~Strategy() = default;

  /// `map`, `row`, `contraction` or `dots`.
  virtual const char* name() const = 0;
  /// The smallest tiles of the definition's loops that run at full speed, outermost first.
  virtual Tiling output_tiles() const = 0;
  /// The same for the reduction's loops.
  virtual Tiling term_tiles() const = 0;
  /// `definition` may store elsewhere than the one that the strategy was chosen for.
  virtual void write(Workspace& workspace, const Definition& definition,
                     const IterationDomain& domain) const = 0;
};

/// `normalise_loops`, but for the loops that `domain` cuts and the columns of prepacked weights.
Definition normalise_for_strategy(Pipeline& pipeline, const Definition& definition,
                                  const IterationDomain& domain, const Target& target);

/// Chooses by access pattern alone, never by the op. The definition's loops must be normalised.
std::unique_ptr<Strategy> choose_strategy(const Definition& definition,
                                          const IterationDomain& domain, const Target& target);

/// Normalises, chooses a strategy and writes it.
void write_definition(Workspace& workspace, const Definition& definition,
                      const IterationDomain& domain);

using PartWriter = std::function<void(const Definition&, const IterationDomain&)>;

/// Has `write_part` compute the reduction of `definition` chunk by chunk into scratch of dtype
/// `total`, laid out as `loops` are ordered, and then emits the epilogue.
void write_in_chunks(Workspace& workspace, const Definition& definition,
                     const IterationDomain& domain, const std::vector<Index>& loops,
                     const Tiling& chunks, DType total, const PartWriter& write_part);

/// The same, with the totals in the definition's own array. That must have the reduction's dtype,
/// and the definition must not read it.
void write_in_place(Workspace& workspace, const Definition& definition,
                    const IterationDomain& domain, const Tiling& chunks,
                    const PartWriter& write_part);

}  // namespace quorem::codegen
