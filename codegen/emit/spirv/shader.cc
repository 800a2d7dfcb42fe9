#include "codegen/emit/spirv/shader.h"

#include <algorithm>
#include <cstddef>
#include <unordered_map>
#include <utility>
#include <variant>

#include "codegen/emit/spirv/indices.h"
#include "codegen/emit/spirv/module.h"
#include "codegen/emit/spirv/scalars.h"
#include "codegen/ir/kernel/analysis.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen::spirv {
namespace {

using namespace instruction;  // NOLINT(google-build-using-namespace)
using Values = std::vector<Value>;

constexpr auto kDevice = spv::StorageClassPhysicalStorageBuffer;
constexpr int kWidestAccess = 4;
/// Drivers may scale an element's number in 32 bits, so larger buffers get pointer arithmetic.
constexpr int64_t kMostIndexedBytes = int64_t{1} << 31;

/// A bool is a byte in a buffer.
DType stored(DType dtype) { return dtype == DType::Bool ? DType::UInt8 : dtype; }

class Emitter {
 public:
  Emitter(const Kernel& kernel, const Target& target)
      : kernel_(kernel),
        gpu_(target.gpu),
        dots_bytes_(target.dots_bytes),
        effects_(effects_of(kernel)),
        pushed_(module_.variable(spv::StorageClassPushConstant,
                                 module_.words_type(sizeof(PushConstants) / 4))),
        scalars_(module_, gpu_.folds_unsoundly ? pushed_word(offsetof(PushConstants, zero)) : 0),
        indices_(module_),
        table_(pushed_pair(offsetof(PushConstants, table))) {}

  Shader run() && {
    for (const Memory& memory : kernel_.memories) {
      memories_.push_back(
          memory.space == Memory::Space::Argument
              ? read_table({TableEntry::Kind::Address, memory.slot})
              : module_.variable(spv::StorageClassWorkgroup,
                                 module_.array_type(module_.type(memory.dtype),
                                                    std::max<int64_t>(memory.size.offset(), 1))));
    }
    define_sizes();
    define_invocation();
    for_own_task([&] { emit(*kernel_.body); });
    const int64_t last = kernel_.invocation.is_constant() ? 0 : kernel_.invocation.upper().offset();
    Words words = module_.finish(static_cast<int>(last + 1), gpu_);
    return {std::move(words), std::move(entries_), module_.features()};
  }

 private:
  // The launch.

  Id pair_type() { return module_.vector_type(module_.type(DType::UInt32), 2); }

  Id pushed_word(size_t offset) {
    const Id pointer = module_.apply(
        spv::OpAccessChain,
        module_.pointer_type(spv::StorageClassPushConstant, module_.type(DType::UInt32)),
        {pushed_, module_.number(0), module_.number(static_cast<int64_t>(offset / 4))});
    return module_.apply(spv::OpLoad, DType::UInt32, {pointer});
  }

  Id pushed_pair(size_t offset) {
    return module_.apply(spv::OpCompositeConstruct, pair_type(),
                         {pushed_word(offset), pushed_word(offset + 4)});
  }

  /// A pointer to one element of the array whose address is the pair of words `base`.
  Id element_of(Id base, Id type, int bytes, bool is_read_only, Id number) {
    const Id block = module_.pointer_type(kDevice, module_.buffer_type(type, bytes, is_read_only));
    return module_.apply(spv::OpAccessChain, module_.pointer_type(kDevice, type),
                         {module_.apply(spv::OpBitcast, block, {base}), module_.number(0), number});
  }

  Id read_table(TableEntry entry) {
    const auto is_same = [&](const TableEntry& other) {
      return other.kind == entry.kind && other.number == entry.number;
    };
    const int64_t place = std::ranges::find_if(entries_, is_same) - entries_.begin();
    if (place == std::ssize(entries_)) entries_.push_back(entry);
    const Id pointer = element_of(table_, pair_type(), 8, true, module_.number(place));
    return module_.apply(spv::OpLoad, pair_type(), {pointer, spv::MemoryAccessAlignedMask, 8});
  }

  void define_sizes() {
    for (size_t word = 0; word < kernel_.sizes.size(); ++word) {
      const Id pair = word < kMostPushedSizes
                          ? pushed_pair(offsetof(PushConstants, sizes) + (8 * word))
                          : read_table({TableEntry::Kind::Parameter, static_cast<int>(word)});
      const DType dtype = index_dtype(kernel_.sizes[word]);
      indices_.define(kernel_.sizes[word], scalars_.from_words(pair, dtype), dtype);
    }
  }

