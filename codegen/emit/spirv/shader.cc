#include "codegen/emit/spirv/shader.h"

#include <algorithm>
#include <cstddef>
#include <unordered_map>
#include <utility>
#include <variant>

#include "codegen/emit/spirv/indices.h"
#include "codegen/emit/spirv/matrices.h"
#include "codegen/emit/spirv/memory.h"
#include "codegen/emit/spirv/module.h"
#include "codegen/emit/spirv/scalars.h"
#include "codegen/ir/kernel/analysis.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen::spirv {
namespace {

using namespace instruction;  // NOLINT(google-build-using-namespace)
using Values = std::vector<Value>;

class Emitter {
 public:
  Emitter(const Kernel& kernel, const Target& target)
      : kernel_(kernel),
        gpu_(target.gpu),
        dots_bytes_(target.dots_bytes),
        effects_(effects_of(kernel)),
        pushed_(module_.variable(spv::StorageClassPushConstant,
                                 module_.words_type(sizeof(PushConstants) / 4))),
        scalars_(module_, gpu_.folds_unsoundly ? pushed_word(offsetof(PushConstants, zero)) : 0,
                 gpu_.is_inexact),
        indices_(module_),
        memory_(kernel, effects_, module_, scalars_, indices_),
        matrices_(gpu_.float16_matrices.rows > 0 ? gpu_.float16_matrices : gpu_.bfloat16_matrices),
        table_(pushed_pair(offsetof(PushConstants, table))) {}

  Shader run() && {
    memory_.declare([&](int slot) { return read_table({TableEntry::Kind::Address, slot}); });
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

  Id read_table(TableEntry entry) {
    const auto is_same = [&](const TableEntry& other) {
      return other.kind == entry.kind && other.number == entry.number;
    };
    const int64_t place = std::ranges::find_if(entries_, is_same) - entries_.begin();
    if (place == std::ssize(entries_)) entries_.push_back(entry);
    const Id pointer = memory_.element_of(table_, pair_type(), 8, true, module_.number(place));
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

  Id type_of(Type type) { return module_.type(type, matrices_); }

  Ids types_of_lanes(const Values& values) {
    Ids types;
    for (const Value value : values) {
      types.insert(types.end(), value.type.lanes, type_of(value.type));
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
    const Type type = instruction.results[0].type;
    if (type.matrix != MatrixUse::None)
      return {module_.filled_matrix(type_of(type), constant.literal)};
    Ids copies(type.lanes, scalars_.constant(constant.literal));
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
    if (type.matrix != MatrixUse::None) {
      return {module_.apply(kOpMatrixMultiplyAdd, type_of(type), all_lanes(operands))};
    }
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
    const Id table = read_table({TableEntry::Kind::Constants, static_cast<int>(gather.table)});
    const Id type = module_.type(DType::UInt32);
    Ids words;
    for (const Id entry : lanes(instruction.operands[0])) {
      const Id word = memory_.element_of(table, type, 4, true, entry);
      words.push_back(module_.apply(spv::OpLoad, type, {word, spv::MemoryAccessAlignedMask, 4}));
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
    memory_.barrier();
    return {};
  }

  Ids emit(const SubgroupShuffle& exchange, const Instruction& instruction) {
    const Value value = instruction.operands[0];
    return {scalars_.exchange(lanes(value)[0], value.type.dtype, exchange.distance)};
  }

  Ids emit(const Load& load, const Instruction& instruction) {
    const Type type = instruction.results[0].type;
    if (load.location.matrix) return {memory_.load_matrix(load.location, type_of(type))};
    return memory_.load(load.location, type);
  }

  Ids emit(const Store& store, const Instruction& instruction) {
    memory_.store(store, lanes(instruction.operands[0]));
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
  MemoryWriter memory_;
  /// A device that has matrices of both half types has one shape for them.
  MatrixShape matrices_;
  Id table_;
  std::vector<TableEntry> entries_;
  std::unordered_map<int, Ids> values_;
};

}  // namespace

Shader emit(const Kernel& kernel, const Target& target) { return Emitter(kernel, target).run(); }

}  // namespace quorem::codegen::spirv
