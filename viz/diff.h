#pragma once

#include <vector>

#include "viz/expression.h"
#include "viz/record/records.h"

namespace quorem::viz {

/// Marks the subexpressions in which two lists of expressions differ, by a top-down tree diff. The
/// order of terms does not count, and a mark covers a whole subexpression. Lists of one length are
/// compared place by place; otherwise, each expression that the other list lacks is marked whole.
/// All must come from one ExpressionCache.
record::Diff diff(const std::vector<const ParsedExpression*>& before,
                  const std::vector<const ParsedExpression*>& after);

record::Diff diff_texts(const record::Texts& before, const record::Texts& after);

}  // namespace quorem::viz
