#include <algorithm>
#include <bit>
#include <span>
#include <stdexcept>
#include <string>
#include <unordered_set>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "codegen/ir/kernel/kernel.h"

namespace quorem::codegen {
namespace {

using namespace instruction;  // NOLINT(google-build-using-namespace)
using Types = absl::InlinedVector<Type, 16>;

constexpr Type kBool{DType::Bool};

Types types_of(const std::vector<Value>& values) {
  Types types;
  for (const Value& value : values) types.push_back(value.type);
  return types;
}

std::string describe(std::span<const Type> types) {
  std::string text;
  for (const Type& type : types) text += (text.empty() ? "" : ", ") + to_string(type);
  return "(" + text + ")";
}

bool converts(DType from, DType to) {
  return (is_native_number(from) && is_native_number(to)) ||
         (from == DType::Float16 && to == DType::Float32) ||
         (from == DType::Float32 && to == DType::Float16);
}

bool is_dot(Type left, Type right, Type sum) {
  if (left.lanes != right.lanes || size_in_bytes(right) != size_in_bytes(sum)) return false;
  if (right.dtype == DType::Int16) return left == right && sum.dtype == DType::Int32;
  if (right.dtype == DType::BFloat16) return left == right && sum.dtype == DType::Float32;
  if (right.dtype != DType::Int8) return false;
  if (sum.dtype == DType::Int16) return left.dtype == DType::UInt8;
  return sum.dtype == DType::Int32 && (left == right || left.dtype == DType::UInt8);
}

bool is_well_typed(Opcode opcode, const Types& operands, Type result) {
  if (operands.empty()) return false;
  const Type last = operands.back();
  const DType dtype = last.dtype;
  if (std::ranges::any_of(operands, [](Type type) { return type.matrix != MatrixUse::None; })) {
    const DType half = operands[0].dtype;
    const Type sum{DType::Float32, 1, MatrixUse::Sum};
    return opcode == Opcode::MultiplyAdd && is_half(half) && result == sum &&
           operands == Types{{half, 1, MatrixUse::Left}, {half, 1, MatrixUse::Right}, sum};
  }
  if (const OpcodeTraits& row = traits(opcode); row.typing != OpcodeTraits::Typing::Special) {
    return std::ssize(operands) == row.arity && std::ranges::count(operands, last) == row.arity &&
           row.accepts(dtype) &&
           result == Type{is_comparison(opcode) ? DType::Bool : dtype, last.lanes};
  }
  switch (opcode) {
    case Opcode::Select:
      return operands == Types{kBool, result, result} ||
             operands == Types{{DType::Bool, result.lanes}, result, result};
    case Opcode::Convert:
      return operands.size() == 1 && last.lanes == result.lanes && converts(dtype, result.dtype);
    case Opcode::Bitcast:
      return operands.size() == 1 && size_in_bytes(last) == size_in_bytes(result) &&
             dtype != DType::Bool && result.dtype != DType::Bool;
    case Opcode::Broadcast:
      return operands == Types{{result.dtype}};
    case Opcode::Build:
      return operands == Types(result.lanes, {result.dtype});
    case Opcode::Dot:
      return operands.size() == 3 && last == result && is_dot(operands[0], operands[1], result);
    case Opcode::Any:
      return operands.size() == 1 && dtype == DType::Bool && result == kBool;
    default:
      return false;
  }
}

bool is_identifier(const std::string& name) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  return !name.empty() && is_letter(name[0]) && std::ranges::all_of(name, [&](char c) {
    return is_letter(c) || (c >= '0' && c <= '9') || c == '_';
  });
}

class Validator {
 public:
  explicit Validator(const Kernel& kernel) : kernel_(kernel) {}

  void run() {
    require(is_identifier(kernel_.name), "its name is not an identifier");
    for (const Index& size : kernel_.sizes) enter(size);
    std::unordered_set<int> slots;
    for (const Memory& memory : kernel_.memories) {
      if (memory.space == Memory::Space::Scratch) {
        require(memory.size.is_constant() && memory.size.offset() >= 0,
                "the size of scratch is not a constant");
      } else {
        require(memory.slot >= 0, "an argument has no slot");
        require(slots.insert(memory.slot).second, "two memories share a slot");
      }
    }
    enter(kernel_.task);
    require(kernel_.task.lower() == 0, "its tasks do not start at zero");
    use(kernel_.task.upper());
    if (kernel_.invocation != 0) {
      enter(kernel_.invocation);
      require(kernel_.invocation.lower() == 0 && kernel_.invocation.upper().is_constant(),
              "its invocations do not run from zero to a constant");
    }
    check(*kernel_.body, {}, {});
  }

