#pragma once

#include "codegen/schedule/common/workspace.h"

// The GEMMs of a fused kernel's tile. Their operands are in the caches, so each is only a
// microkernel, with its vectors along the stores, and packs no more than it must.

namespace quorem::codegen {

/// A loop over the tiles of `tile.loop`, which skips those where `guard` fails throughout `domain`.
Index visible_tiles(Workspace& workspace, const IterationDomain& domain, const Tile& tile,
                    const Predicate& guard);

/// Packs now the factors that `write_on_tile` would pack alike for each tile of `loop`.
Definition with_invariants_packed(Workspace& workspace, Definition definition,
                                  const IterationDomain& tile, const Index& loop);

/// As `write_definition`, which it is for anything but a contraction.
void write_on_tile(Workspace& workspace, const Definition& definition, const IterationDomain& tile);

}  // namespace quorem::codegen
