#include "core/compiler/control/elementwise_scan.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/loops.h"
#include "core/compiler/fusion/cost_analysis.h"
#include "core/compiler/fusion/definitions.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::planning {
namespace {

using codegen::Definition;
using fusion::is;
using graph::Index;
using graph::Program;
using graph::Step;

constexpr size_t kMostCarries = 16;

bool is_computed_by_element(const Program& body, const Step& step) {
  if (is<graph::Reduce>(step)) return step.shape == body.steps[step.operands[0]].shape;
  return fusion::has_elements(step) &&
         (step.operands.empty() || is<graph::Move>(step) || is<graph::Elementwise>(step) ||
          is<graph::Gather>(step) || is<graph::Concat>(step));
}

bool is_scalar(const Step& step) { return symbolic::element_count(step.shape) == 1; }

/// The shape of the outputs that are not scalars, if they have as many elements each.
std::optional<graph::Shape> common_shape(const Program& body) {
  graph::Shape shape;
  bool has_scalar = false;
  for (const int output : body.outputs) {
    const Step& step = body.steps[output];
    has_scalar = has_scalar || is_scalar(step);
    if (is_scalar(step)) continue;
    if (shape.empty()) shape = step.shape;
    if (symbolic::element_count(shape) != symbolic::element_count(step.shape)) return std::nullopt;
  }
  if (has_scalar && symbolic::bounds(symbolic::element_count(shape)).lower < 1) return std::nullopt;
  return shape;
}

}  // namespace

ElementwiseScan::ElementwiseScan(const Program& body, const graph::Control& control,
                                 const codegen::Target& target)
    : control_(control), target_(target), pipeline_(body.sizes), is_possible_(fuse(body)) {}

bool ElementwiseScan::fuse(Program body) {
  const std::optional<graph::Shape> shape = common_shape(body);
  const auto count = static_cast<size_t>(control_.carries);
  if (!shape || count > kMostCarries || codegen::largest(control_.length) == 0 ||
      !std::ranges::all_of(body.steps,
                           [&](const Step& step) { return is_computed_by_element(body, step); })) {
    return false;
  }
  // Each output gets a step of its own, so that none is loaded by another.
  std::ranges::rotate(body.outputs, body.outputs.end() - control_.carries);
  const auto first_output = static_cast<int>(body.steps.size());
  for (int& output : body.outputs) {
    const graph::Shape own = is_scalar(body.steps[output]) ? graph::Shape() : *shape;
    body.steps.push_back(
        {graph::Move{symbolic::Reshape{own}}, body.steps[output].dtype, own, {output}});
    output = static_cast<int>(body.steps.size()) - 1;
  }
  fusion::Placement placement =
      fusion::place(body, pipeline_.pool, target_, fusion::Recomputing::Always);
  if (placement.pending_definitions.size() != body.outputs.size()) return false;
  const std::vector<int> arrays = fusion::build_definitions(body, placement, pipeline_);
  inputs_.assign(count, -1);
  for (int number = 0; number < first_output; ++number) {
    const auto* input = std::get_if<graph::Input>(&body.steps[number].primitive);
    if (input == nullptr) continue;
    inputs_.resize(std::max<size_t>(inputs_.size(), input->number + 1), -1);
    inputs_[input->number] = arrays[number];
  }

  std::vector<Index>& loops = scan_.stage.shared;
  scan_.line = pipeline_.pool.loop("i", control_.length);
  scan_.reverse = control_.reverse;
  for (const fusion::PendingDefinition& pending : placement.pending_definitions) {
    if (loops.empty()) loops = pending.definition.loops;
  }
  for (const fusion::PendingDefinition& pending : placement.pending_definitions) {
    symbolic::Substitution renaming = {{body.sizes.back(), scan_.line}};
    for (size_t k = 0; k < pending.definition.loops.size(); ++k) {
      renaming.emplace_back(pending.definition.loops[k], loops[k]);
    }
    Definition& definition = scan_.stage.definitions.emplace_back(
        flatten_accesses(pipeline_, substitute(pipeline_.pool, pending.definition, renaming)));
    definition.loops = loops;
  }
  for (size_t k = 0; k < count; ++k) {
    const codegen::Array next = pipeline_.arrays[scan_.stage.definitions[count + k].array];
    scan_.carries.push_back(inputs_[k] >= 0 ? std::exchange(inputs_[k], -1)
                                            : pipeline_.add_array(next.dtype, next.shape));
  }
  return keeps_carries_in_registers(scan_);
}

ElementwiseScan::Scheduled ElementwiseScan::schedule() && {
  const size_t count = scan_.carries.size();
  std::vector<Definition>& definitions = scan_.stage.definitions;
  Scheduled scheduled{.inputs = inputs_, .carries = scan_.carries};
  for (size_t k = count; k < definitions.size(); ++k) {
    Definition& definition = definitions[k];
    scheduled.results.push_back(definition.array);
    if (k < 2 * count) continue;
    graph::Shape& shape = pipeline_.arrays[definition.array].shape;
    definition.coordinates[0] =
        definition.coordinates[0] + scan_.line * symbolic::element_count(shape);
    shape.insert(shape.begin(), control_.length);
  }

  const std::string name = pipeline_.sizes.back().name();
  pipeline_.sizes.pop_back();
  scan_.count = control_.length;
  const int64_t most = steps_in_a_launch(scan_, target_);
  if (codegen::largest(control_.length) > most) {
    scheduled.launches = simplify(maximum(ceil_divide(control_.length, most), 1));
    const Index launch = Index::variable(name, 0, scheduled.launches - 1);
    pipeline_.sizes.push_back(launch);
    scan_.begin = launch * most;
    scan_.count = simplify(minimum(control_.length - scan_.begin, most));
    for (size_t k = 0; k < count; ++k) {
      codegen::Expression& first = definitions[k].value;
      first = pipeline_.pool.where(
          less_equal(launch, Index(0)), first,
          pipeline_.pool.load(first->dtype, scan_.carries[k], definitions[k].coordinates));
    }
  }
  scheduled.kernel = schedule_scan(pipeline_, std::move(scan_), target_);
  scheduled.arrays = std::move(pipeline_.arrays);
  return scheduled;
}

}  // namespace quorem::planning
