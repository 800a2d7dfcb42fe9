#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/program.h"
#include "core/runtime/graph/node.h"
#include "core/tensor/roles/roles.h"

/// How roles pass through the primitives. Callers skip all this for tensors that have none.
namespace quorem::roles {

/// The roles with which a node was made, for `explain` and the visualizer.
struct Annotation final : graph::Annotation {
  std::string result_text() const override { return result ? to_string(*result) : ""; }
  std::string operand_text(size_t k) const override {
    return operands[k] ? to_string(*operands[k]) : "";
  }

  RolesPointer result;
  std::vector<RolesPointer> operands;
};

/// The roles of a primitive's result. Throws RoleError if those of its operands disagree.
RolesPointer propagate(const graph::Primitive& primitive, std::span<const Tensor> operands,
                       const Shape& shape);

/// The same factors in the same order, in axes of other sizes.
std::vector<Axis> regroup(const std::vector<Axis>& axes, const Shape& shape);

/// For `view`, which only adds and drops axes of size 1: its axis `k` is axis `sources[k]` of `x`,
/// or new if that is -1. A reshape alone cannot tell such axes apart.
Tensor follow(const Tensor& view, const Tensor& x, const std::vector<int>& sources);
Tensor follow_insertion(const Tensor& view, const Tensor& x, int position);
Tensor follow_removal(const Tensor& view, const Tensor& x, const std::vector<int>& removed);
/// For `view`, which is `x` with one axis rotated to begin at `start`.
Tensor follow_roll(const Tensor& view, const Tensor& x, int axis, const Size& start);
/// For `result`, whose last `count` axes sample those of `x` more or less finely, as windows do.
Tensor follow_resampling(const Tensor& result, const Tensor& x, int count);

/// Of `(..., rows, inner)` and `(..., inner, columns)`.
void check_matmul(const Tensor& left, const Tensor& right);

/// The roles of an argument of `jit`, for a placeholder whose sizes may be Dims.
RolesPointer generalize(const RolesPointer& roles, const Shape& shape);
/// With each Dim replaced by its value.
RolesPointer specialize(const RolesPointer& roles, std::span<const Size> dims,
                        std::span<const uint64_t> values);

}  // namespace quorem::roles
