#include "quorem/linear_algebra.h"

#include <algorithm>
#include <numeric>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/products/labelled.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/roles/roles.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"

namespace quorem {
namespace {

std::vector<int> counting(int first, int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

/// Axes that are summed together do not broadcast.
void check_pair(std::string_view name, const Tensor& x1, int axis1, const Tensor& x2, int axis2) {
  if (!graph::provably_equal(x1.shape(axis1), x2.shape(axis2))) {
    throw ShapeError(message(ops::heading(name), "axis ", axis1, " of shape ", x1.shape(),
                             " and axis ", axis2, " of shape ", x2.shape(),
                             " are summed together, so their sizes must ", "be equal",
                             roles::note({x1, x2})));
  }
}

Tensor sum_over_pairs(std::string_view name, const Tensor& x1, const Tensor& x2,
                      std::vector<int> axes1, std::vector<int> axes2) {
  if (axes1.size() != axes2.size()) {
    throw ShapeError(
        message(ops::heading(name), "the axes ", axes1, " and ", axes2, " must be equally many"));
  }
  axes1 = ops::resolve_axes(name, axes1, x1.shape());
  axes2 = ops::resolve_axes(name, axes2, x2.shape());
  std::vector<int> labels2 = counting(x1.ndim(), x2.ndim());
  std::vector<int> output = counting(0, x1.ndim() + x2.ndim());
  for (size_t k = 0; k < axes1.size(); ++k) {
    check_pair(name, x1, axes1[k], x2, axes2[k]);
    std::erase(output, axes1[k]);
    std::erase(output, labels2[axes2[k]]);
    labels2[axes2[k]] = axes1[k];
  }
  return ops::sum_of_products(name, {{x1, counting(0, x1.ndim())}, {x2, labels2}}, output);
}

}  // namespace

Tensor tensordot(const Tensor& x1, const Tensor& x2, const std::vector<int>& axes1,
                 const std::vector<int>& axes2) {
  return sum_over_pairs("tensordot", x1, x2, axes1, axes2);
}

Tensor tensordot(const Tensor& x1, const Tensor& x2, int count) {
  const int most = std::min(x1.ndim(), x2.ndim());
  if (count < 0 || count > most) {
    throw ShapeError(message(ops::heading("tensordot"), "cannot sum over ", count,
                             " axes of shapes ", x1.shape(), " and ", x2.shape(),
                             "; give from 0 to ", most));
  }
  return tensordot(x1, x2, counting(x1.ndim() - count, count), counting(0, count));
}

Tensor vecdot(const Tensor& x1, const Tensor& x2, int axis) {
  const int axis1 = ops::resolve_axis("vecdot", axis, x1.shape());
  const int axis2 = ops::resolve_axis("vecdot", axis, x2.shape());
  check_pair("vecdot", x1, axis1, x2, axis2);
  const int others = std::max(x1.ndim(), x2.ndim()) - 1;
  const auto labelled = [others](const Tensor& x, int summed) {
    return ops::Labelled{moveaxis(x, {summed}, {-1}), counting(others + 1 - x.ndim(), x.ndim())};
  };
  return ops::sum_of_products("vecdot", {labelled(conj(x1), axis1), labelled(x2, axis2)},
                              counting(0, others));
}

Tensor dot(const Tensor& x1, const Tensor& x2) {
  if (x1.ndim() == 0 || x2.ndim() == 0) return sum_over_pairs("dot", x1, x2, {}, {});
  return sum_over_pairs("dot", x1, x2, {-1}, {std::max(x2.ndim() - 2, 0)});
}

Tensor outer(const Tensor& x1, const Tensor& x2) {
  return sum_over_pairs("outer", ravel(x1), ravel(x2), {}, {});
}

Tensor kron(const Tensor& x1, const Tensor& x2) {
  const ops::OperationScope scope("kron");
  Shape blocks;
  Shape elements;
  Shape shape;
  for (int axis = -std::max(x1.ndim(), x2.ndim()); axis < 0; ++axis) {
    const auto size = [axis](const Tensor& x) { return -axis > x.ndim() ? 1 : x.shape(axis); };
    blocks.insert(blocks.end(), {size(x1), 1});
    elements.insert(elements.end(), {1, size(x2)});
    ops::check_shape("kron", {size(x1), size(x2)});
    shape.push_back(size(x1) * size(x2));
  }
  return (x1.unnamed().reshape(blocks) * x2.unnamed().reshape(elements)).reshape(shape);
}

Tensor diag(const Tensor& x, int64_t k) {
  const ops::OperationScope scope("diag");
  if (x.ndim() == 2) return diagonal(x, k);
  if (x.ndim() != 1) {
    throw ShapeError(message(ops::heading("diag"), "takes a vector or a matrix, not shape ",
                             x.shape(), "; diagonal takes more axes"));
  }
  const Size extra = k < 0 ? -Size(k) : k;
  ops::check_shape("diag", {extra, extra});
  const Tensor row =
      x.unnamed().pad({k < 0 ? std::pair<Size, Size>(0, extra) : std::pair<Size, Size>(extra, 0)});
  return where(eye(row.shape(0), row.shape(0), k, DType::Bool, x.device()), row, false);
}

Tensor trace(const Tensor& x, int64_t offset, int axis1, int axis2) {
  ops::resolve_axes("trace", {axis1, axis2}, x.shape());
  return sum(diagonal(x, offset, axis1, axis2), -1);
}

}  // namespace quorem
