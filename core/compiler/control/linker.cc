#include "core/compiler/control/linker.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "codegen/ir/kernel/analysis.h"
#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/schedule.h"
#include "core/compiler/control/fused_loop.h"
#include "core/compiler/control/passes.h"
#include "core/compiler/fusion/cost_analysis.h"
#include "core/ir/builder.h"
#include "core/ir/message.h"
#include "core/ir/routines.h"
#include "quorem/errors.h"

namespace quorem::planning {
namespace {

using codegen::Kernel;
using codegen::Memory;
using fusion::is;
using graph::Control;
using graph::Index;
using graph::Program;
using graph::Step;

/// The most scans that are nested in each other.
int deepest_nest(const Program& program) {
  int deepest = 0;
  for (const Step& step : program.steps) {
    const auto* control = std::get_if<Control>(&step.primitive);
    for (size_t k = 0; control != nullptr && k < control->bodies.size(); ++k) {
      const int own = control->kind == Control::Kind::Scan ? 1 : 0;
      deepest = std::max(deepest, own + deepest_nest(*control->bodies[k]));
    }
  }
  return deepest;
}

/// No two memories of a kernel may overlap, so inputs that share an array become views of one.
Program with_distinct_inputs(const Program& program, std::span<const int> arrays) {
  graph::ProgramBuilder builder(program.sizes);
  std::vector<int> numbers;
  std::map<int, int> firsts;
  for (const Step& step : program.steps) {
    numbers.push_back(builder.copy(step, numbers));
    const auto* input = std::get_if<graph::Input>(&step.primitive);
    if (input == nullptr) continue;
    const int first = firsts.try_emplace(arrays[input->number], numbers.back()).first->second;
    numbers.back() = builder.move(first, symbolic::Reshape{step.shape});
  }
  return std::move(builder).finish(renumbered(program.outputs, numbers));
}

/// A scan's body that writes each row into its stack, which is an Input from `first_stack` on.
Program with_rows_assigned(const Control& control, int first_stack) {
  const Program& body = *control.bodies[0];
  graph::ProgramBuilder builder(body.sizes);
  std::vector<int> numbers;
  numbers.reserve(body.steps.size());
  for (const Step& step : body.steps) numbers.push_back(builder.copy(step, numbers));
  std::vector<int> outputs = renumbered(body.outputs, numbers);
  for (int k = control.carries; k < std::ssize(outputs); ++k) {
    Step stack{.dtype = builder[outputs[k]].dtype,
               .shape = graph::result_shape(control, k),
               .provenance = builder[outputs[k]].provenance};
    graph::Shape row = stack.shape;
    row[0] = 1;
    graph::Update update{std::vector<Index>(row.size()), std::vector<int64_t>(row.size(), 1)};
    update.starts[0] = body.sizes.back();
    stack.operands = {
        builder.input({.number = first_stack + k - control.carries, .donated = true}, stack),
        builder.move(outputs[k], symbolic::Reshape{row})};
    stack.primitive = std::move(update);
    outputs[k] = builder.add(std::move(stack));
  }
  return std::move(builder).finish(std::move(outputs));
}

/// The straight-line code around a program's loops, branches and library calls, with the same
/// numbering of steps. Their operands are outputs of it, and their results inputs that it may write
/// over.
Program around_control_flow(Program program) {
  int inputs = 0;
  for (const Step& step : program.steps) {
    const auto* input = std::get_if<graph::Input>(&step.primitive);
    if (input != nullptr) inputs = std::max(inputs, input->number + 1);
  }
  for (Step& step : program.steps) {
    if (is<Control>(step) || is<graph::LibraryCall>(step)) {
      program.outputs.insert(program.outputs.end(), step.operands.begin(), step.operands.end());
    }
    if (is<Control>(step)) {
      step = {graph::Constant{}, DType::Bool};
    } else if (is<graph::Result>(step) || is<graph::LibraryCall>(step)) {
      step.primitive = graph::Input{.number = inputs++, .donated = true};
      step.operands.clear();
    }
  }
  return program;
}

/// Such code, fused and scheduled. Its arrays are numbered by itself, and those that share memory
/// have their owner's number.
struct Scheduled {
  Scheduled(const Program& program, const codegen::Target& target) {
    codegen::Pipeline pipeline(program.sizes);
    const fusion::Arrays fused = fusion::fuse(program, target, pipeline);
    kernels = schedule(pipeline, target);
    const std::vector<int> owners = fusion::owners_of(fused, pipeline.arrays.size());
    for (const int array : fused.of_step) of_step.push_back(array < 0 ? -1 : owners[array]);
    arrays = std::move(pipeline.arrays);
    written_until.resize(arrays.size());
    used_until.resize(arrays.size());
    for (size_t number = 0; number < kernels.size(); ++number) {
      const std::vector<bool> written = effects_of(kernels[number]).written;
      for (size_t k = 0; k < written.size(); ++k) {
        Memory& memory = kernels[number].memories[k];
        if (memory.space != Memory::Space::Argument) continue;
        memory.slot = owners[memory.slot];
        used_until[memory.slot] = number + 1;
        if (written[k]) written_until[memory.slot] = number + 1;
      }
    }
  }

