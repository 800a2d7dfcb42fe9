// Reverse mode autodiff: the backward pass over a tape, and `vjp`, `grad` and `custom_vjp` on it.

#include "quorem/gradients.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <stdexcept>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/indexing/scatter.h"
#include "core/tensor/checks.h"
#include "core/tensor/primitives.h"
#include "core/tensor/tape.h"
#include "core/transforms/autodiff/contributions.h"
#include "core/transforms/autodiff/control.h"
#include "core/transforms/autodiff/rules.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"

namespace quorem {
namespace gradients {
namespace {

/// Checks what the user's code gave as the cotangents of `values`, and casts it.
std::vector<Tensor> fitted(std::string_view operation, std::string_view noun,
                           const std::vector<Tensor>& cotangents,
                           const std::vector<Tensor>& values) {
  if (cotangents.size() != values.size()) {
    throw ShapeError(message(operation, ": got ", cotangents.size(), " cotangents for ",
                             values.size(), " ", noun, "s; give one for each"));
  }
  std::vector<Tensor> checked;
  for (size_t k = 0; k < values.size(); ++k) {
    if (!graph::provably_equal(cotangents[k].shape(), values[k].shape())) {
      throw ShapeError(message(operation, ": ", noun, " ", k, " has shape ", values[k].shape(),
                               ", so its cotangent must too, not ", cotangents[k].shape()));
    }
    ops::common_device(operation, std::vector{values[k], cotangents[k]});
    const Tensor given = cotangents[k].unnamed();
    checked.push_back(
        (is_complex(values[k].dtype()) ? given : real(given)).astype(values[k].dtype()));
  }
  return checked;
}

/// The axis that `movement` cuts a run of elements from, if it does only that, at fixed positions.
std::optional<int> sliced_axis(const symbolic::Movement& movement, const Application& at) {
  const auto* shrink = std::get_if<symbolic::Shrink>(&movement);
  if (shrink == nullptr) return std::nullopt;
  std::optional<int> found;
  for (int axis = 0; axis < at.result.ndim(); ++axis) {
    if (at.result.shape(axis) == at.operand().shape(axis)) continue;
    const auto& [start, stop] = shrink->ranges[axis];
    if (found || !start.is_constant() || !stop.is_constant()) return std::nullopt;
    found = axis;
  }
  return found;
}

/// One reverse walk of a tape, which accumulates cotangents from its results back to its arguments.
class BackwardPass {
 public:
  explicit BackwardPass(const Tape& tape) : tape_(tape) {
    for (const Tape::Entry& entry : tape.entries) {
      const auto* move = std::get_if<graph::Move>(std::get_if<graph::Primitive>(&entry.rule));
      if (move != nullptr && keeps_products(move->movement, shows_windows(entry.operands[0]))) {
        window_views_.insert(entry.results[0].node().get());
      }
    }
  }

  std::vector<Tensor> run(const std::vector<Tensor>& results,
                          const std::vector<Tensor>& cotangents) && {
    add_all(results, fitted("vjp", "result", cotangents, results), false);
    walk();
    std::vector<Tensor> gradients;
    gradients.reserve(tape_.arguments.size());
    for (const Tensor& x : tape_.arguments) gradients.push_back(like(x, take(x)));
    return gradients;
  }

  Cotangents run(std::span<const Tensor> results, const Cotangents& cotangents,
                 std::span<const Tensor> arguments) && {
    for (const Tensor& x : arguments) body_inputs_.insert(x.node().get());
    add_present(results, cotangents);
    walk();
    return take_present(arguments);
  }

 private:
  void walk() {
    for (auto entry = tape_.entries.rbegin(); entry != tape_.entries.rend(); ++entry) {
      if (std::ranges::none_of(entry->results, [&](const Tensor& x) { return is_reached(x); })) {
        continue;
      }
      const graph::OriginScope scope(entry->results[0].node()->origin(), graph::Pass::Backward);
      std::visit([&](const auto& rule) { visit(rule, *entry); }, entry->rule);
    }
  }

  bool is_reached(const Tensor& x) const { return cotangents_.contains(x.node().get()); }
  bool shows_windows(const Tensor& x) const { return window_views_.contains(x.node().get()); }
  bool wants(const Tensor& x) const { return tape_.has(x) && !graph::is_empty(x.shape()); }

  Contributions& of(const Tensor& x) { return cotangents_[x.node().get()]; }

