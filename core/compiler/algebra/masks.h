#pragma once

#include <functional>
#include <vector>

#include "codegen/ir/stage/expression.h"

// The algebra of masks on positions, such as a causal mask. A mask moves outwards through each
// operation that leaves the hidden elements a constant, until it bounds a loop.

namespace quorem::algebra {

/// `where(visible, inside, outside)`, in which `outside` is a constant.
struct Masked {
  codegen::Predicate visible;
  codegen::Expression inside = nullptr;
  codegen::Expression outside = nullptr;
};

/// The ways to read `value` as a masked one. A `where` of two constants may have two.
std::vector<Masked> as_masked(codegen::ExpressionPool& pool, codegen::Expression value);

/// Applies the rules throughout `root`. Those that can drop a NaN, such as `0 * x = 0`, apply only
/// if `may_absorb` holds for one of the operation's operands.
codegen::Expression lift_masks(codegen::ExpressionPool& pool, codegen::Expression root,
                               const std::function<bool(codegen::Expression)>& may_absorb);

}  // namespace quorem::algebra