  void define_invocation() {
    if (kernel_.invocation.is_constant()) return;
    // Vulkan does not say which local indices a subgroup holds.
    const Id number =
        effects_.exchanges
            ? scalars_.apply(
                  Opcode::MultiplyAdd,
                  {module_.built_in(spv::BuiltInSubgroupId), module_.number(gpu_.subgroup),
                   module_.built_in(spv::BuiltInSubgroupLocalInvocationId)},
                  DType::Int32, DType::Int32)
            : module_.built_in(spv::BuiltInLocalInvocationIndex);
    indices_.define(kernel_.invocation, number, DType::Int32);
  }

  void for_own_task(const std::function<void()>& body) {
    const Index& last = kernel_.task.upper();
    const Id column = module_.built_in(spv::BuiltInWorkgroupId, 0);
    if (bounds(last).upper < gpu_.grid_width) {
      indices_.define(kernel_.task, column, DType::Int32);
      return body();
    }
    const DType dtype = index_dtype(last + gpu_.grid_width);
    const Id row = module_.built_in(spv::BuiltInWorkgroupId, 1);
    const Id task = scalars_.apply(
        Opcode::MultiplyAdd,
        {scalars_.convert(row, DType::UInt32, dtype), module_.number(gpu_.grid_width, dtype),
         scalars_.convert(column, DType::UInt32, dtype)},
        dtype, dtype);
    indices_.define(kernel_.task, task, dtype);
    when(module_.apply(spv::OpSLessThanEqual, DType::Bool, {task, indices_.value(last, dtype)}),
         body);
  }

  // Values and blocks. A vector is the list of its lanes.

  const Ids& lanes(Value value) const { return values_.at(value.id); }

  Ids all_lanes(const Values& values) const {
    Ids ids;
    for (const Value value : values)
      ids.insert(ids.end(), lanes(value).begin(), lanes(value).end());
    return ids;
  }

  Ids types_of_lanes(const Values& values) {
    Ids types;
    for (const Value value : values) {
      types.insert(types.end(), value.type.lanes, module_.type(value.type.dtype));
    }
    return types;
  }

  void define(const Values& values, const Ids& ids) {
    auto next = ids.begin();
    for (const Value value : values) {
      values_[value.id].assign(next, next + value.type.lanes);
      next += value.type.lanes;
    }
  }

  void when(Id condition, const std::function<void()>& body) {
    const auto taken = [&] {
      body();
      return Ids();
    };
    module_.branch(condition, {}, [&] { return indices_.scoped(taken); }, {});
  }

  /// Returns the lanes of its yields.
  Ids emit(const Block& block) {
    return indices_.scoped([&] {
      for (const Instruction& instruction : block.instructions) {
        define(instruction.results,
               std::visit([&](const auto& action) { return emit(action, instruction); },
                          instruction.action));
      }
      return all_lanes(block.yields);
    });
  }

  // Each of these returns the lanes of the instruction's results.

  Ids emit(const Constant& constant, const Instruction& instruction) {
    Ids copies(instruction.results[0].type.lanes, scalars_.constant(constant.literal));
    return copies;
  }

  Ids emit(const Parameter& parameter, const Instruction& instruction) {
    return {scalars_.from_words(read_table({TableEntry::Kind::Parameter, parameter.slot}),
                                instruction.results[0].type.dtype)};
  }

  Ids emit(const IndexValue& value, const Instruction& instruction) {
    const DType dtype = instruction.results[0].type.dtype;
    const DType computed = itemsize(dtype) == 8 ? DType::Int64 : DType::Int32;
    return {scalars_.convert(indices_.value(value.index, computed), computed, dtype)};
  }

  Ids emit(const Condition& condition, const Instruction& /*instruction*/) {
    return {indices_.truth(condition.predicate)};
  }