  /// Removes and sums the contributions to the cotangent of `x`. Zero if there are none.
  Cotangent take(const Tensor& x) {
    auto found = cotangents_.extract(x.node().get());
    if (found) return std::move(found.mapped()).sum(x.shape());
    return {.value = primitives::constant_like(x.unnamed(), 0), .has_structural_zeros = true};
  }

  /// The cotangent as a tensor with the shape and roles of `x`.
  static Tensor like(const Tensor& x, const Cotangent& cotangent) {
    return Tensor(primitives::reshape(cotangent.total(), x.shape()).node(), x.roles());
  }

  void add_all(const std::vector<Tensor>& values, const std::vector<Tensor>& cotangents,
               bool has_structural_zeros) {
    for (size_t k = 0; k < values.size(); ++k) {
      if (wants(values[k]))
        of(values[k]).add(
            Cotangent{.value = cotangents[k], .has_structural_zeros = has_structural_zeros});
    }
  }

  void add_present(std::span<const Tensor> values, const Cotangents& cotangents) {
    for (size_t k = 0; k < values.size(); ++k) {
      if (!cotangents.values[k]) continue;
      add_all({values[k]}, {*cotangents.values[k]}, cotangents.has_structural_zeros);
    }
  }

  Cotangents take_present(std::span<const Tensor> values) {
    Cotangents taken;
    for (const Tensor& x : values) {
      taken.values.emplace_back();
      if (!is_reached(x)) continue;
      const Cotangent cotangent = take(x);
      taken.values.back() = like(x.unnamed(), cotangent);
      if (cotangent.any_structural_zeros()) taken.has_structural_zeros = true;
    }
    return taken;
  }

  /// Passes slices back through a permutation one by one, so that they are concatenated in the
  /// operand's own order. Returns whether it applied.
  bool permute_slices(const symbolic::Movement& movement, const Application& at) {
    const auto* permute = std::get_if<symbolic::Permute>(&movement);
    if (permute == nullptr || of(at.result).only_slices().empty()) return false;
    const Contributions slices = std::move(cotangents_.extract(at.result.node().get()).mapped());
    for (const Slice& slice : slices.only_slices()) {
      of(at.operand())
          .add(Slice{permute->axes[slice.axis], slice.start,
                     through_movement(movement, at, slice.cotangent)});
    }
    return true;
  }

  /// In a body, adds a gather's cotangent into that of its source, so that a step which reads one
  /// row costs one row. Returns whether it applied.
  bool scatter_in_place(const graph::Gather& gather, const Application& at,
                        const Tensor& cotangent) {
    const Tensor& source = at.operands[0];
    if (!body_inputs_.contains(source.node().get()) || !is_reached(source)) return false;
    const Tensor total = ops::scatter_sum(like(source, take(source)), at.operands[1], cotangent,
                                          gather.axis, gather.checked);
    of(source).add(Cotangent{.value = total, .has_structural_zeros = true});
    return true;
  }

  void visit(const graph::Primitive& primitive, const Tape::Entry& entry) {
    Application at{entry.operands, entry.results[0], 0, shows_windows(entry.results[0])};
    const auto* move = std::get_if<graph::Move>(&primitive);
    if (move != nullptr && permute_slices(move->movement, at)) return;
    Cotangent cotangent = take(at.result);
    const bool keeps_parts =
        at.shows_windows ||
        (move != nullptr && std::holds_alternative<symbolic::Expand>(move->movement)) ||
        (std::holds_alternative<graph::Elementwise>(primitive) && cotangent.is_elementwise());
    if (!keeps_parts) cotangent = cotangent.settled();
    const auto* gather = std::get_if<graph::Gather>(&primitive);
    if (gather != nullptr && scatter_in_place(*gather, at, cotangent.value)) return;
    if (const auto axis = move != nullptr ? sliced_axis(move->movement, at) : std::nullopt) {
      const Size& start = std::get<symbolic::Shrink>(move->movement).ranges[*axis].first;
      return of(at.operand()).add(Slice{*axis, start.offset(), cotangent});
    }
    for (; at.wanted < std::ssize(entry.operands); ++at.wanted) {
      if (!wants(at.operand())) continue;
      if (const auto found = pull_back(primitive, at, cotangent)) of(at.operand()).add(*found);
    }
  }

  void visit(const TensorFunction& pullback, const Tape::Entry& entry) {
    bool has_structural_zeros = false;
    std::vector<Tensor> given;
    for (const Tensor& result : entry.results) {
      const Cotangent cotangent = take(result);
      has_structural_zeros = has_structural_zeros || cotangent.any_structural_zeros();
      given.push_back(like(result, cotangent));
    }
    add_all(entry.operands, fitted("custom_vjp", "argument", pullback(given), entry.operands),
            has_structural_zeros);
  }

