#include "core/transforms/autodiff/control.h"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <variant>

#include "core/tensor/effects.h"
#include "core/tensor/primitives.h"

namespace quorem::gradients {
namespace {

using graph::Control;

Tensor zeros_of(const Tensor& x) { return primitives::constant_like(x.unnamed(), 0); }

Tensor placeholder_like(const Tensor& x) {
  return control::placeholder(x.dtype(), x.shape(), x.device());
}

/// The gradient of a branch is a branch, each side of which computes again what it needs.
Cotangents through_cond(const control::Record& record, const Tape::Entry& entry,
                        const Cotangents& cotangents, const std::vector<bool>& wanted) {
  std::vector<Tensor> targets;
  for (size_t k = 0; k < wanted.size(); ++k) {
    if (wanted[k]) targets.push_back(entry.operands[k]);
  }
  std::vector<control::Function> branches;
  for (const control::Body& body : record.bodies) {
    std::vector<Tensor> inputs;
    Cotangents given{.has_structural_zeros = cotangents.has_structural_zeros};
    for (const std::optional<Tensor>& cotangent : cotangents.values) {
      given.values.push_back(cotangent ? inputs.emplace_back(placeholder_like(*cotangent))
                                       : std::optional<Tensor>());
    }
    effects::Effects emitted;
    const Cotangents found = effects::collect(
        emitted, [&] { return pull_back(*body.tape, body.results, given, targets); });
    std::vector<Tensor> results;
    results.reserve(targets.size());
    for (size_t k = 0; k < targets.size(); ++k) {
      results.push_back(found.values[k] ? *found.values[k] : zeros_of(targets[k]));
    }
    results.insert(results.end(), emitted.operands.begin(), emitted.operands.end());
    graph::Program program = control::close(results, body.epoch, inputs);
    auto input = inputs.begin();
    for (const std::optional<Tensor>& cotangent : cotangents.values) {
      if (cotangent) *input++ = *cotangent;
    }
    branches.emplace_back([&entry, program = std::move(program), inputs,
                           list = std::move(emitted.list)](const auto&) {
      std::vector<Tensor> outputs = control::call(program, inputs, entry.operands[0].device());
      effects::emit_from(list, outputs);
      return outputs;
    });
  }
  const std::vector<Tensor> results =
      control::apply({.kind = Control::Kind::Cond}, {entry.operands[0]}, branches);
  Cotangents found{.has_structural_zeros = true};
  auto result = results.begin();
  for (const bool is_wanted : wanted) {
    found.values.push_back(is_wanted ? *result++ : std::optional<Tensor>());
  }
  return found;
}

/// Backpropagation through time: a scan in the other direction. It carries the cotangents of the
/// carries and the running totals of those of the captured tensors, slices the residuals, and
/// stacks the cotangents of the sliced operands.
class ScanGradient {
 public:
  ScanGradient(const control::Record& record, const Tape::Entry& entry,
               const Cotangents& cotangents)
      : record_(record),
        control_(record.control),
        body_(record.bodies[0]),
        entry_(entry),
        cotangents_(cotangents) {}

  Cotangents run(const std::vector<bool>& wanted) && {
    const int passed = control_.carries + control_.sliced;
    totals_.resize(wanted.size());
    for (size_t k = passed; k < wanted.size(); ++k) {
      if (wanted[k]) totals_[k] = placeholder_like(entry_.operands[k]);
    }
    const Cotangents found = pull_back_one_step();
    std::vector<int> stacked;
    for (int k = 0; k < std::ssize(wanted); ++k) {
      if (k < control_.carries && seeds_.values[k]) {
        const std::optional<Tensor>& last = cotangents_.values[k];
        carry(k, *seeds_.values[k], last ? *last : zeros_of(entry_.operands[k]),
              found.values[k] ? *found.values[k] : zeros_of(entry_.operands[k]));
      } else if (const std::optional<Tensor>& total = totals_[k]) {
        // A tensor that the body only compares is not on its tape, and gives nothing back.
        const Tensor next = found.values[k].value_or(*total);
        if (next.node() != total->node()) carry(k, *total, zeros_of(next), next);
      } else if (wanted[k] && found.values[k]) {
        stacked.push_back(k);
      }
    }
    const size_t carries = inputs_.size();
    for (const int k : stacked) {
      outputs_.push_back(*found.values[k]);
      targets_.push_back(k);
    }
    Cotangents result{.values = std::vector<std::optional<Tensor>>(wanted.size()),
                      .has_structural_zeros = true};
    const std::vector<Tensor> results = scan_back(carries);
    for (size_t k = 0; k < results.size(); ++k) result.values[targets_[k]] = results[k];
    return result;
  }