 private:
  [[noreturn]] void fail(const std::string& problem) const {
    throw std::logic_error("invalid kernel " + kernel_.name + ": " + problem);
  }

  void require(bool holds, const char* problem) const {
    if (!holds) fail(problem);
  }

  void expect(const char* what, const Types& actual, std::initializer_list<Type> expected) const {
    expect(what, actual, std::span(expected));
  }

  void expect(const char* what, const Types& actual, std::span<const Type> expected) const {
    if (!std::ranges::equal(actual, expected)) {
      fail(std::string(what) + " has " + describe(actual) + " where it needs " +
           describe(expected));
    }
  }

  bool in_scope(const Index& variable) const {
    return std::ranges::find(variables_, variable) != variables_.end();
  }

  void enter(const Index& variable) {
    if (variable.kind() != Index::Kind::Variable) fail(to_string(variable) + " is not a variable");
    if (in_scope(variable)) fail("variable " + variable.name() + " is already in scope");
    variables_.push_back(variable);
  }

  void use(const Index& index) const {
    for (const symbolic::Term& term : index.terms()) {
      if (in_scope(term.atom)) continue;
      for (const Index& variable : symbolic::variables(term.atom)) {
        if (!in_scope(variable)) fail("variable " + variable.name() + " is used out of scope");
      }
    }
  }

  void use(const Predicate& predicate) const {
    for (const Index& condition : predicate.conditions()) use(condition);
  }

  /// Returns the dtype of its elements.
  DType use(const Location& location) const {
    require(location.memory >= 0 && location.memory < std::ssize(kernel_.memories),
            "a memory is not declared");
    use(location.address);
    if (location.mask) {
      use(location.mask->first);
      use(location.mask->last);
    }
    return kernel_.memories[location.memory].dtype;
  }

  /// The type that `location` moves, if it moves `value`'s lanes or its kind of matrix.
  Type moved_type(const Location& location, Type value) const {
    const DType dtype = use(location);
    if (!location.matrix) return {dtype, value.lanes};
    require(kernel_.invocation != 0 && value.matrix != MatrixUse::None && !location.mask &&
                kernel_.memories[location.memory].space == Memory::Space::Scratch,
            "only invocations can move a cooperative matrix, whole and in their scratch");
    return {dtype, 1, value.matrix};
  }

  Types use(const std::vector<Value>& values) const {
    for (const Value& value : values) {
      require(value.id >= 0 && value.id < std::ssize(values_) && values_[value.id].is_visible,
              "a value is used out of scope");
      require(values_[value.id].type == value.type,
              "a value is used with another type than its own");
    }
    return types_of(values);
  }

  void use_lane(const Index& lane, Type vector) const {
    use(lane);
    require(vector.lanes > 1, "a scalar has no lanes to pick from");
    require(!lane.is_constant() || (lane.offset() >= 0 && lane.offset() < vector.lanes),
            "a lane is outside its vector");
  }

  void define(const std::vector<Value>& values) {
    for (const Value& value : values) {
      require(value.type.lanes > 0 && std::has_single_bit(static_cast<unsigned>(value.type.lanes)),
              "a vector's lanes are not a power of two");
      require(value.id >= 0, "a value has no number");
      if (value.id >= std::ssize(values_)) values_.resize(2 * (static_cast<size_t>(value.id) + 32));
      require(!values_[value.id].is_defined, "a value is defined twice");
      values_[value.id] = {value.type, true, true};
    }
  }

  void check(const Block& block, const Types& arguments, const Types& yields) {
    const size_t outer_variables = variables_.size();
    expect("a block's head", types_of(block.arguments), arguments);
    define(block.arguments);
    for (const Instruction& instruction : block.instructions) {
      const Types operands = use(instruction.operands);
      const Types results = types_of(instruction.results);
      std::visit([&](const auto& action) { check(action, operands, results); }, instruction.action);
      define(instruction.results);
    }
    expect("a yield", use(block.yields), yields);
    for (const Value& argument : block.arguments) values_[argument.id].is_visible = false;
    for (const Instruction& instruction : block.instructions) {
      for (const Value& result : instruction.results) values_[result.id].is_visible = false;
    }
    variables_.resize(outer_variables);
  }

  Type only(const Types& types) const {
    require(types.size() == 1, "an instruction has too many or too few values");
    return types[0];
  }

