#include "core/ir/complex.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <stdexcept>
#include <utility>

#include "core/ir/lowering/butterflies.h"
#include "core/ir/lowering/complex_functions.h"
#include "core/ir/lowering/parts.h"

namespace quorem::graph {
namespace lowering {
namespace {

/// What a step has become. Steps that nothing comes to use are dropped at the end.
struct Lowered {
  /// The step itself, or its real and imaginary parts.
  std::vector<Real> parts;
  /// An array in which the parts already lie side by side, if there is one.
  std::optional<Real> pairs = {};
  /// Whether it repeats a smaller tensor, as a factor of a matrix product does.
  bool is_broadcast = false;
  /// Of a Control, the number that each result's first part now has.
  std::vector<int> results = {};

  Parts complex() const { return {parts.at(0), parts.at(1)}; }
  Real interleaved() const {
    if (parts.size() == 1) return parts[0];
    return pairs ? *pairs : interleave(complex());
  }
};

Lowered from_parts(const Parts& z) { return {{z.re, z.im}}; }

Shape with_last(Shape shape, const Index& size) {
  shape.push_back(size);
  return shape;
}

/// The position of the first part of each of some steps, among all their parts, and then the end.
std::vector<int> first_parts(const Program& program, const std::vector<int>& steps) {
  std::vector<int> firsts = {0};
  for (const int step : steps) {
    firsts.push_back(firsts.back() + (is_complex(program.steps[step].dtype) ? 2 : 1));
  }
  return firsts;
}

/// Only a program's own inputs and outputs are interleaved. A body takes and returns the parts
/// apart, so that a loop of complex arithmetic is still one kernel.
class Lowerer {
 public:
  /// A body is given the `first_parts` of its operands.
  explicit Lowerer(const Program& program, std::optional<std::vector<int>> operands = {})
      : program_(program),
        operands_(std::move(operands)),
        emitter_{ProgramBuilder(program.sizes)} {}

  Program run() && {
    for (const Step& step : program_.steps) {
      step_ = &step;
      emitter_.provenance = step.provenance;
      Lowered made = std::visit(*this, step.primitive);
      made.is_broadcast = is_broadcast();
      lowered_.push_back(std::move(made));
    }
    std::vector<int> outputs;
    for (const int output : program_.outputs) {
      emitter_.provenance = program_.steps[output].provenance;
      const Lowered& value = lowered_[output];
      for (const Real& part : operands_ ? value.parts : std::vector{value.interleaved()}) {
        outputs.push_back(part.number());
      }
    }
    return std::move(emitter_.builder).finish(std::move(outputs));
  }

  /// A primitive that is linear over the reals acts on each part alone.
  Lowered operator()(const auto& primitive) { return on_each_part(primitive); }

  Lowered operator()(Input input) {
    if (!operands_) return on_pairs(input, all_parts());
    Lowered made;
    const std::vector<int>& firsts = operands_.value();
    const int end = firsts[input.number + 1];
    for (input.number = firsts[input.number]; input.number < end; ++input.number) {
      made.parts.push_back(add(input, step_->shape, all_parts()));
    }
    return made;
  }

  Lowered operator()(const Complex& /*complex*/) { return {all_parts()}; }
  Lowered operator()(const Part& part) {
    return {{operand(0).parts.at(part.is_imaginary ? 1 : 0)}};
  }

  Lowered operator()(const Move& move) {
    Lowered made = on_each_part(move);
    const std::optional<Real>& pairs = operand(0).pairs;
    if (pairs && std::holds_alternative<symbolic::Reshape>(move.movement)) {
      made.pairs = pairs->reshape(with_last(step_->shape, 2));
    } else if (const auto* shrink = std::get_if<symbolic::Shrink>(&move.movement);
               pairs && shrink) {
      symbolic::Shrink whole = *shrink;
      whole.ranges.emplace_back(0, 2);
      made.pairs = pairs->move(whole);
    }
    return made;
  }

  Lowered operator()(const Elementwise& elementwise) {
    if (!is_complex(step_->dtype) || elementwise.operation == Operation::Where) {
      return on_each_part(elementwise);
    }
    if (elementwise.operation == Operation::Cast) {
      Lowered made{operand(0).parts};
      for (Real& part : made.parts) {
        if (part.dtype() != real_dtype(step_->dtype)) part = add(elementwise, step_->shape, {part});
      }
      if (made.parts.size() == 1) made.parts.push_back(made.parts[0].filled(0));
      return made;
    }
    std::vector<Parts> operands;
    operands.reserve(step_->operands.size());
    for (const int number : step_->operands) operands.push_back(lowered_[number].complex());
    return from_parts(compute(elementwise.operation, operands));
  }

  /// A complex matrix product is four real ones, each a contraction.
  Lowered operator()(const Reduce& reduce) {
    const Step& term = program_.steps[step_->operands[0]];
    if (!is_complex(term.dtype) || !operand(0).is_broadcast ||
        term.primitive != Primitive(Elementwise{Operation::Multiply})) {
      return on_each_part(reduce);
    }
    const auto [a, b] = lowered_[term.operands[0]].complex();
    const auto [c, d] = lowered_[term.operands[1]].complex();
    const auto sum = [&](const Real& x, const Real& y) {
      return add(reduce, step_->shape, {x * y});
    };
    return {{sum(a, c) - sum(b, d), sum(a, d) + sum(b, c)}};
  }

  // An assignment to an array of pairs keeps that form, so that it can be made in place.

