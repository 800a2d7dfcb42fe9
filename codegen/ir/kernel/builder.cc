#include "codegen/ir/kernel/builder.h"

#include <algorithm>
#include <iterator>
#include <stdexcept>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "codegen/ir/kernel/prune.h"
#include "codegen/ir/tables.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/process/interruption.h"

namespace quorem::codegen {
namespace {

using namespace instruction;  // NOLINT(google-build-using-namespace)

/// What tells one pure action from another of its kind.
const auto& detail_of(const Constant& action) { return action.literal.bits; }
const auto& detail_of(const Parameter& action) { return action.slot; }
const auto& detail_of(const IndexValue& action) { return action.index; }
const auto& detail_of(const Condition& action) { return action.predicate; }
const auto& detail_of(const Apply& action) { return action.opcode; }
const auto& detail_of(const Shuffle& action) { return action.lanes; }
const auto& detail_of(const Extract& action) { return action.lane; }
const auto& detail_of(const Insert& action) { return action.lane; }
const auto& detail_of(const Gather& action) { return action.table; }

template <typename Pure>
size_t hash_of(const Pure& action, std::span<const Value> operands, Type type) {
  size_t hash = absl::Hash<std::decay_t<decltype(detail_of(action))>>()(detail_of(action));
  const auto add = [&](int number) { hash = (hash ^ static_cast<size_t>(number)) * 1000003; };
  add(static_cast<int>(type.dtype));
  add(type.lanes);
  for (const Value& operand : operands) add(operand.id);
  return hash;
}

/// Value numbering's record of a pure instruction that is in scope.
struct Numbered {
  size_t hash = 0;
  /// Its place among the instructions of the open blocks.
  size_t place = 0;
  /// The record before it with the same hash, or -1.
  int previous = -1;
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
    values.reserve(models.size());
    for (const Value& model : models) values.push_back(fresh(model.type));
    return values;
  }

  template <typename AnyAction>
  void append(AnyAction action, Values operands, Values results = {}) {
    process::check_interruption();
    instructions.push_back({std::move(action), std::move(operands), std::move(results)});
  }

  template <typename Pure>
  Value pure(Pure action, std::span<const Value> operands, Type type) {
    const size_t hash = hash_of(action, operands, type);
    int& latest = latest_by_hash.try_emplace(hash, -1).first->second;
    for (int entry = latest; entry >= 0; entry = numbered[entry].previous) {
      const Instruction& old = instructions[numbered[entry].place];
      const auto* same = std::get_if<Pure>(&old.action);
      if (same != nullptr && detail_of(*same) == detail_of(action) && old.results[0].type == type &&
          std::ranges::equal(old.operands, operands)) {
        return old.results[0];
      }
    }
    const Value result = fresh(type);
    append(std::move(action), {operands.begin(), operands.end()}, {result});
    numbered.push_back({hash, instructions.size() - 1, latest});
    latest = static_cast<int>(numbered.size()) - 1;
    return result;
  }

  template <typename Pure>
  Value pure(Pure action, std::initializer_list<Value> operands, Type type) {
    return pure(std::move(action), std::span(operands), type);
  }

  /// Ends the block that began at `first`, whose values go out of scope.
  Block close(size_t first) {
    for (; !numbered.empty() && numbered.back().place >= first; numbered.pop_back()) {
      latest_by_hash[numbered.back().hash] = numbered.back().previous;
    }
    const auto start = instructions.begin() + static_cast<ptrdiff_t>(first);
    Block block;
    block.instructions.assign(std::move_iterator(start), std::move_iterator(instructions.end()));
    instructions.erase(start, instructions.end());
    return block;
  }

  template <typename Body>
  Block nested(const Body& body) {
    const size_t first = instructions.size();
    ++depth;
    Values yields = body();
    --depth;
    Block block = close(first);
    block.yields = std::move(yields);
    return block;
  }

  Values branch(const Predicate& predicate, Values operands, const std::function<Values()>& taken,
                const std::function<Values()>& otherwise) {
    const auto side = [&](const auto& body) { return body ? nested(body) : Block(); };
    Branch branch{predicate, side(taken), side(otherwise)};
    require(branch.taken.yields.size() == branch.otherwise.yields.size(),
            "the sides of a branch must yield equally many values");
    Values results = fresh_like(branch.taken.yields);
    append(std::move(branch), std::move(operands), results);
    return results;
  }

