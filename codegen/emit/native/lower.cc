#include "codegen/emit/native/lower.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "codegen/emit/common/kernel_function.h"
#include "codegen/emit/native/indices.h"
#include "symbolic/process/interruption.h"

namespace quorem::codegen::native {
namespace {

using namespace instruction;  // NOLINT(google-build-using-namespace)
using Ids = std::vector<Id>;
using Values = std::vector<Value>;

constexpr Type kWord{DType::Int64};

/// Marks the memories that `block` stores to. Returns whether it holds a loop.
bool survey(const Block& block, std::vector<bool>& stored) {
  bool has_loop = false;
  for (const Instruction& instruction : block.instructions) {
    if (const auto* store = std::get_if<Store>(&instruction.action)) {
      stored[store->location.memory] = true;
    } else if (const auto* loop = std::get_if<Loop>(&instruction.action)) {
      survey(loop->body, stored);
      has_loop = true;
    } else if (const auto* branch = std::get_if<Branch>(&instruction.action)) {
      has_loop |= survey(branch->taken, stored);
      has_loop |= survey(branch->otherwise, stored);
    }
  }
  return has_loop;
}

class Lowering {
 public:
  Lowering(const Kernel& kernel, FunctionBuilder& builder, Selector& selector)
      : kernel_(kernel), builder_(builder), selector_(selector), indices_(builder, selector) {}

  void run() {
    std::array<Id, 5> arguments{};
    for (int k = 0; k < std::ssize(arguments); ++k) {
      arguments.at(k) = builder_.add(
          {.kind = Node::Kind::Argument, .bank = Bank::General, .width = 8, .immediate = k});
    }
    const auto [buffers, parameters, scratch, begin, end] = arguments;
    parameters_ = parameters;
    int64_t scratch_offset = 0;
    for (const Memory& memory : kernel_.memories) {
      if (memory.space == Memory::Space::Argument) {
        starts_.emplace_back(slot(buffers, memory.slot, kWord), 0);
      } else {
        starts_.emplace_back(scratch, scratch_offset);
      }
      scratch_offset += scratch_bytes(memory);
    }
    for (int k = 0; k < std::ssize(kernel_.sizes); ++k) {
      indices_.bind(kernel_.sizes[k], slot(parameters, k, kWord));
    }
    unless_empty(kernel_.task, begin, end, *kernel_.body, {});
  }

 private:
  Id slot(Id table, int number, Type type) {
    return selector_.load({.address = {.base = table, .offset = 8 * number}}, type);
  }

  Operand operand(Value value) const { return {ids_[value.id], value.type}; }

  Ids ids_of(const Values& values) const {
    Ids ids(values.size());
    std::ranges::transform(values, ids.begin(), [&](Value value) { return ids_[value.id]; });
    return ids;
  }

  void define(Value value, Id id) {
    if (value.id >= std::ssize(ids_)) ids_.resize((size_t{2} * value.id) + 1);
    ids_[value.id] = id;
  }

  void define(const Values& values, const Ids& ids) {
    for (size_t k = 0; k < values.size(); ++k) define(values[k], ids[k]);
  }

  std::vector<Node> registers_for(const Values& values) const {
    std::vector<Node> models;
    models.reserve(values.size());
    for (const Value value : values) models.push_back(selector_.register_for(value.type));
    return models;
  }

  /// Returns the block's yields.
  Ids lower(const Block& block) {
    const size_t scope = indices_.open_scope();
    for (const Instruction& instruction : block.instructions) {
      process::check_interruption();
      std::visit([&](const auto& action) { lower(action, instruction); }, instruction.action);
    }
    indices_.close_scope(scope);
    return ids_of(block.yields);
  }

  Id convert(Operand value, DType dtype) {
    return selector_.apply(Opcode::Convert, std::array{value}, {dtype});
  }

  Access access(const Location& location) {
    const auto [base, offset] = starts_[location.memory];
    const int bytes = itemsize(kernel_.memories[location.memory].dtype);
    Access access{location.memory, indices_.address(base, offset, location.address, bytes)};
    if (location.mask) {
      access.mask = {indices_.value(location.mask->first), indices_.value(location.mask->last)};
    }
    return access;
  }

  template <typename Illegal>
  void lower(const Illegal& /*action*/, const Instruction& /*instruction*/) {
    throw std::logic_error("kernel " + kernel_.name + " has not been legalised");
  }

  void lower(const Constant& constant, const Instruction& instruction) {
    const Value result = instruction.results[0];
    define(result, selector_.constant(constant.literal, result.type.lanes));
  }

  void lower(const Parameter& parameter, const Instruction& instruction) {
    const Value result = instruction.results[0];
    define(result, slot(parameters_, parameter.slot, result.type));
  }

  void lower(const IndexValue& value, const Instruction& instruction) {
    const Value result = instruction.results[0];
    define(result, convert({indices_.value(value.index), kWord}, result.type.dtype));
  }

