#include "codegen/ir/kernel/builder.h"

#include <algorithm>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "codegen/ir/kernel/prune.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/process/interruption.h"

namespace quorem::codegen {
namespace {

using namespace instruction;  // NOLINT(google-build-using-namespace)

/// The key for value numbering: all that distinguishes one pure instruction from another. Numbers
/// are held as constant indices.
using Signature = std::vector<Index>;

struct SignatureHash {
  size_t operator()(const Signature& signature) const {
    size_t hash = 0;
    for (const Index& part : signature) hash = (hash * 1000003) ^ part.hash();
    return hash;
  }
};

/// A block that is still being written.
struct Scope {
  Block block;
  std::unordered_map<Signature, Value, SignatureHash> pure_values;
};

Location without_idle_mask(Location location, int lanes) {
  if (location.mask && symbolic::bounds(location.mask->first).upper <= 0 &&
      symbolic::bounds(location.mask->last).lower >= lanes) {
    location.mask.reset();
  }
  return location;
}

void require(bool holds, const char* message) {
  if (!holds) throw std::logic_error(message);
}

}  // namespace

struct Builder::State {
  Value fresh(Type type) { return {value_count++, type}; }

  Values fresh_like(const Values& models) {
    Values values;
    for (const Value& model : models) values.push_back(fresh(model.type));
    return values;
  }

  void append(Action action, Values operands, Values results = {}) {
    process::check_interruption();
    scopes.back().block.instructions.push_back(
        {std::move(action), std::move(operands), std::move(results)});
  }

  /// `signature` starts as the action's own fields.
  Value pure(Action action, Signature signature, Values operands, Type type) {
    signature.insert(signature.end(), {static_cast<int64_t>(action.index()),
                                       static_cast<int64_t>(type.dtype), type.lanes});
    for (const Value& operand : operands) signature.emplace_back(operand.id);
    signature.emplace_back(std::ssize(operands));
    for (const Scope& scope : scopes) {
      const auto found = scope.pure_values.find(signature);
      if (found != scope.pure_values.end()) return found->second;
    }
    const Value result = fresh(type);
    append(std::move(action), std::move(operands), {result});
    scopes.back().pure_values.emplace(std::move(signature), result);
    return result;
  }

  Value opcode(Opcode opcode, Values operands, Type type) {
    return pure(Apply{opcode}, {static_cast<int64_t>(opcode)}, std::move(operands), type);
  }

  Block nested(const std::function<Values()>& body) {
    scopes.emplace_back();
    Values yields = body ? body() : Values{};
    Block block = std::move(scopes.back().block);
    scopes.pop_back();
    block.yields = std::move(yields);
    return block;
  }

  Values branch(const Predicate& predicate, Values operands, const std::function<Values()>& taken,
                const std::function<Values()>& otherwise) {
    Branch branch{predicate, nested(taken), nested(otherwise)};
    require(branch.taken.yields.size() == branch.otherwise.yields.size(),
            "the sides of a branch must yield equally many values");
    Values results = fresh_like(branch.taken.yields);
    append(std::move(branch), std::move(operands), results);
    return results;
  }

