#include "core/compiler/control/fused_loop.h"

#include <algorithm>
#include <span>
#include <utility>
#include <variant>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/loops.h"
#include "core/compiler/control/passes.h"
#include "core/compiler/fusion/cost_analysis.h"
#include "core/compiler/fusion/definitions.h"
#include "core/ir/builder.h"
#include "core/ir/sizes.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::planning {
namespace {

using codegen::Definition;
using fusion::is;
using graph::Index;
using graph::Program;
using graph::Step;

constexpr int kMostCarries = 16;
/// Limits on scalar replacement: the elements of one output, and of a reduction's terms; and the
/// instructions of a step, past which vectors in separate kernels are faster.
constexpr int64_t kMostScalars = 16;
constexpr int64_t kMostTerms = 64;
constexpr double kMostScalarWork = 2048;

bool is_computed_by_element(const Program& body, const Step& step) {
  if (is<graph::Reduce>(step)) return step.shape == body.steps[step.operands[0]].shape;
  return fusion::has_elements(step) &&
         (step.operands.empty() || is<graph::Move>(step) || is<graph::Elementwise>(step) ||
          is<graph::Gather>(step) || is<graph::Concat>(step));
}

bool is_scalar(const Step& step) { return symbolic::element_count(step.shape) == 1; }

bool has_at_most(const Step& step, int64_t elements) {
  const std::optional<int64_t> count = graph::constant_count(step.shape);
  return count && *count > 0 && *count <= elements;
}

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

/// Reduces one axis by elementwise operations on its slices.
int add_unrolled(graph::ProgramBuilder& builder, int terms, codegen::Operation operation,
                 int axis) {
  symbolic::Shrink slice;
  for (const Index& size : builder[terms].shape) slice.ranges.emplace_back(0, size);
  const int64_t count = builder[terms].shape[axis].offset();
  int total = -1;
  for (int64_t k = 0; k < count; ++k) {
    slice.ranges[axis] = {k, k + 1};
    const int term = builder.move(terms, slice);
    total = k == 0 ? term : builder.elementwise(operation, {total, term});
  }
  return total;
}

Program with_short_reductions_unrolled(const Program& body) {
  graph::ProgramBuilder builder(body.sizes);
  std::vector<int> numbers;
  for (const Step& step : body.steps) {
    const auto* reduce = std::get_if<graph::Reduce>(&step.primitive);
    if (reduce == nullptr || !has_at_most(body.steps[step.operands[0]], kMostTerms)) {
      numbers.push_back(builder.copy(step, numbers));
      continue;
    }
    int total = numbers[step.operands[0]];
    for (const int axis : reduce->axes)
      total = add_unrolled(builder, total, reduce->operation, axis);
    // A sum starts from zero, so that of negative zeros is positive.
    if (reduce->operation == codegen::Operation::Add && is_floating(step.dtype)) {
      total = builder.elementwise(reduce->operation,
                                  {total, builder.constant({step.dtype}, step.shape)});
    }
    numbers.push_back(total);
  }
  return std::move(builder).finish(renumbered(body.outputs, numbers));
}

}  // namespace

FusedLoop::FusedLoop(const Program& body, const graph::Control& control,
                     const codegen::Target& target)
    : control_(control), target_(target) {
  if (control.carries > kMostCarries || (counts() && codegen::largest(control.length) == 0)) return;
  const std::optional<graph::Shape> shape = common_shape(body);
  const auto is_small = [&](int output) { return has_at_most(body.steps[output], kMostScalars); };
  is_possible_ =
      (shape && fuse(body, shape)) || (std::ranges::all_of(body.outputs, is_small) &&
                                       fuse(with_short_reductions_unrolled(body), std::nullopt) &&
                                       work_of_step(scan_) <= kMostScalarWork);
}

