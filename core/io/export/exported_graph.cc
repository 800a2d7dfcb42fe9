#include "core/io/export/exported_graph.h"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/runtime/graph/view_writes.h"
#include "core/runtime/realize.h"
#include "core/transforms/jit/trace.h"

namespace quorem::exporting {
namespace {

using Role = Port::Role;
using PortsByNode = absl::flat_hash_map<const graph::Node*, int>;

std::vector<std::string> names_or_numbers(std::vector<std::string> names, size_t count,
                                          std::string_view kind) {
  if (!names.empty() && names.size() != count) {
    throw std::invalid_argument(message("export: there are ", names.size(), " names for ", count,
                                        " ", kind, "s; give one for each, or none"));
  }
  while (names.size() < count) {
    names.push_back(count == 1 ? message(kind) : message(kind, ".", names.size()));
  }
  return names;
}

int add_port(ExportedGraph& exported, Port port) {
  for (const Size& size : port.shape) {
    for (const Size& dim : symbolic::variables(size)) {
      if (std::ranges::count(exported.dims, dim) == 0) exported.dims.push_back(dim);
    }
  }
  exported.ports.push_back(std::move(port));
  return static_cast<int>(exported.ports.size()) - 1;
}

Port port_of(std::string name, Role role, const Tensor& tensor) {
  return {std::move(name), role, tensor.dtype(), tensor.shape(), tensor.format()};
}

/// Finds the port of each input of the graph, and the Dims that the graph uses but no port has.
void connect(ExportedGraph& exported, const PortsByNode& ports) {
  if (exported.output_ports.empty()) {
    throw std::invalid_argument("export: there is no result to compute; give at least one tensor");
  }
  for (const graph::NodePointer& input : exported.graph.inputs) {
    const auto found = ports.find(input.get());
    if (found == ports.end() && input->is_traced() && !graph::is_empty(input->shape())) {
      runtime::refuse_donated(*input);
      throw std::invalid_argument(
          "export: a result depends on an argument of another function that jit has traced, which "
          "has no value; export that function instead");
    }
    exported.input_ports.push_back(found == ports.end() ? -1 : found->second);
  }
  for (const Size& dim : exported.graph.program.sizes) {
    if (std::ranges::count(exported.dims, dim) == 0) exported.dims.push_back(dim);
  }
}

void require_same_type(const Port& port, const Tensor& value) {
  if (value.dtype() == port.dtype && value.format() == port.format &&
      graph::provably_equal(value.shape(), port.shape)) {
    return;
  }
  throw std::invalid_argument(message("export: the function assigns to ", port.name,
                                      " a value of another dtype, format or shape, which its "
                                      "memory cannot hold; return the value"));
}

}  // namespace

Size Port::bytes() const {
  if (!format) return symbolic::element_count(shape) * itemsize(dtype);
  Shape blocks = shape;
  blocks.back() = symbolic::floor_divide(shape.back(), block_size(*format));
  return symbolic::element_count(blocks) * block_bytes(*format);
}

ExportedGraph record(const std::function<Results(std::span<const Tensor>)>& function,
                     const Example& example) {
  const std::vector<std::string> names =
      names_or_numbers(example.names, example.arguments.size(), "input");
  std::vector<Tensor> placeholders;
  Results results;
  // This trace returns nothing, so nothing is planned for the examples' device.
  const runtime::TraceCache tracer(example.shapes);
  tracer.bind_dims(example.arguments);
  tracer.trace(example.arguments, [&](auto traced) {
    placeholders.assign(traced.begin(), traced.end());
    // An exported function has no host to print on.
    const effects::Collector dropped;
    results = function(traced);
    return runtime::Traced();
  });

  ExportedGraph exported;
  PortsByNode ports;
  std::vector<int> argument_ports;
  for (size_t k = 0; k < placeholders.size(); ++k) {
    const Role role = std::ranges::count(example.donated, k) != 0 ? Role::Donated : Role::Input;
    const int port = add_port(exported, port_of(names[k], role, placeholders[k]));
    argument_ports.push_back(port);
    if (names[k].empty() && graph::is_empty(placeholders[k].shape())) {
      exported.ports.pop_back();
    } else {
      ports.emplace(graph::storage(placeholders[k].node()).get(), port);
    }
  }

  const size_t updates = results.updated.size();
  results.names = names_or_numbers(results.names, results.tensors.size() - updates, "output");
  std::vector<graph::NodePointer> outputs;
  for (size_t k = 0; k < results.tensors.size(); ++k) {
    const Tensor& result = results.tensors[k];
    outputs.push_back(graph::storage(result.node()));
    const int port =
        k < updates ? argument_ports.at(results.updated[k])
                    : add_port(exported, port_of(results.names[k - updates], Role::Output, result));
    exported.output_ports.push_back(port);
    if (k >= updates) continue;
    require_same_type(exported.ports[port], result);
    exported.ports[port].role = Role::Updated;
  }
  graph::refuse_lost_writes(outputs);
  exported.graph = runtime::snapshot(outputs, graph::Purpose::Replay);
  connect(exported, ports);

  for (graph::Step& step : exported.graph.program.steps) {
    auto* input = std::get_if<graph::Input>(&step.primitive);
    if (input == nullptr || graph::is_empty(step.shape)) continue;
    const int port = exported.input_ports[input->number];
    input->donated = port >= 0 && exported.ports[port].role == Role::Updated;
  }
  return exported;
}

ExportedGraph record(const Plan& plan, std::span<const Tensor> inputs,
                     const std::vector<std::string>& input_names,
                     const std::vector<std::string>& output_names) {
  ExportedGraph exported;
  if (plan.graph != nullptr) exported.graph = *plan.graph;
  PortsByNode ports;
  const std::vector<std::string> names = names_or_numbers(input_names, inputs.size(), "input");
  for (size_t k = 0; k < inputs.size(); ++k) {
    const graph::NodePointer& node = graph::storage(inputs[k].node());
    if (std::ranges::count(exported.graph.inputs, node) == 0 && !graph::is_empty(node->shape())) {
      throw std::invalid_argument(
          message("export: ", names[k], " is not a realised tensor that the plan reads; realise ",
                  "the inputs, and not the results, before making the plan"));
    }
    const auto [found, is_new] =
        ports.emplace(node.get(), add_port(exported, port_of(names[k], Role::Input, inputs[k])));
    if (!is_new) {
      throw std::invalid_argument(message("export: ", exported.ports[found->second].name, " and ",
                                          names[k], " are the same tensor; give it once"));
    }
  }

  const graph::Program& program = exported.graph.program;
  for (std::string& name : names_or_numbers(output_names, program.outputs.size(), "output")) {
    const graph::Step& step = program.steps[program.outputs[exported.output_ports.size()]];
    exported.output_ports.push_back(
        add_port(exported, {std::move(name), Role::Output, step.dtype, step.shape}));
  }
  connect(exported, ports);
  return exported;
}

}  // namespace quorem::exporting