  void visit(const std::shared_ptr<const control::Record>& record, const Tape::Entry& entry) {
    std::vector<bool> wanted;
    wanted.reserve(entry.operands.size());
    for (const Tensor& operand : entry.operands) wanted.push_back(wants(operand));
    add_present(entry.operands,
                through_control(*record, entry, take_present(entry.results), wanted));
  }

  const Tape& tape_;
  absl::flat_hash_set<const graph::Node*> window_views_;
  absl::flat_hash_set<const graph::Node*> body_inputs_;
  absl::flat_hash_map<const graph::Node*, Contributions> cotangents_;
};

Vjp differentiate(std::string_view operation, const TensorFunction& function,
                  const std::vector<Tensor>& arguments) {
  for (const Tensor& argument : arguments) {
    if (is_inexact(argument.dtype())) continue;
    throw DTypeError(message(operation, ": cannot differentiate by a tensor of ", argument.dtype(),
                             "; cast it to a float dtype, or pass it as another argument"));
  }
  const TapeScope recording(arguments);
  const std::vector<Tensor> results = function(recording.arguments());
  return {results, [tape = recording.tape(), results](const std::vector<Tensor>& cotangents) {
            return BackwardPass(*tape).run(results, cotangents);
          }};
}

[[noreturn]] void refuse_capture() {
  throw std::logic_error(
      "custom_vjp: the function captures a tensor that is being differentiated, whose gradient its "
      "rule cannot give; pass that tensor as an argument, by position");
}

/// Records a custom VJP on the innermost tape alone. Outer derivatives differentiate `forward` and
/// the pullback, as they do any other code.
std::vector<Tensor> call_with_rule(Tape& tape,
                                   const std::function<Vjp(const std::vector<Tensor>&)>& forward,
                                   const std::vector<Tensor>& arguments) {
  std::vector<Tensor> hidden = arguments;
  for (Tensor& argument : hidden) {
    if (is_recorded(argument)) argument = hide_from(tape, argument);
  }
  Vjp found = forward(hidden);
  for (Tensor& result : found.results) {
    if (is_recorded_since(tape, result)) refuse_capture();
    result = hide_from(tape, result);
  }
  const auto lock = graph::lock_graphs();
  tape.add({std::move(found.pullback), arguments, found.results});
  return found.results;
}

}  // namespace

Cotangents pull_back(const Tape& tape, std::span<const Tensor> results,
                     const Cotangents& cotangents, std::span<const Tensor> arguments) {
  return BackwardPass(tape).run(results, cotangents, arguments);
}

}  // namespace gradients

Vjp vjp(const TensorFunction& function, const std::vector<Tensor>& arguments) {
  return gradients::differentiate("vjp", function, arguments);
}

Tensor stop_gradient(const Tensor& x) { return gradients::detached(x); }

TensorFunction custom_vjp(TensorFunction function,
                          std::function<Vjp(const std::vector<Tensor>&)> forward) {
  return [function = std::move(function),
          forward = std::move(forward)](const std::vector<Tensor>& arguments) {
    const std::shared_ptr<gradients::Tape> tape = gradients::innermost_tape(arguments);
    if (tape) return gradients::call_with_rule(*tape, forward, arguments);
    std::vector<Tensor> results = function(arguments);
    if (gradients::innermost_tape(results)) gradients::refuse_capture();
    return results;
  };
}

std::pair<Tensor, std::vector<Tensor>> detail::value_and_grad(
    const std::function<Tensor(const std::vector<Tensor>&)>& function,
    const std::vector<Tensor>& arguments) {
  const Vjp found = gradients::differentiate(
      "grad", [&](const std::vector<Tensor>& x) { return std::vector{function(x)}; }, arguments);
  const Tensor& value = found.results.front();
  if (value.ndim() != 0) {
    throw ShapeError(message("grad: the function must return one number, of shape (), not shape ",
                             value.shape(), "; sum it, or use vjp"));
  }
  if (!is_floating(value.dtype())) {
    throw DTypeError(
        message("grad: the function must return a float, not ", value.dtype(),
                is_complex(value.dtype()) ? "; return its real or abs, or use vjp" : ""));
  }
  return {value, found.pullback({primitives::constant_like(value, 1)})};
}

}  // namespace quorem