  Target target;
  std::vector<Memory> memories;
  /// Those of all the blocks that are still open, the outermost's first.
  std::vector<Instruction> instructions;
  int depth = 0;
  std::vector<Numbered> numbered;
  absl::flat_hash_map<size_t, int> latest_by_hash;
  absl::flat_hash_map<int, Literal> literals;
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
  const Value value = state_->pure(Constant{literal}, {}, {literal.dtype, lanes});
  state_->literals.emplace(value.id, literal);
  return value;
}

std::optional<Literal> Builder::literal(Value value) const {
  const auto found = state_->literals.find(value.id);
  if (found == state_->literals.end()) return std::nullopt;
  return found->second;
}

Value Builder::parameter(DType dtype, int slot) {
  return state_->pure(Parameter{slot}, {}, {dtype});
}

Value Builder::index(const Index& index, DType dtype) {
  if (index.is_constant()) return constant(Literal::from_integer(dtype, index.offset()));
  return state_->pure(IndexValue{index}, {}, {dtype});
}

Value Builder::condition(const Predicate& predicate) {
  if (predicate.is_true() || predicate.is_false()) {
    return constant({DType::Bool, predicate.is_true() ? 1U : 0U});
  }
  return state_->pure(Condition{predicate}, {}, {});
}

Value Builder::apply(Opcode opcode, Values operands) {
  require(!operands.empty(), "a primitive needs operands");
  Type type = operands.back().type;
  if (opcode == Opcode::Any || opcode == Opcode::Build) {
    if (operands.size() == 1 && type.lanes == 1) return operands[0];
    type.lanes = static_cast<int>(operands.size());
    return state_->pure(Apply{opcode}, operands, type);
  }
  if (opcode == Opcode::Dot) return state_->pure(Apply{opcode}, operands, type);
  for (const Value& operand : operands) type.lanes = std::max(type.lanes, operand.type.lanes);
  const bool selects = opcode == Opcode::Select;
  for (size_t k = selects ? 1 : 0; k < operands.size(); ++k) {
    operands[k] = broadcast(operands[k], type.lanes);
  }
  if (selects && operands.size() == 3) {
    if (const auto known = literal(operands[0])) return operands[known->bits != 0 ? 1 : 2];
  }
  if (is_comparison(opcode)) type.dtype = DType::Bool;
  return state_->pure(Apply{opcode}, operands, type);
}

Value Builder::convert(Value value, DType dtype) {
  if (value.type.dtype == dtype) return value;
  return state_->pure(Apply{Opcode::Convert}, {value}, {dtype, value.type.lanes});
}

Value Builder::bitcast(Value value, DType dtype) {
  if (value.type.dtype == dtype) return value;
  const auto known = literal(value);
  if (known && itemsize(dtype) == itemsize(known->dtype)) {
    return constant({dtype, known->bits}, value.type.lanes);
  }
  return state_->pure(Apply{Opcode::Bitcast}, {value},
                      {dtype, size_in_bytes(value.type) / itemsize(dtype)});
}

Value Builder::broadcast(Value value, int lanes) {
  if (value.type.lanes == lanes) return value;
  require(value.type.lanes == 1, "only a scalar can be broadcast");
  if (const auto known = literal(value)) return constant(*known, lanes);
  return state_->pure(Apply{Opcode::Broadcast}, {value}, {value.type.dtype, lanes});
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
  return state_->pure(Shuffle{std::move(lanes)}, {first, second}, type);
}

Value Builder::extract(Value vector, const Index& lane) {
  if (vector.type.lanes == 1) return vector;
  if (const auto known = literal(vector)) return constant(*known);
  return state_->pure(Extract{lane}, {vector}, {vector.type.dtype});
}

Value Builder::insert(Value vector, const Index& lane, Value scalar) {
  if (vector.type.lanes == 1) return scalar;
  return state_->pure(Insert{lane}, {vector, scalar}, vector.type);
}

Value Builder::gather(Table table, Value entry) {
  const Value last = constant({DType::UInt32, words_of(table).size() - 1});
  return state_->pure(Gather{table}, {apply(Opcode::And, {entry, last})}, entry.type);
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

Value Builder::load_matrix(const Location& location, MatrixUse use) {
  require(target().is_gpu(), "only a GPU has cooperative matrices");
  const Value result = state_->fresh({memory(location.memory).dtype, 1, use});
  state_->append(Load{location}, {}, {result});
  return result;
}

Value Builder::zero_matrix() {
  require(target().is_gpu(), "only a GPU has cooperative matrices");
  return state_->pure(Constant{{.dtype = DType::Float32}}, {}, {DType::Float32, 1, MatrixUse::Sum});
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
  require(state_->depth == 0, "a kernel cannot finish inside a loop or a branch");
  Block body = state_->close(0);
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