  Ids emit(const Apply& apply, const Instruction& instruction) {
    const Values& operands = instruction.operands;
    const Type type = instruction.results[0].type;
    if (apply.opcode == Opcode::Build) return all_lanes(operands);
    if (apply.opcode == Opcode::Dot) {
      return {
          scalars_.dot(lanes(operands[0]), lanes(operands[1]), lanes(operands[2])[0], dots_bytes_)};
    }
    if (apply.opcode == Opcode::Bitcast && operands[0].type.lanes != type.lanes) {
      return scalars_.regroup(lanes(operands[0]), operands[0].type.dtype, type.dtype);
    }
    if (apply.opcode == Opcode::Any) {
      Id any = lanes(operands[0])[0];
      for (const Id lane : std::span(lanes(operands[0])).subspan(1)) {
        any = module_.apply(spv::OpLogicalOr, DType::Bool, {any, lane});
      }
      return {any};
    }
    Ids results;
    for (int lane = 0; lane < type.lanes; ++lane) {
      Ids picked;
      for (const Value operand : operands)
        picked.push_back(lanes(operand)[lane % operand.type.lanes]);
      results.push_back(
          apply.opcode == Opcode::Broadcast
              ? picked[0]
              : scalars_.apply(apply.opcode, picked, operands.back().type.dtype, type.dtype));
    }
    return results;
  }

  Ids emit(const Shuffle& shuffle, const Instruction& instruction) {
    const Ids both = all_lanes(instruction.operands);
    Ids results;
    for (const int lane : shuffle.lanes) results.push_back(both[std::max(lane, 0)]);
    return results;
  }

  /// `chosen` if `index` is `lane`, and otherwise `rest`.
  Id at_lane(const Index& index, int64_t lane, DType dtype, Id chosen, Id rest) {
    if (index.is_constant()) return index.offset() == lane ? chosen : rest;
    return module_.apply(spv::OpSelect, dtype, {indices_.truth(equal(index, lane)), chosen, rest});
  }

  Ids emit(const Extract& extract, const Instruction& instruction) {
    const Ids& all = lanes(instruction.operands[0]);
    Id result = all[0];
    for (int64_t lane = 1; lane < std::ssize(all); ++lane) {
      result = at_lane(extract.lane, lane, instruction.results[0].type.dtype, all[lane], result);
    }
    return {result};
  }

  Ids emit(const Insert& insert, const Instruction& instruction) {
    Ids all = lanes(instruction.operands[0]);
    const Value scalar = instruction.operands[1];
    for (int64_t lane = 0; lane < std::ssize(all); ++lane) {
      all[lane] = at_lane(insert.lane, lane, scalar.type.dtype, lanes(scalar)[0], all[lane]);
    }
    return all;
  }

  Ids emit(const Gather& gather, const Instruction& instruction) {
    const Id pointer = module_.pointer_type(spv::StorageClassPrivate, module_.type(DType::UInt32));
    Ids words;
    for (const Id entry : lanes(instruction.operands[0])) {
      const Id word =
          module_.apply(spv::OpAccessChain, pointer, {module_.table(gather.table), entry});
      words.push_back(module_.apply(spv::OpLoad, DType::UInt32, {word}));
    }
    return words;
  }

  Ids emit(const Bind& bind, const Instruction& instruction) {
    const Value value = instruction.operands[0];
    indices_.define(bind.variable, lanes(value)[0], value.type.dtype);
    return {};
  }

  Ids emit(const Loop& loop, const Instruction& instruction) {
    const Index stop = loop.variable.upper() + 1;
    const DType dtype =
        index_dtype(stop) == DType::Int32 ? index_dtype(loop.variable.lower()) : DType::Int64;
    const Id end = indices_.value(stop, dtype);
    // The counter is carried last.
    Ids types = types_of_lanes(instruction.operands);
    types.push_back(module_.type(dtype));
    Ids initial = all_lanes(instruction.operands);
    initial.push_back(indices_.value(loop.variable.lower(), dtype));
    const auto test = [&](const Ids& carried) {
      return module_.apply(spv::OpSLessThan, DType::Bool, {carried.back(), end});
    };
    return module_.loop(types, initial, test, [&](const Ids& carried) {
      return indices_.scoped([&] {
        define(loop.body.arguments, carried);
        indices_.define(loop.variable, carried.back(), dtype);
        Ids next = emit(loop.body);
        next.push_back(
            module_.apply(spv::OpIAdd, dtype, {carried.back(), module_.number(1, dtype)}));
        return next;
      });
    });
  }

