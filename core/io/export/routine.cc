#include "core/io/export/routine.h"

#include <algorithm>
#include <span>
#include <stdexcept>
#include <utility>
#include <variant>

#include "codegen/ir/overloaded.h"
#include "codegen/ir/stage/analysis.h"
#include "core/io/export/names.h"
#include "core/ir/message.h"
#include "core/ir/routines.h"
#include "core/ir/sizes.h"
#include "quorem/errors.h"

namespace quorem::exporting {
namespace {

constexpr int64_t kMostSteps = int64_t{1} << 62;

class RoutineMaker {
 public:
  RoutineMaker(const ExportedGraph& exported, const codegen::Target& target)
      : exported_(exported),
        routine_{planning::make_execution_plan(exported.graph.program, target), target} {
    routine_.ports = exported.ports;
  }

  Routine run() && {
    name_arguments();
    place_slots();
    for (codegen::Kernel& kernel : routine_.kernels) {
      for (codegen::Memory& memory : kernel.memories) {
        if (memory.space == codegen::Memory::Space::Argument) memory.slot = buffers_[memory.slot];
      }
    }
    const std::vector<Size>& sizes = exported_.graph.program.sizes;
    for (const uint64_t word : exported_.graph.parameters) {
      const size_t number = routine_.arguments.size();
      routine_.arguments.push_back(number < sizes.size() ? renamed(sizes[number])
                                                         : Size(static_cast<int64_t>(word)));
    }
    routine_.arguments.insert(routine_.arguments.begin() + std::ssize(sizes),
                              routine_.counter_variables.begin(), routine_.counter_variables.end());
    bind_commands(routine_.commands);
    bind_checks();
    deliver_results();
    return std::move(routine_);
  }

 private:
  Size renamed(const Size& size) const { return symbolic::substitute(size, renaming_); }

  void name_arguments() {
    Identifiers identifiers;
    for (const Size& dim : exported_.dims) {
      routine_.dims.push_back(
          Size::variable(identifiers.add(dim.name()), dim.lower(), dim.upper()));
      renaming_.emplace_back(dim, routine_.dims.back());
    }
    for (Port& port : routine_.ports) {
      routine_.identifiers.push_back(identifiers.add(port.name));
      for (Size& size : port.shape) size = renamed(size);
      add_buffer({port.bytes()});
    }
    for (int k = 0; k < routine_.counters; ++k) {
      routine_.counter_variables.push_back(Size::variable(identifiers.add("step"), 0, kMostSteps));
    }
  }

  void bind_commands(planning::Commands& commands) {
    namespace command = planning::command;
    const auto bind_loop = [&](auto& loop) {
      for (int& slot : loop.carried) slot = buffers_[slot];
      bind_commands(loop.body);
    };
    for (planning::Command& each : commands) {
      std::visit(Overloaded{[](command::Launch&) {},
                            [&](command::Swap& swap) {
                              swap = {buffers_[swap.first], buffers_[swap.second]};
                            },
                            [&](command::For& loop) {
                              loop.count = renamed(loop.count);
                              bind_loop(loop);
                            },
                            [&](command::While& loop) { bind_loop(loop); },
                            [](const command::Call& call) {
                              throw std::invalid_argument(message(
                                  "export: linalg's ", to_string(call.routine), " calls LAPACK, ",
                                  "which an exported function cannot; pass its result in"));
                            },
                            [&](command::If& branch) {
                              branch.condition = buffers_[branch.condition];
                              bind_commands(branch.taken);
                              bind_commands(branch.otherwise);
                            }},
                 each.action);
    }
  }

  int add_buffer(Routine::Buffer buffer) {
    routine_.buffers.push_back(std::move(buffer));
    return static_cast<int>(routine_.buffers.size()) - 1;
  }

  bool has_role(int buffer, Port::Role role) const {
    return buffer < std::ssize(routine_.ports) && routine_.ports[buffer].role == role;
  }