  std::vector<Kernel> kernels;
  std::vector<codegen::Array> arrays;
  std::vector<int> of_step;
  /// For each array, the position after the last kernel that writes it, and that uses it.
  std::vector<size_t> written_until;
  std::vector<size_t> used_until;
};

class Linker {
 public:
  Linker(const codegen::Target& target, codegen::Pipeline& pipeline, ExecutionPlan& execution)
      : target_(target), pipeline_(pipeline), execution_(execution) {}

  /// Appends the commands that run `given` on the arrays `inputs`, and returns those of its
  /// outputs. `place` says where in the plan it is.
  std::vector<int> link(const Program& given, std::span<const int> inputs, Commands& commands,
                        const std::string& place) {
    const Program program = with_operands_sunk(with_distinct_inputs(given, inputs), target_);
    const size_t section = execution_.sections.size();
    execution_.sections.push_back({.program = around_control_flow(program),
                                   .place = place,
                                   .is_in_loop = target_.is_in_loop});
    Scheduled code(execution_.sections[section].program, target_);

    std::vector<int> numbers(code.arrays.size(), -1);
    const auto number_of = [&](int own) {
      const codegen::Array& array = code.arrays[own];
      if (numbers[own] < 0) numbers[own] = pipeline_.add_array(array.dtype, array.shape);
      return numbers[own];
    };
    // How many times each array is still needed, other than by the kernels.
    std::vector<int> claims(code.arrays.size());
    std::map<int, std::vector<int>> result_steps;
    for (const int output : execution_.sections[section].program.outputs) {
      ++claims[code.of_step[output]];
    }
    for (int number = 0; number < std::ssize(program.steps); ++number) {
      const Step& step = program.steps[number];
      if (is<graph::Result>(step)) result_steps[step.operands[0]].push_back(number);
      if (is<graph::LibraryCall>(step)) result_steps[number] = {number};
      const auto* input = std::get_if<graph::Input>(&step.primitive);
      if (input == nullptr) continue;
      numbers[code.of_step[number]] = inputs[input->number];
      // The plan's own inputs are never swapped, since a caller may own their memory.
      if (!input->donated || place.empty()) ++claims[code.of_step[number]];
    }

    size_t launched = 0;
    const auto launch_until = [&](size_t end) {
      for (; launched < end; ++launched) {
        execution_.sections[section].kernels.push_back(static_cast<int>(execution_.kernels.size()));
        append(std::move(code.kernels[launched]), number_of, commands);
      }
    };
    for (const auto& [number, steps] : result_steps) {
      const Step& step = program.steps[number];
      const auto* control = std::get_if<Control>(&step.primitive);
      const std::vector<int> own = renumbered(step.operands, code.of_step);
      for (const int array : own) launch_until(code.written_until[array]);
      std::vector<int> operands;
      for (const int array : own) {
        const bool is_dead = claims[array] == 1 && code.used_until[array] <= launched;
        const bool is_carry = control != nullptr && std::ssize(operands) < control->carries;
        operands.push_back(is_carry && !is_dead ? copy(number_of(array), program.sizes, commands)
                                                : number_of(array));
      }
      for (const int array : own) --claims[array];
      if (control == nullptr) {
        operands.push_back(number_of(code.of_step[number]));
        commands.push_back({call_of(program, step, std::move(operands))});
        continue;
      }
      const std::vector<int> results = control->kind == Control::Kind::Cond
                                           ? link_branch(*control, operands, commands)
                                           : link_loop(*control, std::move(operands), commands);
      for (const int result : steps) {
        numbers[code.of_step[result]] =
            results[std::get<graph::Result>(program.steps[result].primitive).number];
      }
    }
    launch_until(code.kernels.size());
    std::vector<int> outputs = renumbered(program.outputs, code.of_step);
    for (int& output : outputs) output = number_of(output);
    return outputs;
  }

  /// For each array, the earlier one that it is another name for, or -1.
  std::vector<int> aliases() const {
    std::vector<int> all(pipeline_.arrays.size(), -1);
    for (const auto& [array, earlier] : aliases_) all[array] = earlier;
    return all;
  }

 private:
  int array_count() const { return static_cast<int>(pipeline_.arrays.size()); }

  int new_array_like(int other) {
    const codegen::Array array = pipeline_.arrays[other];
    return pipeline_.add_array(array.dtype, array.shape);
  }

