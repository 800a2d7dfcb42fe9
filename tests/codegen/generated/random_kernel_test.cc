#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "codegen/ir/dtypes.h"
#include "tests/codegen/generated/numerics.h"

namespace quorem::codegen {
namespace {

constexpr int kInputs = 400;
constexpr int kOutputs = 12'000;

/// For each dtype, a buffer that kernels read and write, and one that they only write.
struct Buffers {
  Buffers(Program& program, std::mt19937_64& random) {
    for (const DType dtype : kDTypes) {
      Elements array{dtype};
      for (int k = 0; k < kInputs; ++k) array.elements.push_back(random_value(dtype, random));
      inputs[dtype] = program.input(array);
      outputs[dtype] = program.output(dtype, kOutputs);
    }
  }

  std::map<DType, int> inputs;
  std::map<DType, int> outputs;
};

/// Writes a random kernel in which every instruction is defined for its operands. Values live long,
/// and cross loops and branches in crowds, so that registers run out.
class RandomKernel {
 public:
  RandomKernel(Program& program, Builder& builder, const Buffers& buffers, std::mt19937_64& random,
               const Index& task)
      : program_(program), builder_(builder), buffers_(buffers), random_(random), indices_{task} {
    for (int k = 0; k < 3; ++k) types_.push_back(any_type());
  }

  void block(int length, int depth) {
    const size_t before = values_.size();
    for (int k = 0; k < length; ++k) {
      if (depth < 3 && below(25) == 0) {
        construct(depth);
      } else if (below(12) == 0) {
        const Value value = pick(some_type());
        builder_.store(location(value.type), value);
      } else {
        values_.push_back(instruction());
      }
    }
    for (size_t k = before; k < values_.size(); ++k) {
      const Type type = values_[k].type;
      int& used = used_[type.dtype];
      if (below(3) == 0 || used + type.lanes > kOutputs) continue;
      builder_.store(program_.at(buffers_.outputs.at(type.dtype), used), values_[k]);
      used += type.lanes;
    }
  }

 private:
  int below(size_t count) { return static_cast<int>(random_() % count); }
  template <typename Item>
  Item one_of(const std::vector<Item>& items) {
    return items[below(items.size())];
  }

  DType any_dtype() { return kDTypes.at(below(kDTypes.size())); }
  Type any_type() { return {any_dtype(), one_of<int>({1, 1, 2, 4, 8, 8, 16, 16, 32, 64})}; }
  Type some_type() {
    if (below(8) == 0) return any_type();
    return values_.empty() || below(2) == 0 ? one_of(types_) : one_of(values_).type;
  }

  Index index() {
    Index sum = below(41) - 20;
    for (int k = below(3); k >= 0; --k) sum = sum + (one_of(indices_) * (below(19) - 6));
    if (below(4) == 0) sum = floor_divide(sum, below(2) == 0 ? 1 + below(9) : one_of(indices_) + 1);
    if (below(6) == 0) sum = below(2) == 0 ? minimum(sum, index()) : maximum(sum, index());
    return sum;
  }

  Location location(Type type) {
    // No index exceeds 4.
    Index address = below(100);
    for (int k = below(3); k > 0; --k) address = address + (one_of(indices_) * below(17));
    if (below(6) == 0) address = address + remainder(index(), 50);
    Location location = program_.at(buffers_.inputs.at(type.dtype), address);
    if (below(4) == 0) {
      const auto lane = [&] { return below(2) == 0 ? index() : Index(below(type.lanes + 1)); };
      const Index first = below(2) == 0 ? lane() : 0;
      location.mask = {first, lane()};
    }
    return location;
  }

  Value constant(Type type, double value) {
    return builder_.constant(Literal::from_double(type.dtype, value), type.lanes);
  }

  Value pick(Type type) {
    if (below(10) == 0) {
      const uint64_t bits = below(2) == 0 ? random_value(type.dtype, random_) : below(2);
      return builder_.constant({type.dtype, bits}, type.lanes);
    }
    Values fitting;
    std::ranges::copy_if(values_, std::back_inserter(fitting),
                         [&](Value value) { return value.type == type; });
    if (!fitting.empty() && below(5) != 0) return one_of(fitting);
    return builder_.load(location(type), type.lanes);
  }

