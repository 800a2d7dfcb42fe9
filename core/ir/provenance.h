#pragma once

#include <span>
#include <vector>

#include "core/ir/program.h"

// Programs of one structure share a plan, though different lines made them. So a plan knows its
// steps only by number, and each run is given the origins that go with those numbers.

namespace quorem::graph {

using Origins = std::span<const Origin* const>;

/// The origin of each step, and after them those of each body's steps, in the same way.
std::vector<const Origin*> origins_of(const Program& program);

/// The program with each step's origin replaced by its position in `origins_of`.
Program with_numbered_origins(Program program);

/// Null if it is not known.
const Origin* origin_of(const Provenance& provenance, Origins origins);

/// Numbers the steps that passes added to `rewritten` with no provenance, after the steps of
/// `original` that they replaced. `original` has numbered origins.
///
/// A step starts from the operand that its user had in its place. Among the steps that have gone
/// from around there it takes the nearest with its own primitive, and else that operand.
void recover_provenance(const Program& original, Program& rewritten);

}  // namespace quorem::graph
