#include "core/compiler/fusion/definitions.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "codegen/ir/stage/analysis.h"
#include "codegen/ir/stage/selectors.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::fusion {

namespace {

using codegen::Expression;
using codegen::Operation;
using graph::Step;

/// A load that is always in bounds drops its condition, which would hide its reuse from scheduling.
Predicate guard(const Position& position, const graph::Shape& shape) {
  if (position.valid.is_true()) return {};
  std::vector<Index> inside;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    inside.push_back(position.coordinates[axis]);
    inside.push_back(shape[axis] - position.coordinates[axis] - 1);
  }
  return simplify(Predicate(inside)).is_true() ? Predicate() : position.valid;
}

class DefinitionBuilder {
 public:
  DefinitionBuilder(const graph::Program& program, Placement& placement,
                    codegen::Pipeline& pipeline)
      : program_(program), placement_(placement), pipeline_(pipeline), pool_(pipeline.pool) {}

  std::vector<int> run() && {
    std::ranges::stable_sort(placement_.pending_definitions, {}, &PendingDefinition::step);
    auto pending_definition = placement_.pending_definitions.begin();
    for (int number = 0; std::cmp_less(number, program_.steps.size()); ++number) {
      const Step& step = program_.steps[number];
      for (Use* use : placement_.uses[number]) {
        if (!use->expanded) continue;
        use->expression = std::visit(
            [&](const auto& primitive) { return build(primitive, step, *use); }, step.primitive);
      }
      const auto first = pending_definition;
      while (pending_definition != placement_.pending_definitions.end() &&
             pending_definition->step == number)
        ++pending_definition;
      const Reason reason = placement_.reasons[number];
      arrays_.push_back(
          reason == Reason::Inlined ? -1 : define(step, reason, {first, pending_definition}));
      for (Use* use : placement_.uses[number]) {
        if (!use->expanded) use->expression = load(step, arrays_.back(), use->position);
      }
    }
    return std::move(arrays_);
  }

 private:
  int define(const Step& step, Reason reason, std::span<PendingDefinition> pending_definitions) {
    // Nothing is computed into an input, so its axes would only add div and mod.
    const int array = pipeline_.add_array(
        step.dtype,
        reason == Reason::Input ? graph::Shape{symbolic::element_count(step.shape)} : step.shape);
    for (PendingDefinition& pending_definition : pending_definitions) {
      pending_definition.definition.array = array;
      pending_definition.definition.value = value_of(pending_definition.root, step.dtype);
      const int copied = pending_definitions.size() == 1
                             ? copied_array(pipeline_, pending_definition.definition)
                             : -1;
      if (copied >= 0) return copied;
      pipeline_.stages.push_back({.definitions = {pending_definition.definition}});
    }
    return array;
  }

  Expression load(const Step& step, int number, Position position) {
    const codegen::Array& array = pipeline_.arrays[number];
    if (array.shape != step.shape) {
      const Index address = symbolic::flatten(position.coordinates, step.shape);
      position.coordinates = symbolic::unflatten(simplify(address, position.valid), array.shape);
      for (Index& coordinate : position.coordinates) {
        coordinate = simplify(coordinate, position.valid);
      }
    }
    return pool_.load(step.dtype, number, position.coordinates, guard(position, array.shape));
  }

  Expression value_of(const Use* use, DType dtype) {
    return use != nullptr ? use->expression : pool_.constant({.dtype = dtype});
  }

  /// The first operand whose condition holds, or else the last.
  Expression choose(const Step& step, const Use& use) {
    if (use.operands.empty()) return value_of(nullptr, step.dtype);
    Expression chosen = value_of(use.operands.back(), step.dtype);
    for (size_t piece = use.operands.size() - 1; piece-- > 0;) {
      if (use.operands[piece] == nullptr) continue;
      Predicate condition = use.conditions[piece];
      Expression taken = use.operands[piece]->expression;
      // Nested paddings with the same value, as along two axes in turn, merge into one mask.
      if (taken->applies(Operation::Where) && taken->operands[2] == chosen &&
          taken->operands[0]->kind == codegen::ExpressionNode::Kind::Condition) {
        condition = simplify(condition & taken->operands[0]->predicate, use.position.valid);
        taken = taken->operands[1];
      }
      chosen = pool_.where(condition, taken, chosen);
    }
    return chosen;
  }

  /// Views, concatenations and copies.
  Expression build(const auto& /*primitive*/, const Step& step, const Use& use) {
    return choose(step, use);
  }

  Expression build(const graph::Constant& constant, const Step& /*step*/, const Use& /*use*/) {
    return pool_.constant(constant.literal);
  }

  Expression build(const graph::Parameter& parameter, const Step& step, const Use& /*use*/) {
    return pool_.parameter(step.dtype, parameter.slot);
  }

  Expression build(const graph::Iota& iota, const Step& /*step*/, const Use& use) {
    return pool_.index_value(iota.start + use.position.coordinates[0]);
  }

  Expression build(const graph::Elementwise& elementwise, const Step& step, const Use& use) {
    if (!use.conditions.empty()) return choose(step, use);
    std::vector<Expression> operands;
    operands.reserve(use.operands.size());
    for (size_t number = 0; number < use.operands.size(); ++number) {
      operands.push_back(
          value_of(use.operands[number], program_.steps[step.operands[number]].dtype));
    }
    return pool_.apply(elementwise.operation, step.dtype, std::move(operands));
  }