  void lower(const Condition& condition, const Instruction& instruction) {
    constexpr Type kBool;
    Id all = builder_.integer(1);
    for (const Index& index : condition.predicate.conditions()) {
      const Test test = indices_.is_nonnegative(index);
      const Id holds =
          selector_.apply(Opcode::LessEqual,
                          std::array{Operand{test.left, kWord}, Operand{test.right, kWord}}, kBool);
      all = builder_.known_integer(all) == 1
                ? holds
                : selector_.apply(Opcode::And,
                                  std::array{Operand{all, kBool}, Operand{holds, kBool}}, kBool);
    }
    define(instruction.results[0], all);
  }

  void lower(const Apply& apply, const Instruction& instruction) {
    absl::InlinedVector<Operand, 4> operands;
    for (const Value value : instruction.operands) operands.push_back(operand(value));
    const Value result = instruction.results[0];
    define(result, selector_.apply(apply.opcode, operands, result.type));
  }

  void lower(const Shuffle& shuffle, const Instruction& instruction) {
    const Values& operands = instruction.operands;
    define(instruction.results[0],
           selector_.shuffle(operand(operands[0]), operand(operands[1]), shuffle.lanes));
  }

  void lower(const Extract& extract, const Instruction& instruction) {
    define(instruction.results[0],
           selector_.extract(operand(instruction.operands[0]), indices_.value(extract.lane)));
  }

  void lower(const Insert& insert, const Instruction& instruction) {
    const Values& operands = instruction.operands;
    define(instruction.results[0],
           selector_.insert(operand(operands[0]), static_cast<int>(insert.lane.offset()),
                            operand(operands[1]).id));
  }

  void lower(const Gather& gather, const Instruction& instruction) {
    define(instruction.results[0],
           selector_.gather(gather.table, operand(instruction.operands[0])));
  }

  void lower(const Load& load, const Instruction& instruction) {
    const Value result = instruction.results[0];
    define(result, selector_.load(access(load.location), result.type));
  }

  void lower(const Store& store, const Instruction& instruction) {
    selector_.store(access(store.location), operand(instruction.operands[0]), store.streaming);
  }

  void lower(const Prefetch& prefetch, const Instruction& /*instruction*/) {
    selector_.prefetch(access(prefetch.location).address);
  }

  void lower(const Bind& bind, const Instruction& instruction) {
    indices_.bind(bind.variable, convert(operand(instruction.operands[0]), DType::Int64));
  }

  /// A loop that runs at least once.
  Ids repeat(const Index& variable, Id first, Id end, const Block& body, const Ids& initial) {
    std::vector<bool> stored(kernel_.memories.size());
    const bool is_innermost = !survey(body, stored);
    builder_.open_loop(std::move(stored));
    const std::vector<Node> models = registers_for(body.arguments);
    for (size_t k = 0; k < initial.size(); ++k) {
      define(body.arguments[k], builder_.carry(initial[k], models[k].bank, models[k].width));
    }
    const size_t scope = indices_.open_scope();
    indices_.open_counter(variable, first, is_innermost);
    Ids yields = lower(body);
    const Test repeats = indices_.close_counter(end, yields);
    indices_.close_scope(scope);
    Ids results = builder_.close_loop(std::move(yields), repeats);
    results.resize(initial.size());
    return results;
  }

  /// Loop inversion: the test before the first iteration becomes a branch round the loop, inside
  /// which invariant loads are safe.
  Ids unless_empty(const Index& variable, Id first, Id end, const Block& body, const Ids& initial) {
    builder_.open_branch({{Relation::Less, 8, first, end}});
    builder_.otherwise(repeat(variable, first, end, body, initial));
    return builder_.close_branch(initial, registers_for(body.arguments));
  }

  void lower(const Loop& loop, const Instruction& instruction) {
    const Index& variable = loop.variable;
    const Id first = indices_.value(variable.lower());
    const Id end = indices_.value(variable.upper() + 1);
    const Ids initial = ids_of(instruction.operands);
    const Index last = variable.upper() - variable.lower();
    define(instruction.results, last.is_constant() && last.offset() >= 0
                                    ? repeat(variable, first, end, loop.body, initial)
                                    : unless_empty(variable, first, end, loop.body, initial));
  }

  void lower(const Branch& branch, const Instruction& instruction) {
    std::vector<Test> tests;
    tests.reserve(1 + branch.predicate.conditions().size());
    for (const Value condition : instruction.operands) {
      tests.push_back(selector_.test(ids_[condition.id]));
    }
    for (const Index& index : branch.predicate.conditions()) {
      tests.push_back(indices_.is_nonnegative(index));
    }
    builder_.open_branch(std::move(tests));
    builder_.otherwise(lower(branch.taken));
    const Ids yields = lower(branch.otherwise);
    define(instruction.results, builder_.close_branch(yields, registers_for(instruction.results)));
  }

  const Kernel& kernel_;
  FunctionBuilder& builder_;
  Selector& selector_;
  Indices indices_;
  Id parameters_ = kNone;
  /// For each memory, a pointer and the bytes from there to its first element.
  std::vector<std::pair<Id, int64_t>> starts_;
  /// Indexed by the id of a kernel's value.
  Ids ids_;
};

}  // namespace

void lower(const Kernel& kernel, FunctionBuilder& builder, Selector& selector) {
  Lowering(kernel, builder, selector).run();
}

}  // namespace quorem::codegen::native