  Ids emit(const Branch& branch, const Instruction& instruction) {
    Id condition = indices_.truth(branch.predicate);
    if (!instruction.operands.empty()) {
      condition = module_.apply(spv::OpLogicalAnd, DType::Bool,
                                {condition, lanes(instruction.operands[0])[0]});
    }
    return module_.branch(
        condition, types_of_lanes(instruction.results), [&] { return emit(branch.taken); },
        [&] { return emit(branch.otherwise); });
  }

  Ids emit(const Barrier& /*barrier*/, const Instruction& /*instruction*/) {
    const Id scope = module_.number(spv::ScopeWorkgroup);
    module_.perform(spv::OpControlBarrier,
                    {scope, scope,
                     module_.number(spv::MemorySemanticsAcquireReleaseMask |
                                    spv::MemorySemanticsWorkgroupMemoryMask)});
    return {};
  }

  Ids emit(const SubgroupShuffle& exchange, const Instruction& instruction) {
    const Value value = instruction.operands[0];
    return {scalars_.exchange(lanes(value)[0], value.type.dtype, exchange.distance)};
  }

  // Memory.

  /// The memory that one load or store instruction moves.
  struct Access {
    Id type = 0;
    Id pointer = 0;
    /// The instruction's last operands.
    Words alignment;
  };

  bool is_argument(const Location& location) const {
    return kernel_.memories[location.memory].space == Memory::Space::Argument;
  }

  /// How many of `count` lanes one instruction can move: several only if they are proven aligned.
  int access_width(const Location& location, int count) const {
    int width = !location.mask && is_argument(location) ? std::min(count, kWidestAccess) : 1;
    while (!is_multiple(location.address, width)) width /= 2;
    return width;
  }

  Access access(int number, const Index& address, int width, bool as_bits = false) {
    Memory memory = kernel_.memories[number];
    if (as_bits) memory.dtype = unsigned_integer(itemsize(memory.dtype));
    if (memory.space == Memory::Space::Scratch) {
      const Id type = module_.type(memory.dtype);
      return {type, module_.apply(spv::OpAccessChain,
                                  module_.pointer_type(spv::StorageClassWorkgroup, type),
                                  {memories_[number], indices_.value(address, DType::Int32)})};
    }
    const int size = itemsize(memory.dtype);
    if (size < 4) module_.require(size == 1 ? Feature::Storage8 : Feature::Storage16);
    const Id type = module_.vector_type(module_.type(stored(memory.dtype)), width);
    const int bytes = width * size;
    const Words alignment = {spv::MemoryAccessAlignedMask, static_cast<uint32_t>(bytes)};
    const Index position = width == 1 ? address : simplify(floor_divide(address, width));
    if (bounds(memory.size).upper < kMostIndexedBytes / size) {
      // The position is in bounds wherever it is used, so 32 bits hold it whatever its own bounds
      // are.
      const Id element = indices_.value(position, DType::Int32);
      return {type, element_of(memories_[number], type, bytes, !effects_.written[number], element),
              alignment};
    }
    const Id target =
        scalars_.apply(Opcode::MultiplyAdd,
                       {indices_.value(position, DType::Int64), module_.number(bytes, DType::Int64),
                        scalars_.from_words(memories_[number], DType::Int64)},
                       DType::Int64, DType::Int64);
    return {type,
            module_.apply(spv::OpConvertUToPtr, module_.pointer_type(kDevice, type), {target}),
            alignment};
  }

  static Predicate includes(const Location& location, int lane) {
    if (!location.mask) return {};
    return less_equal(location.mask->first, lane) & less(lane, location.mask->last);
  }

  Ids read(const Location& location, int first, int width) {
    const DType dtype = kernel_.memories[location.memory].dtype;
    auto [type, pointer, operands] = access(location.memory, location.address + first, width);
    operands.insert(operands.begin(), pointer);
    const Id whole = module_.apply(spv::OpLoad, type, operands);
    if (!is_argument(location)) return {whole};
    Ids results;
    for (uint32_t lane = 0; std::cmp_less(lane, width); ++lane) {
      const Id one =
          width == 1 ? whole : module_.apply(spv::OpCompositeExtract, stored(dtype), {whole, lane});
      results.push_back(
          dtype != DType::Bool
              ? one
              : module_.apply(spv::OpINotEqual, dtype, {one, module_.number(0, DType::UInt8)}));
    }
    return results;
  }

