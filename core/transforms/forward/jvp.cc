// `jvp`, and the Jacobians, which batch a walk of one tape over the standard basis.

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/tensor/checks.h"
#include "core/tensor/primitives.h"
#include "core/tensor/tape.h"
#include "core/transforms/autodiff/control.h"
#include "core/transforms/forward/pass.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/transforms.h"

namespace quorem {
namespace forward {
namespace {

/// One call of a function, on a tape.
struct Recorded {
  Recorded(std::string_view operation, const TensorFunction& function,
           const std::vector<Tensor>& arguments) {
    for (const Tensor& argument : arguments) {
      if (is_inexact(argument.dtype())) continue;
      throw DTypeError(message(operation, ": cannot differentiate by a tensor of ",
                               argument.dtype(),
                               "; cast it to a float dtype, or pass it as another argument"));
    }
    const gradients::TapeScope recording(arguments);
    results = function(recording.arguments());
    tape = recording.tape();
  }

  std::vector<Tensor> results;
  std::shared_ptr<const gradients::Tape> tape;
};

std::vector<Tensor> or_zeros(const Tangents& found, std::span<const Tensor> values) {
  std::vector<Tensor> all;
  all.reserve(values.size());
  for (size_t k = 0; k < values.size(); ++k) {
    all.push_back(found[k] ? *found[k] : zeros_like(values[k].unnamed()));
  }
  return all;
}

/// So that a loop which computes tangents does not also run without them. Another tape would miss
/// the nodes that this copies.
std::vector<Tensor> with_shared_loops(const std::vector<Tensor>& tensors,
                                      const std::vector<transforms::Replacement>& loops) {
  if (loops.empty() || gradients::is_differentiating(tensors)) return tensors;
  return transforms::substitute(tensors, loops);
}

/// Applies a linear map to each basis vector of `like`. The axes of `like` come first in each
/// result, or else last.
std::vector<Tensor> over_basis(const Tensor& like, bool is_first,
                               const std::function<std::vector<Tensor>(const Tensor&)>& map) {
  if (is_complex(like.dtype())) {
    throw DTypeError(
        message("jacobian: ",
                is_first ? "reverse mode needs real results" : "forward mode needs real arguments",
                ", not ", like.dtype(), "; give their real and imag apart"));
  }
  const Size count = symbolic::element_count(like.shape());
  ops::check_shape("jacobian", {count, count});
  const Tensor identity = primitives::coordinate({count, count}, 0, like.device()) ==
                          primitives::coordinate({count, count}, 1, like.device());
  const auto on_row = [&](const std::vector<Tensor>& row) {
    return map(primitives::reshape(row[0], like.shape()));
  };
  std::vector<Tensor> results =
      detail::vmap(on_row, {identity.astype(like.dtype())}, {.out_axes = {is_first ? 0 : -1}});
  for (Tensor& result : results) {
    const Shape shape = ops::splice(result.shape(), is_first ? 0 : result.ndim() - 1, like.shape());
    ops::check_shape("jacobian", shape);
    result = primitives::reshape(result.unnamed(), shape);
  }
  return results;
}

}  // namespace
}  // namespace forward

Jvp jvp(const TensorFunction& function, const std::vector<Tensor>& primals,
        const std::vector<Tensor>& tangents) {
  if (tangents.size() != primals.size()) {
    throw ShapeError(message("jvp: got ", tangents.size(), " tangents for ", primals.size(),
                             " primals; give one for each"));
  }
  forward::Tangents given;
  for (size_t k = 0; k < primals.size(); ++k) {
    if (!graph::provably_equal(primals[k].shape(), tangents[k].shape())) {
      throw ShapeError(message("jvp: primal ", k, " has shape ", primals[k].shape(),
                               ", so its tangent must too, not ", tangents[k].shape()));
    }
    ops::common_device("jvp", std::vector{primals[k], tangents[k]});
    given.emplace_back(tangents[k].astype(primals[k].dtype()));
  }
  const forward::Recorded call("jvp", function, primals);
  std::vector<transforms::Replacement> loops;
  const forward::Tangents found =
      forward::push_forward(*call.tape, call.tape->arguments, given, call.results, loops);
  std::vector<Tensor> all = call.results;
  for (const Tensor& tangent : forward::or_zeros(found, call.results)) {
    all.emplace_back(tangent.node(), all[all.size() - call.results.size()].roles());
  }
  all = forward::with_shared_loops(all, loops);
  const auto middle = all.begin() + std::ssize(call.results);
  return {{all.begin(), middle}, {middle, all.end()}};
}

std::vector<Tensor> detail::jacfwd(const TensorFunction& function,
                                   const std::vector<Tensor>& arguments) {
  const forward::Recorded call("jacfwd", function, arguments);
  std::vector<std::vector<Tensor>> columns;
  columns.reserve(arguments.size());
  for (size_t k = 0; k < arguments.size(); ++k) {
    columns.push_back(forward::over_basis(arguments[k], false, [&](const Tensor& direction) {
      forward::Tangents given(arguments.size());
      given[k] = direction;
      std::vector<transforms::Replacement> loops;
      const forward::Tangents found =
          forward::push_forward(*call.tape, call.tape->arguments, given, call.results, loops);
      return forward::with_shared_loops(forward::or_zeros(found, call.results), loops);
    }));
  }
  std::vector<Tensor> blocks;
  for (size_t k = 0; k < call.results.size(); ++k) {
    for (const std::vector<Tensor>& column : columns) blocks.push_back(column[k]);
  }
  return blocks;
}

std::vector<Tensor> detail::jacrev(const TensorFunction& function,
                                   const std::vector<Tensor>& arguments) {
  const forward::Recorded call("jacrev", function, arguments);
  std::vector<Tensor> blocks;
  for (size_t k = 0; k < call.results.size(); ++k) {
    if (!is_inexact(call.results[k].dtype())) {
      throw DTypeError(message("jacrev: the function must return floats, not ",
                               call.results[k].dtype(), "; return the rest as aux"));
    }
    const auto pull_back = [&](const Tensor& direction) {
      gradients::Cotangents given{.values = forward::Tangents(call.results.size()),
                                  .has_structural_zeros = call.results[k].ndim() != 0};
      given.values[k] = direction;
      const std::vector<Tensor>& inputs = call.tape->arguments;
      return forward::or_zeros(gradients::pull_back(*call.tape, call.results, given, inputs).values,
                               inputs);
    };
    for (Tensor& block : forward::over_basis(call.results[k], true, pull_back)) {
      blocks.push_back(std::move(block));
    }
  }
  return blocks;
}

}  // namespace quorem