  /// Gives each slot a buffer. Kernels write an output straight to its port, unless that may alias
  /// an input which they still read.
  void place_slots() {
    const std::vector<planning::Slot>& slots = routine_.slots.slots;
    buffers_.assign(slots.size(), -1);
    const bool may_overlap =
        std::ranges::count(routine_.ports, Port::Role::Donated, &Port::role) > 0;
    for (size_t k = 0; k < exported_.output_ports.size() && !may_overlap; ++k) {
      const int port = exported_.output_ports[k];
      const int slot = routine_.slots.of_output[k];
      if (has_role(port, Port::Role::Output) && slots[slot].input < 0 && !slots[slot].is_swapped &&
          graph::provably_equal(renamed(slots[slot].bytes), routine_.buffers[port].bytes)) {
        buffers_[slot] = port;
      }
    }
    for (size_t slot = 0; slot < slots.size(); ++slot) {
      const int input = slots[slot].input;
      if (input >= 0) buffers_[slot] = exported_.input_ports[input];
      if (buffers_[slot] >= 0) continue;
      Routine::Buffer buffer{renamed(slots[slot].bytes)};
      if (input >= 0 && buffer.bytes != 0) buffer.values = exported_.graph.inputs[input]->buffer();
      buffers_[slot] = add_buffer(std::move(buffer));
    }
  }

  int set_aside(int buffer, const Size& bytes) {
    routine_.copies.push_back({buffer, add_buffer({bytes}), bytes});
    return routine_.copies.back().to;
  }

  void bind_checks() {
    for (planning::GatherCheck& check : routine_.checks) {
      int buffer = buffers_[check.slot];
      if (has_role(buffer, Port::Role::Updated)) buffer = set_aside(buffer, sizeof(uint64_t));
      check = {check.axis, renamed(check.size), renamed(check.count), buffer, check.is_nested};
    }
  }

  /// Copies results to their ports. One may lie in another's port, as when arguments are swapped.
  void deliver_results() {
    std::vector<Routine::Copy> outputs;
    std::vector<Routine::Copy> updates;
    for (size_t k = 0; k < exported_.output_ports.size(); ++k) {
      const int port = exported_.output_ports[k];
      const Size bytes = routine_.buffers[port].bytes;
      int source = buffers_[routine_.slots.of_output[k]];
      if (source == port || bytes == 0) continue;
      const bool is_update = has_role(port, Port::Role::Updated);
      if (has_role(source, Port::Role::Donated) ||
          (is_update && has_role(source, Port::Role::Updated))) {
        source = set_aside(source, bytes);
      }
      (is_update ? updates : outputs).push_back({source, port, bytes});
    }
    routine_.copies.insert(routine_.copies.end(), outputs.begin(), outputs.end());
    routine_.copies.insert(routine_.copies.end(), updates.begin(), updates.end());
  }

  const ExportedGraph& exported_;
  Routine routine_;
  symbolic::Substitution renaming_;
  /// The buffer of each slot of the execution plan.
  std::vector<int> buffers_;
};

}  // namespace

std::string Routine::Buffer::read() const {
  std::string contents(bytes.offset(), '\0');
  values->read(std::as_writable_bytes(std::span(contents)));
  return contents;
}

Size Routine::tasks(const codegen::Kernel& kernel) const {
  symbolic::Substitution values;
  for (size_t k = 0; k < kernel.sizes.size(); ++k) {
    values.emplace_back(kernel.sizes[k], arguments[k]);
  }
  return symbolic::substitute(kernel.task.upper(), values) + 1;
}

Routine make_routine(const ExportedGraph& exported, const codegen::Target& target) {
  Routine routine = RoutineMaker(exported, target).run();
  double bytes = 0;
  for (const Routine::Buffer& buffer : routine.buffers) {
    bytes += static_cast<double>(codegen::largest(buffer.bytes));
  }
  if (bytes > 0x1p62) {
    throw ShapeError(
        "export: at their largest the tensors take more than 2**62 bytes; give each Dim a tighter "
        "upper bound");
  }
  return routine;
}

}  // namespace quorem::exporting
