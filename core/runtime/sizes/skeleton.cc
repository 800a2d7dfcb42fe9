#include "core/runtime/sizes/skeleton.h"

#include <cmath>
#include <utility>
#include <variant>

#include "codegen/ir/overloaded.h"
#include "core/runtime/sizes/open_maps.h"

namespace quorem::runtime {
namespace {

using graph::Index;

constexpr int64_t kBlankIndex = 2;

symbolic::Movement* movement_of(graph::Step& step) {
  auto* move = std::get_if<graph::Move>(&step.primitive);
  return move != nullptr ? &move->movement : nullptr;
}

/// Updates the fields of a movement that only repeat its step's shape.
void follow_shape(graph::Step& step) {
  symbolic::Movement* movement = movement_of(step);
  if (movement == nullptr) return;
  std::visit(Overloaded{
                 [&](symbolic::Reshape& reshape) { reshape.shape = step.shape; },
                 [&](symbolic::Expand& expand) { expand.shape = step.shape; },
                 [&](symbolic::Window& window) { window.size = step.shape.back(); },
                 [&](symbolic::Shrink& shrink) {
                   for (size_t axis = 0; axis < step.shape.size(); ++axis) {
                     shrink.ranges[axis].second = shrink.ranges[axis].first + step.shape[axis];
                   }
                 },
                 [](auto&) {},
             },
             *movement);
}

}  // namespace

StepNumbers numbers_in(graph::Step& step) {
  StepNumbers numbers;
  symbolic::Movement* movement = movement_of(step);
  if (std::holds_alternative<graph::Decode>(step.primitive)) return numbers;
  const auto add = [&](Index& index) {
    if (index.is_constant()) numbers.all.push_back(&index);
  };
  if (auto* shrink = std::get_if<symbolic::Shrink>(movement)) {
    for (auto& range : shrink->ranges) add(range.first);
  } else if (auto* pad = std::get_if<symbolic::Pad>(movement)) {
    for (auto& [before, after] : pad->widths) {
      add(before);
      add(after);
    }
  } else if (auto* reindex = std::get_if<symbolic::Reindex>(movement)) {
    for (Index& term : reindex->coordinates) add(term);
  } else if (auto* update = std::get_if<graph::Update>(&step.primitive)) {
    for (Index& start : update->starts) add(start);
  } else if (auto* iota = std::get_if<graph::Iota>(&step.primitive)) {
    add(iota->start);
  } else if (auto* control = std::get_if<graph::Control>(&step.primitive)) {
    if (control->length.offset() > 1) add(control->length);
  }
  numbers.offsets = numbers.all.size();
  for (Index& size : step.shape) {
    if (size.offset() > 1) add(size);
  }
  return numbers;
}

bool has_literal(const graph::Step& step) {
  const auto* constant = std::get_if<graph::Constant>(&step.primitive);
  if (constant == nullptr || !is_floating(step.dtype)) {
    return constant != nullptr && is_integer(step.dtype);
  }
  const double value = constant->literal.to_double();
  return value != 0 && value != 1 && std::isfinite(value);
}

Numbers take_numbers(graph::Program& program) {
  Numbers numbers;
  numbers.indices.reserve(4 * program.steps.size());
  for (graph::Step& step : program.steps) {
    if (auto* reindex = std::get_if<symbolic::Reindex>(movement_of(step))) open_map(*reindex);
    for (Index* index : numbers_in(step).all) {
      numbers.indices.push_back(std::exchange(*index, kBlankIndex).offset());
    }
    follow_shape(step);
    if (!has_literal(step)) continue;
    codegen::Literal& literal = std::get<graph::Constant>(step.primitive).literal;
    numbers.literals.push_back(literal.bits);
    literal = codegen::Literal::from_integer(step.dtype, 2);
  }
  return numbers;
}

graph::Program with_numbers(graph::Program skeleton, std::span<const Index> indices,
                            std::span<const uint64_t> literals) {
  auto next_index = indices.begin();
  auto next_literal = literals.begin();
  for (graph::Step& step : skeleton.steps) {
    for (Index* index : numbers_in(step).all) *index = *next_index++;
    follow_shape(step);
    if (auto* reindex = std::get_if<symbolic::Reindex>(movement_of(step))) {
      close_map(*reindex, step.shape);
    }
    if (has_literal(step)) std::get<graph::Constant>(step.primitive).literal.bits = *next_literal++;
  }
  return skeleton;
}

}  // namespace quorem::runtime
