#include "core/transforms/forward/control.h"

#include <algorithm>
#include <utility>

#include "core/transforms/forward/pass.h"
#include "quorem/creation.h"

namespace quorem::forward {
namespace {

using graph::Control;

/// The value or the tangent of an operand or a result.
struct Part {
  size_t number;
  bool is_tangent;
};

class ControlJvp {
 public:
  ControlJvp(const control::Record& record, const gradients::Tape::Entry& entry,
             const Tangents& tangents)
      : record_(record),
        entry_(entry),
        tangents_(tangents),
        carries_(record.control.carries),
        passed_(carries_ + record.control.sliced),
        inputs_(entry.operands) {
    std::ranges::copy(record.bodies[0].arguments, inputs_.begin());
    seeds_.resize(inputs_.size());
    for (size_t k = 0; k < inputs_.size(); ++k) {
      if (tangents[k]) seed(k);
    }
  }

  Tangents run(const std::vector<bool>& wanted, std::vector<transforms::Replacement>& loops) && {
    while (!push_through_bodies(wanted)) {
    }
    Control control = record_.control;
    control.bodies.clear();
    const auto has_seed = [&](size_t k) { return seeds_[k].has_value(); };
    add_parts(0, carries_, has_seed, taken_);
    control.carries = static_cast<int>(taken_.size());
    given_ = taken_;
    add_parts(carries_, passed_, has_seed, taken_);
    control.sliced = static_cast<int>(taken_.size()) - control.carries;
    const auto has_tangent = [&](size_t k) {
      return std::ranges::any_of(found_, [k](const Tangents& x) { return x[k].has_value(); });
    };
    add_parts(carries_, entry_.results.size(), has_tangent, given_);
    std::erase_if(given_, [&](const Part& part) {
      return !part.is_tangent && part.number >= record_.first_residual;
    });

    std::vector<Tensor> operands;
    operands.reserve(taken_.size());
    for (const Part& part : taken_) operands.push_back(operand_for(part));
    if (control.kind == Control::Kind::Cond) operands = {entry_.operands[0]};
    std::vector<control::Function> functions;
    functions.reserve(found_.size());
    for (size_t number = 0; number < found_.size(); ++number) functions.push_back(body(number));
    const std::vector<Tensor> results = control::apply(control, std::move(operands), functions);

    Tangents tangents(entry_.results.size());
    for (size_t k = 0; k < given_.size(); ++k) {
      const Tensor& before = entry_.results[given_[k].number];
      if (given_[k].is_tangent) {
        tangents[given_[k].number] = results[k];
      } else if (!before.is_realized()) {
        loops.push_back({before, results[k]});
      }
    }
    return tangents;
  }

 private:
  void seed(size_t k) {
    seeds_[k] = control::placeholder(inputs_[k].dtype(), inputs_[k].shape(), inputs_[k].device());
  }

  /// A carry has a tangent if its first value does, or if a step gives it one. Returns false if
  /// that found more, and so must be done again.
  bool push_through_bodies(const std::vector<bool>& wanted) {
    found_.clear();
    for (const control::Body& body : record_.bodies) {
      std::vector<size_t> numbers;
      std::vector<Tensor> results;
      for (size_t k = 0; k < wanted.size(); ++k) {
        if (k >= carries_ && !wanted[k]) continue;
        numbers.push_back(k);
        results.push_back(body.results[k]);
      }
      std::vector<transforms::Replacement> inner;
      const Tangents some = push_forward(*body.tape, inputs_, seeds_, results, inner);
      Tangents& all = found_.emplace_back(wanted.size());
      for (size_t k = 0; k < numbers.size(); ++k) all[numbers[k]] = some[k];
      inner_loops_.resize(found_.size());
      inner_loops_.back() = std::move(inner);
    }
    bool is_settled = true;
    for (size_t k = 0; k < carries_; ++k) {
      if (!found_[0][k] || seeds_[k]) continue;
      seed(k);
      is_settled = false;
    }
    return is_settled;
  }

  /// The values from `first` up to `last`, and then the tangents of those that have one.
  static void add_parts(size_t first, size_t last, const auto& has_tangent,
                        std::vector<Part>& parts) {
    for (size_t k = first; k < last; ++k) parts.push_back({k, false});
    for (size_t k = first; k < last; ++k) {
      if (has_tangent(k)) parts.push_back({k, true});
    }
  }

  Tensor operand_for(const Part& part) const {
    const Tensor& value = entry_.operands[part.number];
    if (!part.is_tangent) return value;
    return tangents_[part.number] ? *tangents_[part.number] : zeros_like(value);
  }

  control::Function body(size_t number) const {
    const control::Body& traced = record_.bodies[number];
    std::vector<Tensor> outputs;
    for (const Part& part : given_) {
      const Tensor& value = traced.results[part.number];
      const std::optional<Tensor>& tangent = found_[number][part.number];
      outputs.push_back(!part.is_tangent ? value : tangent ? *tangent : zeros_like(value));
    }
    // The program's inputs are what the new loop passes, and then what it captures.
    std::vector<Part> parts = taken_;
    add_parts(passed_, inputs_.size(), [&](size_t k) { return seeds_[k].has_value(); }, parts);
    std::vector<Tensor> inputs;
    inputs.reserve(parts.size());
    for (const Part& part : parts) {
      inputs.push_back(part.is_tangent ? *seeds_[part.number] : inputs_[part.number]);
    }
    graph::Program program =
        control::close(transforms::substitute(outputs, inner_loops_[number]), traced.epoch, inputs);
    for (size_t k = taken_.size(); k < parts.size(); ++k) inputs[k] = operand_for(parts[k]);
    return [program = std::move(program), inputs = std::move(inputs),
            device = entry_.results[0].device()](const std::vector<Tensor>& arguments) {
      std::vector<Tensor> given = inputs;
      std::ranges::copy(arguments, given.begin());
      return control::call(program, given, device);
    };
  }

  const control::Record& record_;
  const gradients::Tape::Entry& entry_;
  const Tangents& tangents_;
  size_t carries_;
  /// The carries and the sliced operands.
  size_t passed_;
  /// What the bodies have for each operand, and a placeholder for its tangent if it has one.
  std::vector<Tensor> inputs_;
  Tangents seeds_;
  /// For each body, the tangents of its results, and its own loops.
  std::vector<Tangents> found_;
  std::vector<std::vector<transforms::Replacement>> inner_loops_;
  /// The new loop's carries and sliced operands, and its results.
  std::vector<Part> taken_;
  std::vector<Part> given_;
};

}  // namespace

Tangents through_control(const control::Record& record, const gradients::Tape::Entry& entry,
                         const Tangents& operands, const std::vector<bool>& wanted,
                         std::vector<transforms::Replacement>& loops) {
  return ControlJvp(record, entry, operands).run(wanted, loops);
}

}  // namespace quorem::forward
