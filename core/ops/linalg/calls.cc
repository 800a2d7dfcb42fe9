#include "core/ops/linalg/calls.h"

#include <numeric>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"

namespace quorem::ops {

Tensor adjoint(const Tensor& x) { return conj(matrix_transpose(x)); }

Tensor identity_like(const Tensor& x) {
  return primitives::broadcast(eye(x.shape(-1), x.shape(-1), 0, x.dtype(), x.device()), x.shape());
}

Tensor block_of(const Tensor& x, const Size& first, const Size& rows, const Size& columns) {
  SizePairs ranges;
  for (const Size& size : x.shape()) ranges.emplace_back(0, size);
  ranges.end()[-2] = {first, first + rows};
  ranges.back().second = columns;
  return primitives::move(x, symbolic::Shrink{std::move(ranges)});
}

Tensor call_on_shared_matrix(graph::Routine routine, std::vector<Tensor> operands) {
  const int rank = operands[0].ndim();
  std::vector<int> front(operands[1].ndim() - rank);
  std::vector<int> back(front.size());
  std::iota(front.begin(), front.end(), 0);
  std::iota(back.begin(), back.end(), rank - 1);
  const Tensor beside = moveaxis(operands[1].unnamed(), front, back);
  operands[1] = flatten(beside, rank - 1);
  const Tensor solved = primitives::call(routine, operands).unnamed();
  Shape shape = beside.shape();
  shape[rank - 2] = solved.shape(-2);
  return moveaxis(primitives::reshape(solved, shape), back, front);
}

void require_matrices(const Tensor& x, bool is_square) {
  if (x.ndim() >= 2 && (!is_square || graph::provably_equal(x.shape(-2), x.shape(-1)))) return;
  throw ShapeError(message(heading({}), "takes ", is_square ? "square " : "",
                           "matrices in the last two axes, not shape ", x.shape()));
}

}  // namespace quorem::ops