  void append(Kernel kernel, const auto& number_of, Commands& commands) {
    const auto number = static_cast<int>(execution_.kernels.size());
    kernel.name = absl::StrCat(kernel.name.substr(0, kernel.name.rfind('_') + 1), number);
    for (Memory& memory : kernel.memories) {
      if (memory.space == Memory::Space::Argument) memory.slot = number_of(memory.slot);
    }
    execution_.kernels.push_back(std::move(kernel));
    if (commands.empty() || !std::holds_alternative<command::Launch>(commands.back().action)) {
      commands.push_back({command::Launch{number}});
    }
    std::get<command::Launch>(commands.back().action).last = number + 1;
  }

  /// Returns a new array with the values of `source`.
  int copy(int source, const std::vector<Index>& sizes, Commands& commands) {
    const int made = new_array_like(source);
    const DType dtype = pipeline_.arrays[source].dtype;
    const Index count = symbolic::element_count(pipeline_.arrays[source].shape);
    if (codegen::largest(count) == 0) return made;
    codegen::Pipeline pipeline(sizes);
    const int from = pipeline.add_array(dtype, {count});
    codegen::Definition definition{.array = pipeline.add_array(dtype, {count})};
    if (count != 1) definition.loops = {pipeline.pool.loop("i", count)};
    definition.coordinates = {count != 1 ? definition.loops[0] : 0};
    definition.value = pipeline.pool.load(dtype, from, definition.coordinates);
    pipeline.stages.push_back({.definitions = {definition}});
    for (Kernel& kernel : schedule(pipeline, target_)) {
      append(std::move(kernel), [&](int own) { return own == from ? source : made; }, commands);
    }
    return made;
  }

  /// Copies each output that is neither its `own` array, nor one from `first_new` on that no other
  /// output has.
  void make_distinct(std::vector<int>& outputs, std::span<const int> own, int first_new,
                     const Program& body, Commands& commands) {
    std::set<int> taken;
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (outputs[k] == own[k]) continue;
      if (outputs[k] < first_new || !taken.insert(outputs[k]).second) {
        outputs[k] = copy(outputs[k], body.sizes, commands);
      }
    }
  }

  command::Call call_of(const Program& program, const Step& step, std::vector<int> arrays) const {
    command::Call call{std::get<graph::LibraryCall>(step.primitive).routine, step.dtype,
                       std::move(arrays)};
    if (target_.is_gpu()) {
      throw DeviceError(message("linalg's ", to_string(call.routine),
                                " calls LAPACK, which a GPU's plan or export cannot do"));
    }
    for (const int operand : step.operands) call.shapes.push_back(program.steps[operand].shape);
    call.shapes.push_back(step.shape);
    return call;
  }

  static std::string place_of(const Control& loop) {
    if (loop.kind == Control::Kind::While) return "each step of a while loop";
    return absl::StrCat("each of the ", to_string(loop.length), " steps of a scan");
  }

  static Command loop_command(const Control& loop, const Index& count, bool reverse,
                              const std::vector<int>& carried, Commands body) {
    if (loop.kind == Control::Kind::While) return {command::While{carried, std::move(body)}};
    const int counter = static_cast<int>(loop.bodies[0]->sizes.size()) - 1;
    return {command::For{counter, count, reverse, carried, std::move(body)}};
  }

  /// Nothing if the loop cannot be a FusedLoop.
  std::optional<std::vector<int>> link_one_kernel(const Control& control, std::vector<int> operands,
                                                  Commands& commands) {
    const bool counts = control.kind == Control::Kind::Scan;
    if (counts && control.bodies.size() == 1) return std::nullopt;
    for (int k = 0; counts && k < control.carries; ++k) operands[k] = -1 - k;
    const Program body = with_distinct_inputs(*control.bodies.back(), operands);
    FusedLoop fused(body, control, target_);
    if (!fused.is_possible() && counts) throw std::logic_error("a scan can no longer be fused");
    if (!fused.is_possible()) return std::nullopt;
    FusedLoop::Scheduled scan = std::move(fused).schedule();
    std::vector<int> numbers(scan.arrays.size(), -1);
    for (size_t k = 0; k < scan.inputs.size(); ++k) {
      if (scan.inputs[k] >= 0) numbers[scan.inputs[k]] = operands[k];
    }
    for (int k = 0; !counts && k < control.carries; ++k) numbers[scan.carries[k]] = operands[k];
    const auto number_of = [&](int own) {
      const codegen::Array& array = scan.arrays[own];
      if (numbers[own] < 0) numbers[own] = pipeline_.add_array(array.dtype, array.shape);
      return numbers[own];
    };
    execution_.sections.push_back({.program = *control.bodies[0],
                                   .place = place_of(control),
                                   .kernels = {static_cast<int>(execution_.kernels.size())},
                                   .is_one_kernel = true});
    std::vector<int> results = scan.results;
    for (int& result : results) result = number_of(result);
    if (counts && scan.launches == 1) {
      append(std::move(scan.kernel), number_of, commands);
      return results;
    }
    Commands launch;
    append(std::move(scan.kernel), number_of, launch);
    for (size_t k = 0; k < scan.carries.size(); ++k) {
      const int next = std::exchange(results[k], number_of(scan.carries[k]));
      launch.push_back({command::Swap{results[k], next}});
    }
    commands.push_back(loop_command(control, scan.launches, false, results, std::move(launch)));
    return results;
  }

