#include "core/nn/labels.h"

#include <algorithm>

#include "core/ir/message.h"
#include "core/ir/out_of_range.h"
#include "core/ir/sizes.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "core/tensor/reads.h"
#include "core/tensor/roles/roles.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/gradients.h"
#include "quorem/manipulation.h"
#include "quorem/nn.h"
#include "quorem/reductions.h"

namespace quorem::nn {

Tensor label_indices(std::string_view operation, const Tensor& labels, const Size& count) {
  if (!is_integer(labels.dtype())) {
    throw DTypeError(message(ops::heading(operation),
                             "classes and tokens are numbered by integers, not ", labels.dtype(),
                             "; cast them with astype"));
  }
  const Tensor wide = labels.astype(DType::Int64);
  return where((wide < 0) & (wide >= Scalar(-count)), wide + graph::kRefusedIndexShift, wide);
}

Tensor mark_classes(std::string_view operation, const Tensor& labels, const Size& count, int axis) {
  const DType dtype = ops::fits(count, DType::Int32) ? DType::Int32 : DType::Int64;
  const Tensor classes = Tensor::arange(count, labels.device()).astype(dtype);
  // Gathering from 0, 1, ... changes no label, but checks that each is in range.
  const Tensor checked =
      expand_dims(take(classes, label_indices(operation, labels, count), 0), axis);
  return checked == classes.reshape(ops::splice(Shape(checked.ndim(), 1), axis, {count}));
}

Tensor embedding(const Tensor& input, const Tensor& weight, std::optional<int64_t> padding_idx) {
  const ops::OperationScope scope("embedding");
  if (weight.ndim() != 2) {
    throw ShapeError(message(ops::heading("embedding"),
                             "the weight must be (tokens, features), not ", weight.shape(),
                             "; the indices come first", roles::note({weight})));
  }
  const Size& tokens = weight.shape(0);
  const Tensor indices = label_indices("embedding", input, tokens);
  Tensor rows = take(weight, indices, 0);
  if (!padding_idx) return rows;
  const Size padding = *padding_idx < 0 ? tokens + *padding_idx : Size(*padding_idx);
  if (!graph::provably_at_most(0, padding) || !graph::provably_at_most(padding, tokens - 1)) {
    throw IndexError(message(ops::heading("embedding"), "padding_idx ", *padding_idx,
                             " is out of range for ", tokens, " rows"));
  }
  return where(expand_dims(indices == Scalar(padding), -1), stop_gradient(rows), rows);
}

Tensor one_hot(const Tensor& tensor, const Size& num_classes) {
  const ops::OperationScope scope("one_hot");
  Size count = num_classes;
  if (count == -1) {
    if (!reads::has_value(tensor) || tensor.size() == 0) {
      throw ShapeError(ops::heading("one_hot") +
                       "a traced or empty tensor has no largest class; give num_classes");
    }
    count = Size(std::max<int64_t>(max(tensor).item<int64_t>(), 0)) + 1;
  }
  ops::check_shape("one_hot", {count});
  return mark_classes("one_hot", tensor, count, tensor.ndim()).astype(DType::Int64);
}

}  // namespace quorem::nn