 private:
  /// The cotangents of the body's inputs, for placeholders. A carry has one if its last value does,
  /// or if a step gives it one. That, and whether any has structural zeros, is a fixed point.
  Cotangents pull_back_one_step() {
    std::vector<Tensor> inputs = entry_.operands;
    std::ranges::copy(body_.arguments, inputs.begin());
    std::vector<Tensor> seeded = body_.results;
    seeded.insert(seeded.end(), inputs.begin(), inputs.end());
    seeds_.has_structural_zeros = cotangents_.has_structural_zeros;
    for (size_t k = 0; k < body_.results.size(); ++k) {
      seeds_.values.push_back(cotangents_.values[k] ? placeholder_like(body_.results[k])
                                                    : std::optional<Tensor>());
    }
    while (true) {
      Cotangents given = seeds_;
      given.values.insert(given.values.end(), totals_.begin(), totals_.end());
      Cotangents found =
          effects::collect(emitted_, [&] { return pull_back(*body_.tape, seeded, given, inputs); });
      bool has_grown = found.has_structural_zeros && !seeds_.has_structural_zeros;
      seeds_.has_structural_zeros |= has_grown;
      for (int k = 0; k < control_.carries; ++k) {
        if (!found.values[k] || seeds_.values[k]) continue;
        seeds_.values[k] = placeholder_like(inputs[k]);
        seeds_.has_structural_zeros = has_grown = true;
      }
      if (!has_grown) return found;
    }
  }

  void carry(int target, const Tensor& placeholder, const Tensor& first, const Tensor& next) {
    inputs_.push_back(placeholder);
    values_.push_back(first);
    outputs_.push_back(next);
    targets_.push_back(target);
  }

  std::vector<Tensor> scan_back(size_t carries) {
    // For each input after the carries, the result of the forward scan that it is a row of, or -1.
    std::vector<int> saved;
    const auto offer = [&](const Tensor& row, const Tensor& rows, int result) {
      inputs_.push_back(row);
      values_.push_back(rows);
      saved.push_back(result);
    };
    std::vector<int> unchanged;
    for (int k = control_.carries; k < std::ssize(body_.results); ++k) {
      if (seeds_.values[k]) offer(*seeds_.values[k], *cotangents_.values[k], -1);
      const int carried = k - static_cast<int>(record_.first_residual);
      if (carried >= 0 && carried < control_.carries &&
          body_.results[carried].node() == body_.arguments[carried].node()) {
        unchanged.push_back(carried);
      } else {
        offer(body_.results[k], entry_.results[k], k);
      }
    }
    for (int k = control_.carries; k < control_.carries + control_.sliced; ++k) {
      offer(body_.arguments[k], entry_.operands[k], -1);
    }
    const size_t rows_end = inputs_.size();
    for (const int k : unchanged) offer(body_.arguments[k], entry_.operands[k], -1);
    outputs_.insert(outputs_.end(), emitted_.operands.begin(), emitted_.operands.end());
    const graph::Program program = control::close(outputs_, body_.epoch, inputs_);
    std::ranges::copy(values_, inputs_.begin());

    // The positions among the inputs of what the new scan carries, and of what it slices.
    std::vector<size_t> passed;
    std::vector<bool> is_read(inputs_.size());
    for (const graph::Step& step : program.steps) {
      if (const auto* input = std::get_if<graph::Input>(&step.primitive)) {
        is_read[input->number] = true;
      }
    }
    std::vector<Tensor> operands;
    for (size_t k = 0; k < rows_end; ++k) {
      if (k >= carries && !is_read[k]) continue;
      passed.push_back(k);
      operands.push_back(inputs_[k]);
      if (k >= carries && saved[k - carries] >= 0) {
        control::note_wanted(record_, inputs_[k], saved[k - carries]);
      }
    }
    const auto step = [&](const std::vector<Tensor>& arguments) {
      std::vector<Tensor> inputs = inputs_;
      for (size_t k = 0; k < passed.size(); ++k) inputs[passed[k]] = arguments[k];
      std::vector<Tensor> outputs = control::call(program, inputs, entry_.results[0].device());
      effects::emit_from(emitted_.list, outputs);
      return outputs;
    };
    return control::apply({.kind = Control::Kind::Scan,
                           .carries = static_cast<int>(carries),
                           .sliced = static_cast<int>(passed.size() - carries),
                           .length = control_.length,
                           .reverse = !control_.reverse},
                          std::move(operands), {step});
  }

  const control::Record& record_;
  const Control& control_;
  const control::Body& body_;
  const Tape::Entry& entry_;
  const Cotangents& cotangents_;
  /// A placeholder for the cotangent of each of the body's results that has one.
  Cotangents seeds_;
  /// One for the running total of each captured tensor that is wanted, by its position.
  std::vector<std::optional<Tensor>> totals_;
  // The backward step: its inputs, the tensor that each is taken from, its outputs, and the operand
  // whose cotangent each becomes.
  std::vector<Tensor> inputs_;
  std::vector<Tensor> values_;
  std::vector<Tensor> outputs_;
  std::vector<int> targets_;
  /// The effects of the custom rules in the backward step.
  effects::Effects emitted_;
};

}  // namespace

Cotangents through_control(const control::Record& record, const Tape::Entry& entry,
                           const Cotangents& cotangents, const std::vector<bool>& wanted) {
  if (record.control.kind == Control::Kind::While) {
    throw std::logic_error(
        "grad: a while_loop, or a fori_loop whose bounds are tensors, has no reverse-mode "
        "gradient, "
        "since its number of steps is not known; use jvp, or a scan of the most steps it may take");
  }
  if (record.control.kind == Control::Kind::Cond) {
    return through_cond(record, entry, cotangents, wanted);
  }
  return ScanGradient(record, entry, cotangents).run(wanted);
}

}  // namespace quorem::gradients