  /// A carry that the body does not update in place is double buffered.
  std::vector<int> link_loop(const Control& control, std::vector<int> operands,
                             Commands& commands) {
    if (auto results = link_one_kernel(control, operands, commands)) return *std::move(results);
    const Program& body = *control.bodies[0];
    std::vector<int> carried(operands.begin(), operands.begin() + control.carries);
    const auto first_stack = static_cast<int>(operands.size());
    for (int k = control.carries; k < std::ssize(body.outputs); ++k) {
      carried.push_back(
          pipeline_.add_array(body.steps[body.outputs[k]].dtype, result_shape(control, k)));
      operands.push_back(carried.back());
    }
    const bool counts = control.kind == Control::Kind::Scan;
    Commands step;
    if (!counts || codegen::largest(control.length) > 0) {
      const int first_new = array_count();
      const bool was_in_loop = std::exchange(target_.is_in_loop, true);
      std::vector<int> next =
          link(with_rows_assigned(control, first_stack), operands, step, place_of(control));
      make_distinct(next, carried, first_new, body, step);
      target_.is_in_loop = was_in_loop;
      for (size_t k = 0; k < next.size(); ++k) {
        if (next[k] != carried[k]) step.push_back({command::Swap{carried[k], next[k]}});
      }
    }
    commands.push_back(
        loop_command(control, control.length, control.reverse, carried, std::move(step)));
    return carried;
  }

  /// Both branches write the same arrays.
  std::vector<int> link_branch(const Control& control, std::span<const int> operands,
                               Commands& commands) {
    const Program& first = *control.bodies[0];
    std::vector<int> results;
    results.reserve(first.outputs.size());
    for (const int output : first.outputs) {
      results.push_back(pipeline_.add_array(first.steps[output].dtype, first.steps[output].shape));
    }
    command::If branch{.condition = operands[0]};
    for (const bool is_taken : {true, false}) {
      const Program& body = *control.bodies[is_taken ? 0 : 1];
      Commands& side = is_taken ? branch.taken : branch.otherwise;
      const int first_new = array_count();
      std::vector<int> outputs =
          link(body, operands, side,
               is_taken ? "the true branch of a cond" : "the false branch of a cond");
      make_distinct(outputs, results, first_new, body, side);
      for (size_t k = 0; k < outputs.size(); ++k) aliases_[outputs[k]] = results[k];
    }
    commands.push_back({std::move(branch)});
    return results;
  }

  codegen::Target target_;
  codegen::Pipeline& pipeline_;
  ExecutionPlan& execution_;
  std::map<int, int> aliases_;
};

}  // namespace

fusion::Arrays link_control_flow(Program& program, const codegen::Target& target,
                                 codegen::Pipeline& pipeline, ExecutionPlan& execution) {
  std::vector<int> inputs;
  for (const Step& step : program.steps) {
    const auto* input = std::get_if<graph::Input>(&step.primitive);
    if (input == nullptr) continue;
    inputs.resize(std::max<size_t>(inputs.size(), input->number + 1), -1);
    inputs[input->number] = pipeline.add_array(step.dtype, step.shape);
  }
  program = without_dead_code(with_last_rows_as_carries(without_dead_code(program)));
  execution.checks = expose_checks(program);
  program = without_dead_code(with_invariants_hoisted(program));
  execution.counters = deepest_nest(program);
  for (Step& step : program.steps) {
    if (auto* parameter = std::get_if<graph::Parameter>(&step.primitive)) {
      parameter->slot += execution.counters;
    }
  }

  Linker linker(target, pipeline, execution);
  const std::vector<int> outputs = linker.link(program, inputs, execution.commands, "");
  fusion::Arrays arrays{.taken_over = linker.aliases()};
  for (const Step& step : program.steps) {
    const auto* input = std::get_if<graph::Input>(&step.primitive);
    arrays.of_step.push_back(input != nullptr ? inputs[input->number] : -1);
  }
  for (size_t k = 0; k < outputs.size(); ++k) arrays.of_step[program.outputs[k]] = outputs[k];
  return arrays;
}

}  // namespace quorem::planning
