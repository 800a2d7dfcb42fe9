#pragma once

#include "symbolic/text/tree.h"

namespace quorem::symbolic {

/// Adds `expression` to `tree` as a person would write it, and returns its root. It shares its
/// divisions with `beside`.
Tree::Id write_expression(Tree& tree, const Expression& expression, const Predicate& beside = {});

/// The divisions and operators of that.
Complexity written_cost(const Expression& expression);

}  // namespace quorem::symbolic