  Target target;
  std::vector<Memory> memories;
  std::vector<Scope> scopes{1};
  std::unordered_map<int, Literal> literals;
  int value_count = 0;
};

Builder::Builder(const Target& target) : state_(std::make_unique<State>()) {
  state_->target = target;
}

Builder::~Builder() = default;

const Target& Builder::target() const { return state_->target; }

int Builder::declare(const Memory& memory) {
  state_->memories.push_back(memory);
  return static_cast<int>(state_->memories.size()) - 1;
}

Memory Builder::memory(int number) const { return state_->memories.at(number); }

Value Builder::constant(const Literal& literal, int lanes) {
  const Value value = state_->pure(Constant{literal}, {static_cast<int64_t>(literal.bits)}, {},
                                   {literal.dtype, lanes});
  state_->literals.emplace(value.id, literal);
  return value;
}

std::optional<Literal> Builder::literal(Value value) const {
  const auto found = state_->literals.find(value.id);
  if (found == state_->literals.end()) return std::nullopt;
  return found->second;
}

Value Builder::parameter(DType dtype, int slot) {
  return state_->pure(Parameter{slot}, {slot}, {}, {dtype});
}

Value Builder::index(const Index& index, DType dtype) {
  if (index.is_constant()) return constant(Literal::from_integer(dtype, index.offset()));
  return state_->pure(IndexValue{index}, {index}, {}, {dtype});
}

Value Builder::condition(const Predicate& predicate) {
  if (predicate.is_true() || predicate.is_false()) {
    return constant({DType::Bool, predicate.is_true() ? 1U : 0U});
  }
  const auto conditions = predicate.conditions();
  return state_->pure(Condition{predicate}, {conditions.begin(), conditions.end()}, {}, {});
}

Value Builder::apply(Opcode opcode, Values operands) {
  require(!operands.empty(), "a primitive needs operands");
  Type type = operands.back().type;
  if (opcode == Opcode::Any || opcode == Opcode::Build) {
    if (operands.size() == 1 && type.lanes == 1) return operands[0];
    type.lanes = static_cast<int>(operands.size());
    return state_->opcode(opcode, std::move(operands), type);
  }
  if (opcode == Opcode::Dot) return state_->opcode(opcode, std::move(operands), type);
  for (const Value& operand : operands) type.lanes = std::max(type.lanes, operand.type.lanes);
  const bool selects = opcode == Opcode::Select;
  for (size_t k = selects ? 1 : 0; k < operands.size(); ++k) {
    operands[k] = broadcast(operands[k], type.lanes);
  }
  if (selects && operands.size() == 3) {
    if (const auto known = literal(operands[0])) return operands[known->bits != 0 ? 1 : 2];
  }
  if (is_comparison(opcode)) type.dtype = DType::Bool;
  return state_->opcode(opcode, std::move(operands), type);
}

Value Builder::convert(Value value, DType dtype) {
  if (value.type.dtype == dtype) return value;
  return state_->opcode(Opcode::Convert, {value}, {dtype, value.type.lanes});
}

Value Builder::bitcast(Value value, DType dtype) {
  if (value.type.dtype == dtype) return value;
  const auto known = literal(value);
  if (known && itemsize(dtype) == itemsize(known->dtype)) {
    return constant({dtype, known->bits}, value.type.lanes);
  }
  return state_->opcode(Opcode::Bitcast, {value},
                        {dtype, size_in_bytes(value.type) / itemsize(dtype)});
}

Value Builder::broadcast(Value value, int lanes) {
  if (value.type.lanes == lanes) return value;
  require(value.type.lanes == 1, "only a scalar can be broadcast");
  if (const auto known = literal(value)) return constant(*known, lanes);
  return state_->opcode(Opcode::Broadcast, {value}, {value.type.dtype, lanes});
}

Value Builder::shuffle(Value first, Value second, std::vector<int> lanes) {
  const int width = first.type.lanes;
  if (lanes.size() == 1) {
    const int lane = std::max(lanes[0], 0);
    return lane < width ? extract(first, lane) : extract(second, lane - width);
  }
  if (width == 1) {
    Values scalars;
    for (const int lane : lanes) scalars.push_back(lane == 1 ? second : first);
    return apply(Opcode::Build, std::move(scalars));
  }
  const Type type{first.type.dtype, static_cast<int>(lanes.size())};
  Signature signature(lanes.begin(), lanes.end());
  return state_->pure(Shuffle{std::move(lanes)}, std::move(signature), {first, second}, type);
}

Value Builder::extract(Value vector, const Index& lane) {
  if (vector.type.lanes == 1) return vector;
  if (const auto known = literal(vector)) return constant(*known);
  return state_->pure(Extract{lane}, {lane}, {vector}, {vector.type.dtype});
}

Value Builder::insert(Value vector, const Index& lane, Value scalar) {
  if (vector.type.lanes == 1) return scalar;
  return state_->pure(Insert{lane}, {lane}, {vector, scalar}, vector.type);
}

Value Builder::load(const Location& location, int lanes) {
  const Value result = state_->fresh({memory(location.memory).dtype, lanes});
  state_->append(Load{without_idle_mask(location, lanes)}, {}, {result});
  return result;
}

void Builder::store(const Location& location, Value value) {
  state_->append(Store{without_idle_mask(location, value.type.lanes)}, {value});
}

void Builder::stream(const Location& location, Value value) {
  state_->append(Store{without_idle_mask(location, value.type.lanes), true}, {value});
}

void Builder::store_atomically(Opcode opcode, const Location& location, Value value) {
  require(target().is_gpu() && value.type.lanes == 1, "only a GPU's scalar stores are atomic");
  state_->append(Store{.location = location, .atomic = opcode}, {value});
}

void Builder::prefetch(const Location& location) { state_->append(Prefetch{location}, {}); }

void Builder::bind(const Index& variable, Value value) { state_->append(Bind{variable}, {value}); }

void Builder::barrier() { state_->append(Barrier{}, {}); }

Value Builder::exchange(Value scalar, int distance) {
  const Value result = state_->fresh(scalar.type);
  state_->append(SubgroupShuffle{distance}, {scalar}, {result});
  return result;
}

Values Builder::loop(const Index& variable, Values initial,
                     const std::function<Values(Values)>& body) {
  const Values arguments = state_->fresh_like(initial);
  Block block = state_->nested([&] { return body(arguments); });
  require(block.yields.size() == arguments.size(), "a loop must yield one value for each argument");
  block.arguments = arguments;
  Values results = state_->fresh_like(initial);
  state_->append(Loop{variable, std::move(block)}, std::move(initial), results);
  return results;
}

Values Builder::branch(const Predicate& predicate, const std::function<Values()>& taken,
                       const std::function<Values()>& otherwise) {
  if (predicate.is_true()) return taken ? taken() : Values{};
  if (predicate.is_false()) return otherwise ? otherwise() : Values{};
  return state_->branch(predicate, {}, taken, otherwise);
}

Values Builder::branch(Value condition, const std::function<Values()>& taken,
                       const std::function<Values()>& otherwise) {
  if (const auto known = literal(condition)) {
    return branch(known->bits != 0 ? Predicate() : Predicate::never(), taken, otherwise);
  }
  return state_->branch({}, {condition}, taken, otherwise);
}

Kernel Builder::finish(std::string name, std::vector<Index> sizes, const Index& task,
                       const Index& invocation) {
  require(state_->scopes.size() == 1, "a kernel cannot finish inside a loop or a branch");
  Block body = std::exchange(state_->scopes[0], {}).block;
  prune(body, state_->memories, state_->value_count);
  Kernel kernel{std::move(name),
                std::exchange(state_->memories, {}),
                std::move(sizes),
                task,
                std::make_shared<const Block>(std::move(body)),
                invocation};
  validate(kernel);
  return kernel;
}

}  // namespace quorem::codegen