  void write(const Location& location, int first, Ids ids) {
    if (is_argument(location) && kernel_.memories[location.memory].dtype == DType::Bool) {
      for (Id& id : ids) {
        id = module_.apply(spv::OpSelect, DType::UInt8,
                           {id, module_.number(1, DType::UInt8), module_.number(0, DType::UInt8)});
      }
    }
    auto [type, pointer, operands] =
        access(location.memory, location.address + first, static_cast<int>(ids.size()));
    const Id whole = ids.size() == 1 ? ids[0] : module_.apply(spv::OpCompositeConstruct, type, ids);
    operands.insert(operands.begin(), {pointer, whole});
    module_.perform(spv::OpStore, operands);
  }

  Ids emit(const Load& load, const Instruction& instruction) {
    const Type type = instruction.results[0].type;
    const int width = access_width(load.location, type.lanes);
    Ids results;
    for (int first = 0; first < type.lanes; first += width) {
      const auto taken = [&] { return read(load.location, first, width); };
      const Predicate is_read = includes(load.location, first);
      const Ids part = is_read.is_true()
                           ? taken()
                           : module_.branch(
                                 indices_.truth(is_read), {module_.type(type.dtype)},
                                 [&] { return indices_.scoped(taken); },
                                 [&] { return Ids{scalars_.constant({.dtype = type.dtype})}; });
      results.insert(results.end(), part.begin(), part.end());
    }
    return results;
  }

  void write_atomically(const Location& location, Opcode opcode, Id value) {
    const DType dtype = kernel_.memories[location.memory].dtype;
    const DType bits = unsigned_integer(itemsize(dtype));
    if (itemsize(dtype) == 8) module_.require(Feature::Atomics64);
    const Id pointer = access(location.memory, location.address, 1, true).pointer;
    const Id scope = module_.number(spv::ScopeDevice);
    const Id relaxed = module_.number(spv::MemorySemanticsMaskNone);
    if (is_integer(dtype)) {
      module_.apply(opcode == Opcode::Add ? spv::OpAtomicIAdd : spv::OpAtomicSMax, bits,
                    {pointer, scope, relaxed, value});
      return;
    }
    // Float atomics need an extension, so this is a compare-and-swap loop. Each failed exchange
    // gives the next guess.
    const auto attempt = [&](const Ids& carried) {
      const Id guess = carried[0];
      const Id old = scalars_.apply(Opcode::Bitcast, {guess}, bits, dtype);
      const Id sum = scalars_.apply(opcode, {old, value}, dtype, dtype);
      const Id wanted = scalars_.apply(Opcode::Bitcast, {sum}, dtype, bits);
      const Id found = module_.apply(spv::OpAtomicCompareExchange, bits,
                                     {pointer, scope, relaxed, relaxed, wanted, guess});
      return Ids{found, module_.apply(spv::OpINotEqual, DType::Bool, {found, guess})};
    };
    module_.loop(
        {module_.type(bits), module_.type(DType::Bool)},
        {module_.number(0, bits), module_.constant({DType::Bool, 1})},
        [](const Ids& carried) { return carried[1]; }, attempt);
  }

  Ids emit(const Store& store, const Instruction& instruction) {
    const Ids& all = lanes(instruction.operands[0]);
    if (store.atomic) {
      write_atomically(store.location, *store.atomic, all[0]);
      return {};
    }
    const int width = access_width(store.location, static_cast<int>(all.size()));
    for (int first = 0; first < std::ssize(all); first += width) {
      const auto taken = [&] {
        write(store.location, first, {all.begin() + first, all.begin() + first + width});
      };
      const Predicate is_written = includes(store.location, first);
      is_written.is_true() ? taken() : when(indices_.truth(is_written), taken);
    }
    return {};
  }

  static Ids emit(const Prefetch& /*prefetch*/, const Instruction& /*instruction*/) { return {}; }

  const Kernel& kernel_;
  const Gpu& gpu_;
  bool dots_bytes_;
  const Effects effects_;
  Module module_;
  Id pushed_;
  ScalarWriter scalars_;
  IndexWriter indices_;
  Id table_;
  std::vector<TableEntry> entries_;
  /// For an argument its address, and for scratch its variable.
  Ids memories_;
  std::unordered_map<int, Ids> values_;
};

}  // namespace

Shader emit(const Kernel& kernel, const Target& target) { return Emitter(kernel, target).run(); }

}  // namespace quorem::codegen::spirv