  Lowered operator()(Update update) {
    if (!operand(0).pairs) return on_each_part(update);
    update.starts.emplace_back(0);
    update.steps.push_back(1);
    return on_pairs(update, all_pairs());
  }

  Lowered operator()(const Scatter& scatter) {
    if (!operand(0).pairs) return on_each_part(scatter);
    std::vector<Real> operands = all_pairs();
    const Shape shape = operands[1].shape();
    operands[1] =
        operands[1].reshape(with_last(shape, 1)).move(symbolic::Expand{with_last(shape, 2)});
    return on_pairs(scatter, operands);
  }

  Lowered operator()(const Contiguous& contiguous) { return on_pairs(contiguous, all_pairs()); }

  Lowered operator()(const LibraryCall& call) {
    std::vector<Real> operands = all_pairs();
    if (is_complex(step_->dtype)) return on_pairs(call, operands);
    for (Real& matrices : operands) matrices = matrices.reshape(with_last(matrices.shape(), 1));
    return {{add(call, with_last(step_->shape, 1), operands).reshape(step_->shape)}};
  }

  Lowered operator()(const Fourier& fourier) {
    return from_pairs(write_fourier(fourier, operand(0).complex(), operand(1).parts[0]));
  }

  Lowered operator()(Control control) {
    const std::vector<int> firsts = first_parts(program_, step_->operands);
    std::vector<int> results = first_parts(*control.bodies[0], control.bodies[0]->outputs);
    for (auto& body : control.bodies) {
      body = std::make_shared<const Program>(Lowerer(*body, firsts).run());
    }
    control.sliced = firsts[control.carries + control.sliced] - firsts[control.carries];
    control.carries = firsts[control.carries];
    return {.parts = {add(control, {}, all_parts())}, .results = std::move(results)};
  }

  Lowered operator()(const Result& result) {
    const Lowered& control = operand(0);
    Lowered made;
    for (int k = control.results[result.number]; k < control.results[result.number + 1]; ++k) {
      made.parts.push_back(add(Result{k}, step_->shape, control.parts));
    }
    return made;
  }

 private:
  const Lowered& operand(size_t k) const { return lowered_[step_->operands[k]]; }

  bool is_broadcast() const {
    const Primitive& primitive = step_->primitive;
    if (const auto* move = std::get_if<Move>(&primitive)) {
      return std::holds_alternative<symbolic::Expand>(move->movement) || operand(0).is_broadcast;
    }
    return (std::holds_alternative<Elementwise>(primitive) ||
            std::holds_alternative<Complex>(primitive) ||
            std::holds_alternative<Part>(primitive)) &&
           std::ranges::all_of(step_->operands, [&](int k) { return lowered_[k].is_broadcast; });
  }

  Real add(Primitive primitive, Shape shape, const std::vector<Real>& operands) {
    return Real(emitter_, -1)
        .add(std::move(primitive), real_dtype(step_->dtype), std::move(shape), operands);
  }

  std::vector<Real> all_parts() const {
    std::vector<Real> all;
    for (const int number : step_->operands) {
      all.insert(all.end(), lowered_[number].parts.begin(), lowered_[number].parts.end());
    }
    return all;
  }

  std::vector<Real> all_pairs() const {
    std::vector<Real> all;
    all.reserve(step_->operands.size());
    for (const int number : step_->operands) all.push_back(lowered_[number].interleaved());
    return all;
  }

  Lowered on_each_part(const Primitive& primitive) {
    Lowered made;
    for (int part = 0; part < (is_complex(step_->dtype) ? 2 : 1); ++part) {
      std::vector<Real> operands;
      for (const int number : step_->operands) {
        const std::vector<Real>& parts = lowered_[number].parts;
        operands.push_back(part == 0 ? parts.front() : parts.back());
      }
      made.parts.push_back(add(primitive, step_->shape, operands));
    }
    return made;
  }

  Lowered on_pairs(const Primitive& primitive, const std::vector<Real>& operands) {
    if (!is_complex(step_->dtype)) return {{add(primitive, step_->shape, operands)}};
    return from_pairs(add(primitive, with_last(step_->shape, 2), operands));
  }

  Lowered from_pairs(const Real& pairs) const {
    const auto [re, im] = deinterleave(pairs, static_cast<int>(step_->shape.size()), step_->shape);
    return {{re, im}, pairs};
  }

  const Program& program_;
  std::optional<std::vector<int>> operands_;
  Emitter emitter_;
  std::vector<Lowered> lowered_;
  const Step* step_ = nullptr;
};

}  // namespace
}  // namespace lowering

bool takes_complex(codegen::Operation operation) {
  using enum codegen::Operation;
  constexpr codegen::Operation kTaken[] = {
      Where, Cast,  Negate, Add,   Subtract, Multiply, Divide, Power, SquareRoot,
      Exp,   Expm1, Log,    Log1p, Log2,     Log10,    Sin,    Cos,   Tan,
      Asin,  Acos,  Atan,   Sinh,  Cosh,     Tanh,     Asinh,  Acosh, Atanh};
  return std::ranges::count(kTaken, operation) != 0;
}

Program lowered(const Program& program) {
  const bool has_any = any_step(program, [](const Step& step) {
    return is_complex(step.dtype) || std::holds_alternative<LibraryCall>(step.primitive);
  });
  return has_any ? lowering::Lowerer(program).run() : program;
}

}  // namespace quorem::graph
