#include <string>
#include <unordered_map>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/overloaded.h"
#include "codegen/ir/tables.h"

namespace quorem::codegen {
namespace {

using namespace instruction;  // NOLINT(google-build-using-namespace)

std::string declaration(const Index& variable) {
  return variable.name() + " in [" + to_string(variable.lower()) + ", " +
         to_string(variable.upper()) + "]";
}

std::string describe(const Location& location) {
  std::string text =
      "m" + std::to_string(location.memory) + "[" + to_string(location.address) + "]";
  if (location.matrix) {
    return text + (location.matrix->is_column_major ? " columns " : " rows ") +
           std::to_string(location.matrix->stride) + " apart";
  }
  if (!location.mask) return text;
  return text + " lanes [" + to_string(location.mask->first) + ", " +
         to_string(location.mask->last) + ")";
}

std::string describe(const Action& action) {
  return std::visit(
      Overloaded{
          [](const Constant& constant) { return "constant " + to_string(constant.literal); },
          [](const Parameter& parameter) { return "parameter " + std::to_string(parameter.slot); },
          [](const IndexValue& value) { return "index " + to_string(value.index); },
          [](const Condition& condition) { return "condition " + to_string(condition.predicate); },
          [](const Apply& apply) { return std::string(to_string(apply.opcode)); },
          [](const Shuffle& shuffle) {
            std::string lanes;
            for (const int lane : shuffle.lanes) {
              lanes += (lanes.empty() ? "" : " ") + std::to_string(lane);
            }
            return "shuffle [" + lanes + "]";
          },
          [](const Extract& extract) { return "extract [" + to_string(extract.lane) + "]"; },
          [](const Insert& insert) { return "insert [" + to_string(insert.lane) + "]"; },
          [](const Gather& gather) { return "gather " + std::string(to_string(gather.table)); },
          [](const Load& load) { return "load " + describe(load.location); },
          [](const Store& store) {
            if (store.atomic) {
              return "atomic " + std::string(to_string(*store.atomic)) + " " +
                     describe(store.location);
            }
            return (store.streaming ? "stream " : "store ") + describe(store.location);
          },
          [](const Prefetch& prefetch) { return "prefetch " + describe(prefetch.location); },
          [](const Bind& bind) { return "bind " + declaration(bind.variable); },
          [](const Barrier&) { return std::string("barrier"); },
          [](const SubgroupShuffle& exchange) {
            return "exchange " + std::to_string(exchange.distance);
          },
          [](const Loop& loop) { return "loop " + declaration(loop.variable); },
          [](const Branch& branch) {
            return "branch" + (branch.predicate.is_true() ? "" : " " + to_string(branch.predicate));
          },
      },
      action);
}

/// Numbers values as they appear, so that equal kernels print alike however they were built.
class Printer {
 public:
  std::string print(const Block& block, const std::string& outer) {
    const std::string indent = outer + "  ";
    std::string text = " {";
    if (!block.arguments.empty()) text += " |" + list(block.arguments, false) + "|";
    text += "\n";
    for (const Instruction& instruction : block.instructions) {
      text += indent;
      text += print(instruction, indent);
    }
    if (!block.yields.empty()) text += indent + "yield " + list(block.yields, false) + "\n";
    return text + outer + "}";
  }

 private:
  std::string print(const Instruction& instruction, const std::string& indent) {
    std::string text = instruction.results.empty() ? "" : list(instruction.results, true) + " = ";
    text += describe(instruction.action);
    if (!instruction.operands.empty()) text += " " + list(instruction.operands, false);
    if (const auto* loop = std::get_if<Loop>(&instruction.action))
      text += print(loop->body, indent);
    if (const auto* branch = std::get_if<Branch>(&instruction.action)) {
      text += print(branch->taken, indent);
      const Block& otherwise = branch->otherwise;
      if (!otherwise.instructions.empty() || !otherwise.yields.empty()) {
        text += " else" + print(otherwise, indent);
      }
    }
    return text + "\n";
  }

  std::string list(const std::vector<Value>& values, bool typed) {
    std::string text;
    for (const Value& value : values) {
      const size_t number = numbers_.emplace(value.id, numbers_.size()).first->second;
      text += (text.empty() ? "%" : ", %") + std::to_string(number);
      if (typed) text += ": " + to_string(value.type);
    }
    return text;
  }

  std::unordered_map<int, size_t> numbers_;
};

}  // namespace

std::string to_string(Type type) {
  const std::string element(to_string(type.dtype));
  if (type.matrix != MatrixUse::None) return element + " matrix";
  return type.lanes == 1 ? element : element + "x" + std::to_string(type.lanes);
}

std::string to_string(const Kernel& kernel) {
  std::string text = "kernel " + kernel.name + "\n";
  for (const Index& size : kernel.sizes) text += "size " + declaration(size) + "\n";
  for (size_t number = 0; number < kernel.memories.size(); ++number) {
    const Memory& memory = kernel.memories[number];
    const bool is_scratch = memory.space == Memory::Space::Scratch;
    text += "m" + std::to_string(number) + ": " + to_string(Type{memory.dtype}) + "[" +
            to_string(memory.size) + "] in " +
            (is_scratch ? "scratch" : "slot " + std::to_string(memory.slot)) + "\n";
  }
  if (!kernel.invocation.is_constant())
    text += "invocation " + declaration(kernel.invocation) + "\n";
  return text + "task " + declaration(kernel.task) + Printer().print(*kernel.body, "") + "\n";
}

}  // namespace quorem::codegen