  Value arithmetic(Type type) {
    const auto opcode = static_cast<Opcode>(below(static_cast<size_t>(Opcode::LessEqual) + 1));
    if (!traits(opcode).accepts(type.dtype)) return pick(type);
    Values operands;
    for (int k = 0; k < traits(opcode).arity; ++k) operands.push_back(pick(type));
    if (opcode == Opcode::ShiftLeft || opcode == Opcode::ShiftRight) {
      operands[1] = builder_.apply(Opcode::And,
                                   {operands[1], constant(type, (8 * itemsize(type.dtype)) - 1)});
    }
    if (opcode == Opcode::Divide && is_integer(type.dtype)) {
      operands[1] = builder_.apply(Opcode::Max, {operands[1], constant(type, 1)});
    }
    return builder_.apply(opcode, operands);
  }

  Value convert(Value value) {
    const DType from = value.type.dtype;
    const DType to = any_dtype();
    if (from == DType::Float16) return builder_.convert(value, DType::Float32);
    if (from == DType::Float32 && to == DType::Float16) {
      // An odd value is no tie, which Bochs would round wrongly.
      const Value odd = builder_.apply(
          Opcode::Or, {bitcast(value, DType::UInt32), builder_.constant({DType::UInt32, 1})});
      return builder_.convert(builder_.bitcast(odd, from), to);
    }
    if (!is_native_number(from) || !is_native_number(to)) return value;
    if (is_floating(from) && is_integer(to)) {
      const double limit = std::ldexp(0.99, (8 * itemsize(to)) - (is_signed_integer(to) ? 1 : 0));
      value = builder_.apply(Opcode::Min, {value, constant(value.type, limit)});
      value = builder_.apply(Opcode::Max,
                             {value, constant(value.type, is_signed_integer(to) ? -limit : 0)});
    }
    return builder_.convert(value, to);
  }

  Value bitcast(Value value, DType to) {
    const DType from = value.type.dtype;
    const bool keeps_lanes = itemsize(from) == itemsize(to);
    if (from == DType::Bool || to == DType::Bool || is_half(from) ||
        size_in_bytes(value.type) < itemsize(to) || size_in_bytes(value.type) > 64 * itemsize(to) ||
        (!keeps_lanes && !(is_integer(from) && is_integer(to)))) {
      return value;
    }
    if (is_floating(from)) {
      // Which NaN arithmetic gives is not promised.
      const Value is_number = builder_.apply(Opcode::Equal, {value, value});
      value = builder_.apply(Opcode::Select, {is_number, value, constant(value.type, 2)});
    }
    return builder_.bitcast(value, to);
  }

  /// Groups of lanes move together, by one of the patterns that have instructions, or by none.
  Value shuffle(Type type) {
    const int count = std::clamp(type.lanes << below(3) >> 1, 1, 64);
    const int group = std::min({1 << below(4), count, type.lanes});
    const int groups = type.lanes / group;
    const int window = std::min(groups, 1 << below(5));
    const int pattern = below(6);
    const int start = below(2 * groups);
    std::vector<int> within(window);
    for (int& lane : within) lane = below(window) + (groups * below(2));
    std::vector<int> lanes;
    for (int k = 0; k < count / group; ++k) {
      const int base = k / window * window % groups;
      const std::vector<int> sources{
          below(2 * groups),
          start + k,
          (2 * k) + (start % 2),
          base + (k % 2 * groups) + ((start % 2 * window + k % window) / 2),
          base + within[k % window],
          (k % groups) + (groups * below(2))};
      for (int lane = 0; lane < group; ++lane) {
        lanes.push_back((sources[pattern] % (2 * groups) * group) + lane);
      }
    }
    const Value first = pick(type);
    return builder_.shuffle(first, below(3) == 0 ? first : pick(type), lanes);
  }