  Expression build(const graph::Reduce& reduce, const Step& step, const Use& use) {
    if (use.operands[0] == nullptr) return pool_.constant(identity(reduce.operation, step.dtype));
    const Expression whole =
        pool_.reduce(reduce.operation, use.variables, use.operands[0]->expression);
    if (whole->kind != codegen::ExpressionNode::Kind::Reduce) return whole;
    return whole->operands[0]->applies(Operation::Multiply) ? with_mask_outside(whole)
                                                            : with_selection_outside(whole);
  }

  /// Hoists a loop-invariant `where` out of a sum of products, which is then a contraction (GEMM).
  Expression with_selection_outside(Expression sum) {
    const Expression term = sum->operands[0];
    const Expression neutral = pool_.constant(identity(sum->operation, sum->dtype));
    if (!term->applies(Operation::Where) || term->operands[2] != neutral ||
        !term->operands[1]->applies(Operation::Multiply) ||
        std::ranges::any_of(
            sum->indices, [&](const Index& loop) { return term->operands[0]->depends_on(loop); })) {
      return sum;
    }
    const Expression plain =
        pool_.reduce(sum->operation, sum->indices, term->operands[1], sum->predicate);
    return pool_.apply(Operation::Where, sum->dtype, {term->operands[0], plain, neutral});
  }

  /// Hoists a mask that bounds none of a contraction's loops, so that it is not tested for each
  /// term.
  Expression with_mask_outside(Expression sum) {
    std::vector<Index> inside;
    std::vector<Index> outside;
    for (const Index& condition : sum->predicate.conditions()) {
      const auto bounds = [&](const Index& loop) { return depends_on(condition, loop); };
      (std::ranges::any_of(sum->indices, bounds) ? inside : outside).push_back(condition);
    }
    if (outside.empty()) return sum;
    return pool_.where(
        Predicate(std::move(outside)),
        pool_.reduce(sum->operation, sum->indices, sum->operands[0], Predicate(std::move(inside))),
        pool_.constant(identity(sum->operation, sum->dtype)));
  }

  /// The value that an index tensor gives `variable`. Negative indices count from the end.
  Expression position(const Use* index, const Index& variable) {
    const Expression given = value_of(index, DType::Int64);
    if (codegen::is_nonnegative(given)) return given;
    const Expression size = pool_.index_value(codegen::extent(variable));
    const Expression negative =
        pool_.apply(Operation::Less, DType::Bool, {given, pool_.constant({.dtype = DType::Int64})});
    const Expression from_end = pool_.apply(Operation::Add, DType::Int64, {given, size});
    return pool_.apply(Operation::Where, DType::Int64, {negative, from_end, given});
  }

  Expression build(const graph::Gather& /*gather*/, const Step& step, const Use& use) {
    return pool_.lookup(use.variables[0], position(use.operands[1], use.variables[0]),
                        value_of(use.operands[0], step.dtype));
  }

  Expression build(const graph::Scatter& scatter, const Step& /*step*/, const Use& use) {
    return pool_.scatter(scatter.adds, use.variables[0], use.variables[1],
                         position(use.operands[0], use.variables[1]), use.operands[1]->expression);
  }

  Expression build(const graph::Scan& scan, const Step& /*step*/, const Use& use) {
    return pool_.scan(scan.operation, use.variables[0], use.operands[0]->expression);
  }

  Expression build(const graph::Argsort& /*sort*/, const Step& /*step*/, const Use& use) {
    return pool_.argsort(use.variables[0], use.operands[0]->expression);
  }

  Expression build(const graph::Sort& /*sort*/, const Step& /*step*/, const Use& use) {
    return pool_.sort(use.variables[0], use.operands[0]->expression);
  }

  Expression build(const graph::Stack& /*stack*/, const Step& step, const Use& use) {
    std::vector<Expression> formulas;
    formulas.reserve(use.operands.size());
    for (const Use* operand : use.operands) formulas.push_back(value_of(operand, step.dtype));
    return select_by(pool_, use.variables, formulas);
  }

  Expression build(const graph::Decode& decode, const Step& step, const Use& use) {
    const auto& [coordinates, valid] = use.position;
    const Index element = simplify(symbolic::flatten(coordinates, step.shape), valid);
    return pool_.decode(decode.format, arrays_[step.operands[0]], element,
                        guard({{element}, valid}, {symbolic::element_count(step.shape)}));
  }

  const graph::Program& program_;
  Placement& placement_;
  codegen::Pipeline& pipeline_;
  codegen::ExpressionPool& pool_;
  std::vector<int> arrays_;
};

}  // namespace

std::vector<int> build_definitions(const graph::Program& program, Placement& placement,
                                   codegen::Pipeline& pipeline) {
  return DefinitionBuilder(program, placement, pipeline).run();
}

int copied_array(const codegen::Pipeline& pipeline, const codegen::Definition& definition) {
  const Expression value = definition.value;
  if (value->kind != codegen::ExpressionNode::Kind::Load || value->format ||
      !value->predicate.is_true())
    return -1;
  const codegen::Array& source = pipeline.arrays[value->number];
  const codegen::Array& destination = pipeline.arrays[definition.array];
  Index elements = 1;
  for (const Index& loop : definition.loops) elements = elements * codegen::extent(loop);
  const bool same =
      elements == symbolic::element_count(source.shape) &&
      elements == symbolic::element_count(destination.shape) &&
      address_of(source, value->indices) == address_of(destination, definition.coordinates);
  return same ? value->number : -1;
}

}  // namespace quorem::fusion