bool FusedLoop::fuse(Program body, const std::optional<graph::Shape>& shape) {
  if (!std::ranges::all_of(body.steps,
                           [&](const Step& step) { return is_computed_by_element(body, step); })) {
    return false;
  }
  codegen::Pipeline& pipeline = pipeline_.emplace(body.sizes);
  const int count = control_.carries;
  const int firsts = counts() ? count : 0;
  // Each output gets a step of its own, so that none is loaded by another.
  std::ranges::rotate(body.outputs, body.outputs.end() - firsts);
  for (int& output : body.outputs) {
    const Step& step = body.steps[output];
    const graph::Shape own =
        is_scalar(step) ? graph::Shape()
                        : shape.value_or(graph::Shape{symbolic::element_count(step.shape)});
    body.steps.push_back({graph::Move{symbolic::Reshape{own}}, step.dtype, own, {output}});
    output = static_cast<int>(body.steps.size()) - 1;
  }
  fusion::Placement placement =
      fusion::place(body, pipeline.pool, target_, fusion::Recomputing::Always);
  if (placement.pending_definitions.size() != body.outputs.size()) return false;
  const std::vector<int> arrays = fusion::build_definitions(body, placement, pipeline);
  scheduled_ = {.inputs = std::vector<int>(count, -1)};
  std::vector<int>& inputs = scheduled_.inputs;
  for (size_t number = 0; number < body.steps.size(); ++number) {
    const auto* input = std::get_if<graph::Input>(&body.steps[number].primitive);
    if (input == nullptr) continue;
    inputs.resize(std::max<size_t>(inputs.size(), input->number + 1), -1);
    inputs[input->number] = arrays[number];
  }

  scan_ = {.line = pipeline.pool.loop("i", counts() ? control_.length : 1),
           .reverse = control_.reverse,
           .is_conditional = !counts()};
  for (const fusion::PendingDefinition& pending : placement.pending_definitions) {
    if (shape && scan_.stage.shared.empty()) scan_.stage.shared = pending.definition.loops;
  }
  std::vector<Definition>& definitions = scan_.stage.definitions;
  for (int k = 0; k < std::ssize(body.outputs); ++k) {
    const Definition& definition = placement.pending_definitions[k].definition;
    const size_t before = definitions.size();
    add_definitions(definition, !shape);
    if (k < firsts) continue;
    scheduled_.results.push_back(definition.array);
    if (k >= firsts + count) continue;
    const codegen::Array next = pipeline.arrays[definition.array];
    const int read = std::exchange(inputs[k - firsts], -1);
    scheduled_.carries.push_back(read >= 0 ? read : pipeline.add_array(next.dtype, next.shape));
    scan_.carries.insert(scan_.carries.end(), definitions.size() - before,
                         scheduled_.carries.back());
  }
  if (!counts()) {
    std::vector<Definition> resumed = definitions;
    for (size_t k = 0; k < resumed.size(); ++k) {
      resumed[k].value =
          pipeline.pool.load(resumed[k].value->dtype, scan_.carries[k], resumed[k].coordinates);
    }
    definitions.insert(definitions.begin(), resumed.begin(), resumed.end());
  }
  return keeps_carries_in_registers(scan_);
}

void FusedLoop::add_definitions(const Definition& definition, bool by_element) {
  const std::vector<Index>& loops = scan_.stage.shared;
  const int64_t elements =
      by_element ? static_cast<int64_t>(codegen::iterations(definition.loops)) : 1;
  for (int64_t element = 0; element < elements; ++element) {
    symbolic::Substitution values;
    if (counts()) values.emplace_back(pipeline_->sizes.back(), scan_.line);
    for (size_t k = 0; k < definition.loops.size(); ++k) {
      values.emplace_back(definition.loops[k], by_element ? element : loops[k]);
    }
    scan_.stage.definitions
        .emplace_back(flatten_accesses(*pipeline_, substitute(pipeline_->pool, definition, values)))
        .loops = loops;
  }
}

FusedLoop::Scheduled FusedLoop::schedule() && {
  codegen::Pipeline& pipeline = pipeline_.value();
  const size_t count = scan_.carries.size();
  std::vector<Definition>& definitions = scan_.stage.definitions;
  for (Definition& row : std::span(definitions).subspan(2 * count)) {
    row.coordinates[0] =
        row.coordinates[0] + scan_.line * symbolic::element_count(pipeline.arrays[row.array].shape);
  }
  for (const int stack : std::span(scheduled_.results).subspan(control_.carries)) {
    graph::Shape& shape = pipeline.arrays[stack].shape;
    shape.insert(shape.begin(), control_.length);
  }

  const int64_t most = steps_in_a_launch(scan_, target_);
  scan_.count = counts() ? control_.length : most;
  if (counts() && codegen::largest(control_.length) <= most) {
    pipeline.sizes.pop_back();
  } else if (counts()) {
    scheduled_.launches = simplify(maximum(ceil_divide(control_.length, most), 1));
    Index& launch = pipeline.sizes.back();
    launch = Index::variable(launch.name(), 0, scheduled_.launches - 1);
    scan_.begin = launch * most;
    scan_.count = simplify(minimum(control_.length - scan_.begin, most));
    for (size_t k = 0; k < count; ++k) {
      codegen::Expression& first = definitions[k].value;
      first = pipeline.pool.where(
          less_equal(launch, Index(0)), first,
          pipeline.pool.load(first->dtype, scan_.carries[k], definitions[k].coordinates));
    }
  }
  scheduled_.kernel = schedule_scan(pipeline, std::move(scan_), target_);
  scheduled_.arrays = std::move(pipeline.arrays);
  return std::move(scheduled_);
}

}  // namespace quorem::planning
