#pragma once

#include "core/tensor/roles/roles.h"

/// What an axis was sliced or padded from, so that the inverse gives its roles back.
namespace quorem::roles {

struct Origin {
  /// Element `i` of the axis is element `offset + i` of an axis with these factors.
  Factors source;
  Size offset = 0;
  /// The axis's own factors. Once it has others, the origin no longer describes it.
  Factors result;
  /// The axis is a cut that is certain to be out of step with the blocks of a pack.
  bool is_misaligned = false;
  /// The elements wrap round the source's end, which only another roll can undo.
  bool is_rolled = false;
};

/// Null if there is none, or it describes another axis.
const Origin* origin_of(const Factors& factors);
Factors with_origin(Factors factors, Origin origin);
Factors without_origins(Factors factors);
/// Whether any of them, or of their parts, has one.
bool has_origins(const Factors& factors);

}  // namespace quorem::roles
