#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/roles/pattern.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"

namespace quorem::ops {

/// What is reduced and over which axes, be they given by position or by role. Every step on the way
/// keeps the axes, so that it broadcasts against the elements.
class Reduction {
 public:
  Reduction(std::string_view name, const Tensor& x, const Axes& axes, bool keepdims)
      : name_(name), elements_(x), keepdims_(keepdims) {
    if (axes.roles()) {
      const roles::Reduction& split = split_.emplace(name, x, axes);
      elements_ = split.operand();
      axes_ = split.axes();
    } else {
      axes_ = resolve_axes(name, axes, x.shape());
    }
  }

  const std::vector<int>& axes() const { return axes_; }
  const Tensor& elements() const { return elements_; }
  Tensor floats() const { return elements_.astype(accumulator(floating(elements_.dtype()))); }

  Tensor by(codegen::Operation operation, const Tensor& values) const {
    return primitives::reduce(operation, values, axes_);
  }
  Tensor total(const Tensor& values) const { return sum(values, axes_, true); }

  void refuse_empty() const {
    for (const int axis : axes_) {
      if (graph::provably_at_most(1, elements_.shape(axis))) continue;
      throw ShapeError(message(heading(name_), "axis ", axis, " of shape ", elements_.shape(),
                               elements_.shape(axis) == 0 ? " is" : " may be",
                               " empty, and then there is no answer"));
    }
  }

  Tensor finish(const Tensor& result) const {
    if (split_) return split_->finish(result, keepdims_);
    return keepdims_ ? result : squeeze(result, axes_);
  }
  Tensor finish_float(const Tensor& result) const {
    return finish(result.astype(floating(elements_.dtype())));
  }

 private:
  std::string_view name_;
  std::optional<roles::Reduction> split_;
  Tensor elements_;
  std::vector<int> axes_;
  bool keepdims_;
};

}  // namespace quorem::ops