  Value instruction() {
    const Type type = some_type();
    const Index lane = below(2) == 0 ? remainder(index(), type.lanes) : Index(below(type.lanes));
    switch (below(20)) {
      case 0:
      case 1:
        return convert(pick(type));
      case 2:
        return bitcast(pick(type), any_dtype());
      case 3:
      case 4:
      case 5:
        return shuffle(type);
      case 6:
        return builder_.extract(pick(type), lane);
      case 7: {
        const Value scalar = pick({type.dtype});
        return below(2) == 0 ? builder_.insert(pick(type), lane, scalar)
                             : builder_.broadcast(scalar, type.lanes);
      }
      case 8: {
        Values scalars(std::min(type.lanes, 16));
        for (Value& scalar : scalars) scalar = pick({type.dtype});
        return builder_.apply(Opcode::Build, scalars);
      }
      case 9:
      case 10:
        return builder_.apply(Opcode::Select, {pick({DType::Bool, below(3) == 0 ? 1 : type.lanes}),
                                               pick(type), pick(type)});
      case 11:
        if (is_integer(type.dtype)) return builder_.index(index(), type.dtype);
        if (below(2) == 0) return builder_.condition(predicate());
        return builder_.apply(Opcode::Any, {pick({DType::Bool, type.lanes})});
      default:
        return arithmetic(type);
    }
  }

  Predicate predicate() {
    const Predicate first = symbolic::less(index(), 0);
    return below(3) == 0 ? first & symbolic::less(0, index()) : first;
  }

  void construct(int depth) {
    Values initial(one_of<int>({0, 1, 3, 12, 40}));
    const Type crowd = some_type();
    for (Value& value : initial) value = pick(below(4) == 0 ? some_type() : crowd);
    const auto body = [&](const Values& arguments) {
      const size_t outer = values_.size();
      values_.insert(values_.end(), arguments.begin(), arguments.end());
      block(below(30), depth + 1);
      Values yields;
      for (const Value value : initial) yields.push_back(pick(value.type));
      values_.resize(outer);
      return yields;
    };
    const auto side = [&] { return body({}); };
    Values results;
    if (below(2) == 0) {
      const Index last = below(2) == 0 ? Index(below(5)) : minimum(index(), 4);
      const std::string name = "i" + std::to_string(depth);
      indices_.push_back(Index::variable(name, below(2), last));
      results = builder_.loop(Index(indices_.back()), initial, body);
      indices_.pop_back();
    } else if (below(2) == 0) {
      results = builder_.branch(predicate(), side, side);
    } else {
      results = builder_.branch(pick({}), side, [&] { return initial; });
    }
    values_.insert(values_.end(), results.begin(), results.end());
  }

  Program& program_;
  Builder& builder_;
  const Buffers& buffers_;
  std::mt19937_64& random_;
  std::vector<Type> types_;
  std::vector<Index> indices_;
  Values values_;
  std::map<DType, int> used_;
};

/// Returns how many buffers it adds.
size_t add_random_kernels(Program& program, uint64_t seed) {
  constexpr size_t kKernels = 6;
  std::mt19937_64 random(seed);
  for (size_t k = 0; k < kKernels; ++k) {
    const Buffers buffers(program, random);
    program.add_kernel(3, [&](Builder& builder, const Index& task) {
      RandomKernel(program, builder, buffers, random, task).block(70, 0);
    });
  }
  return kKernels * 2 * kDTypes.size();
}

std::vector<Machine> emitting_machines() {
  std::vector<Machine> all = machines();
  std::erase_if(all,
                [](const Machine& machine) { return machine.emitter != Emitter::MachineCode; });
  return all;
}

using RandomKernels = MachineTest;
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(RandomKernels);
INSTANTIATE_TEST_SUITE_P(, RandomKernels, testing::ValuesIn(emitting_machines()),
                         testing::PrintToStringParamName());

// A kernel's vectors have widths of their own, so its C for AVX2 is the truth for AVX-512 too.
TEST_P(RandomKernels, GiveTheBitsThatTheirCDoes) {
  const uint64_t seed = GetParam().number + (uint64_t{100} * GTEST_FLAG_GET(random_seed));
  Program emitted(GetParam());
  Program compiled({InstructionSet::Avx2});
  add_random_kernels(emitted, seed);
  const size_t slots = add_random_kernels(compiled, seed);
  emitted.run();
  compiled.run();
  for (int slot = 0; std::cmp_less(slot, slots); ++slot) {
    for (size_t k = 0; k < compiled[slot].elements.size(); ++k) {
      if (same(emitted[slot][k], compiled[slot][k])) continue;
      FAIL() << "element " << k << " of slot " << slot << " is " << to_string(emitted[slot][k])
             << ", not " << to_string(compiled[slot][k]);
    }
  }
}

}  // namespace
}  // namespace quorem::codegen