  void check(const Constant& constant, const Types& operands, const Types& results) const {
    expect("a constant", operands, {});
    const Type type = only(results);
    expect("a constant", results, {{constant.literal.dtype, type.lanes, type.matrix}});
  }

  void check(const Parameter& parameter, const Types& operands, const Types& results) const {
    expect("a parameter", operands, {});
    require(parameter.slot >= 0 && only(results).lanes == 1, "a parameter is not a scalar");
  }

  void check(const IndexValue& value, const Types& operands, const Types& results) const {
    use(value.index);
    expect("an index", operands, {});
    const Type type = only(results);
    require(is_integer(type.dtype) && type.lanes == 1, "an index is not a scalar integer");
  }

  void check(const Condition& condition, const Types& operands, const Types& results) const {
    use(condition.predicate);
    expect("a condition", operands, {});
    expect("a condition", results, {kBool});
  }

  void check(const Apply& apply, const Types& operands, const Types& results) const {
    if (!is_well_typed(apply.opcode, operands, only(results))) {
      fail(std::string(to_string(apply.opcode)) + " cannot make " + to_string(results[0]) +
           " from " + describe(operands));
    }
  }

  void check(const Shuffle& shuffle, const Types& operands, const Types& results) const {
    require(operands.size() == 2 && operands[0] == operands[1] && operands[0].lanes > 1 &&
                shuffle.lanes.size() > 1,
            "a shuffle does not make a vector from two of one type");
    expect("a shuffle", results, {{operands[0].dtype, static_cast<int>(shuffle.lanes.size())}});
    for (const int lane : shuffle.lanes) {
      require(lane >= -1 && lane < 2 * operands[0].lanes, "a lane is outside its vector");
    }
  }

  void check(const Extract& extract, const Types& operands, const Types& results) const {
    use_lane(extract.lane, only(operands));
    expect("an extract", results, {{operands[0].dtype}});
  }

  void check(const Gather& /*gather*/, const Types& operands, const Types& results) const {
    expect("a gather", operands, {{DType::UInt32, only(results).lanes}});
    expect("a gather", results, operands);
  }

  void check(const Insert& insert, const Types& operands, const Types& results) const {
    use_lane(insert.lane, only(results));
    expect("an insert", operands, {results[0], {results[0].dtype}});
  }

  void check(const Load& load, const Types& operands, const Types& results) const {
    expect("a load", operands, {});
    expect("a load", results, {moved_type(load.location, only(results))});
  }

  void check(const Store& store, const Types& operands, const Types& results) const {
    expect("a store", operands, {moved_type(store.location, only(operands))});
    require(!store.atomic || is_integer(operands[0].dtype), "an atomic store is not of an integer");
    expect("a store", results, {});
  }

  void check(const Prefetch& prefetch, const Types& operands, const Types& results) const {
    use(prefetch.location);
    expect("a prefetch", operands, {});
    expect("a prefetch", results, {});
  }

  void check(const Bind& bind, const Types& operands, const Types& results) {
    if (operands != Types{{DType::Int32}}) expect("a bind", operands, {{DType::Int64}});
    expect("a bind", results, {});
    enter(bind.variable);
  }

  void check(const Barrier& /*barrier*/, const Types& operands, const Types& results) const {
    require(kernel_.invocation != 0, "only invocations can meet at a barrier");
    expect("a barrier", operands, {});
    expect("a barrier", results, {});
  }

  void check(const SubgroupShuffle& exchange, const Types& operands, const Types& results) const {
    require(kernel_.invocation != 0 && exchange.distance > 0 &&
                exchange.distance <= kernel_.invocation.upper().offset(),
            "an exchange reaches outside its workgroup");
    expect("an exchange", results, {{only(operands).dtype}});
    expect("an exchange", operands, results);
  }

  void check(const Loop& loop, const Types& operands, const Types& results) {
    expect("a loop", results, operands);
    enter(loop.variable);
    use(loop.variable.lower());
    use(loop.variable.upper());
    check(loop.body, operands, results);
    variables_.pop_back();
  }

  void check(const Branch& branch, const Types& operands, const Types& results) {
    use(branch.predicate);
    if (!operands.empty()) expect("a branch", operands, {kBool});
    check(branch.taken, {}, results);
    check(branch.otherwise, {}, results);
  }

  struct Known {
    Type type;
    bool is_defined = false;
    bool is_visible = false;
  };

  const Kernel& kernel_;
  std::vector<Index> variables_;
  /// By their ids.
  std::vector<Known> values_;
};

}  // namespace

void validate(const Kernel& kernel) { Validator(kernel).run(); }

}  // namespace quorem::codegen
