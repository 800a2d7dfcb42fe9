#pragma once

#include "codegen/ir/stage/stage.h"

// Rewrites that bring a sum of products into the form of a GEMM: two factors, each of which lacks a
// loop of the other.

namespace quorem::algebra {

bool is_contraction(const codegen::Definition& definition);

/// Sorts the factors of a product by the loops that they use. Signs, and factors that fit neither
/// side and are the same for every term, leave the sum:
/// `sum(-a[i, k] * b[k, j] * c[k] * d[i, j])` becomes `-sum((a[i, k] * c[k]) * b[k, j]) * d[i, j]`.
void separate_factors(codegen::ExpressionPool& pool, codegen::Definition& definition);

/// `sum(a[i, k] * (b[j, k] * s))` becomes `sum((a[i, k] * s) * b[j, k])`, if the result is larger
/// than its factors. Such a GEMM is fused by tiles of `i`, each of which reads all of `b`.
void gather_scales(codegen::ExpressionPool& pool, codegen::Definition& definition);

}  // namespace quorem::algebra
