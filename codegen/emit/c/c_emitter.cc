#include "codegen/emit/c/c_emitter.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "codegen/emit/c/c_registers.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {
namespace {

using namespace instruction;  // NOLINT(google-build-using-namespace)
using absl::StrCat;
using absl::StrJoin;
using absl::Substitute;

/// Whether the block only moves elements. Adds up how often it does so, and collects the addresses.
bool only_moves(const Block& block, double repeats, double& moves, std::vector<Index>& addresses) {
  return std::ranges::all_of(block.instructions, [&](const Instruction& instruction) {
    if (const auto* loop = std::get_if<Loop>(&instruction.action)) {
      const symbolic::Interval range = bounds(loop->variable);
      const auto trips = static_cast<double>(range.upper - range.lower + 1);
      return only_moves(loop->body, repeats * trips, moves, addresses);
    }
    if (const auto* load = std::get_if<Load>(&instruction.action)) {
      addresses.push_back(load->location.address);
      moves += repeats;
      return true;
    }
    return std::holds_alternative<Store>(instruction.action);
  });
}

/// A long chain of views leaves kernels that copy a few elements through many divisions. Optimising
/// one takes as long as running it ten thousand times.
bool is_worth_optimising(const Kernel& kernel) {
  constexpr double kFewMoves = 1024;
  constexpr int64_t kManyDivisions = 4;
  double moves = 0;
  std::vector<Index> addresses;
  return kernel.task.upper() != Index(0) || !only_moves(*kernel.body, 1, moves, addresses) ||
         moves > kFewMoves || symbolic::complexity(addresses).divisions < kManyDivisions;
}

/// Writes one kernel as two functions: its tasks, and an entry that unpacks their arguments.
/// Compilers heed `restrict` only on parameters.
class FunctionEmitter {
 public:
  FunctionEmitter(const Kernel& kernel, Prelude& prelude)
      : kernel_(kernel), prelude_(prelude), writer_(prelude), registers_(writer_) {}

  std::string emit() {
    for (size_t k = 0; k < kernel_.sizes.size(); ++k) {
      writer_.name(kernel_.sizes[k], StrCat("size", k));
      writer_.line(Substitute("int64 size$0 = parameters[$0];", k));
    }
    writer_.open_loop(kernel_.task, "task", "begin", "end");
    emit(*kernel_.body);
    writer_.close();
    if (has_streamed_) writer_.line(prelude_.fence() + "();");

    std::string parameters;
    std::string arguments;
    int64_t scratch_offset = 0;
    for (size_t number = 0; number < kernel_.memories.size(); ++number) {
      const Memory& memory = kernel_.memories[number];
      parameters += Substitute("    $0* restrict $1,\n", prelude_.type({memory.dtype}),
                               memory_name(static_cast<int>(number)));
      arguments += memory.space == Memory::Space::Argument
                       ? Substitute("buffers[$0], ", memory.slot)
                       : Substitute("(void*)((char*)scratch + $0), ", scratch_offset);
      scratch_offset += scratch_bytes(memory);
    }
    return Substitute(R"(
$4static void tasks_of_$0(
$1    const uint64* restrict parameters, int64 begin, int64 end) {
$2}

$4void $0(void* const* buffers, const uint64* parameters, void* scratch, int64 begin, int64 end) {
  tasks_of_$0($3parameters, begin, end);
}
)",
                      kernel_.name, parameters, writer_.text(), arguments,
                      is_worth_optimising(kernel_) ? "" : prelude_.unoptimised() + "() ");
  }

 private:
  using Values = std::vector<Value>;

  std::string memory_name(int number) const {
    const Memory& memory = kernel_.memories[number];
    return memory.space == Memory::Space::Argument ? StrCat("buffer", memory.slot)
                                                   : StrCat("scratch", number);
  }

  const Registers& held(Value value) const { return values_.at(value.id); }

  void define(const Instruction& instruction, Registers registers) {
    values_[instruction.results[0].id] = std::move(registers);
  }

  void define_scalar(const Instruction& instruction, const std::string& expression) {
    const Type type = registers_.layout(instruction.results[0].type).piece;
    define(instruction, {type, {writer_.let(type, expression)}});
  }

  void emit(const Block& block) {
    const std::vector<Instruction>& instructions = block.instructions;
    for (size_t k = 0; k < instructions.size(); ++k) {
      const Instruction& instruction = instructions[k];
      if (k + 1 < instructions.size() && emit_bound_index(instruction, instructions[k + 1])) {
        ++k;
      } else {
        std::visit([&](const auto& action) { emit(action, instruction); }, instruction.action);
        if (has_freed_registers_) keep_for_loop(instruction, std::span(instructions).subspan(k));
      }
    }
  }

  /// Pins a constant in a register. Once a GEMM's register tile has taken all registers, GCC
  /// reloads every constant from memory at each use. So a constant that the next loop uses for
  /// several registers is made opaque to the compiler.
  void keep_for_loop(const Instruction& instruction, std::span<const Instruction> rest) {
    constexpr int kAmpleRegisters = 32;
    const auto* constant = std::get_if<Constant>(&instruction.action);
    if (constant == nullptr || !is_floating(constant->literal.dtype) ||
        constant->literal.bits == 0 || prelude_.vector_registers() < kAmpleRegisters) {
      return;
    }
    const Registers& vector = held(instruction.results[0]);
    const auto loop = std::ranges::find_if(
        rest, [](const Instruction& later) { return std::holds_alternative<Loop>(later.action); });
    if (vector.pieces.size() > 1 && loop != rest.end() && !starts_register_tile(loop->operands)) {
      writer_.line(Substitute("$0($1);", prelude_.hide_value(), vector.pieces[0]));
    }
  }

  /// Writes an index and the bind that follows it as one line, if that is what they are.
  bool emit_bound_index(const Instruction& instruction, const Instruction& next) {
    const auto* value = std::get_if<IndexValue>(&instruction.action);
    const auto* bind = std::get_if<Bind>(&next.action);
    if (value == nullptr || bind == nullptr || next.operands != instruction.results) return false;
    define(instruction, {{DType::Int64}, {declare(bind->variable, writer_.print(value->index))}});
    return true;
  }

  std::string declare(const Index& variable, const std::string& expression) {
    std::string name = writer_.choose_name(variable);
    writer_.line(Substitute("int64 $0 = $1;", name, expression));
    writer_.name(variable, name);
    return name;
  }

  void emit(const Constant& constant, const Instruction& instruction) {
    define(instruction, registers_.constant(constant.literal, instruction.results[0].type.lanes));
  }

  void emit(const Parameter& parameter, const Instruction& instruction) {
    const DType dtype = instruction.results[0].type.dtype;
    const std::string word = Substitute("parameters[$0]", parameter.slot);
    const bool is_bits = !is_floating(dtype) || is_half(dtype);
    define_scalar(
        instruction,
        is_bits ? word
                : Substitute("$0($1)", prelude_.bitcast(unsigned_integer(itemsize(dtype)), dtype),
                             word));
  }

  void emit(const IndexValue& value, const Instruction& instruction) {
    define_scalar(instruction, writer_.print(value.index));
  }

  void emit(const Condition& condition, const Instruction& instruction) {
    define_scalar(instruction, writer_.print(condition.predicate));
  }

  void emit(const Apply& apply, const Instruction& instruction) {
    std::vector<Registers> operands;
    operands.reserve(instruction.operands.size());
    for (const Value& operand : instruction.operands) operands.push_back(held(operand));
    if (apply.opcode == Opcode::MultiplyAdd && totals_.contains(instruction.operands[2].id)) {
      totals_.insert(instruction.results[0].id);
      return define(instruction, registers_.multiply_add(operands, true));
    }
    define(instruction,
           registers_.apply(apply.opcode, std::move(operands), instruction.operands[0].type.dtype,
                            instruction.results[0].type));
  }

  void emit(const Shuffle& shuffle, const Instruction& instruction) {
    define(instruction, registers_.shuffle(held(instruction.operands[0]),
                                           held(instruction.operands[1]), shuffle.lanes));
  }

  void emit(const Extract& extract, const Instruction& instruction) {
    define(instruction, registers_.extract(held(instruction.operands[0]), extract.lane,
                                           instruction.results[0].type));
  }

  void emit(const Insert& insert, const Instruction& instruction) {
    define(instruction,
           registers_.insert(held(instruction.operands[0]), insert.lane,
                             held(instruction.operands[1]).pieces[0], instruction.results[0].type));
  }

  std::string element(const Location& location) {
    return StrCat(memory_name(location.memory), "[", writer_.print(location.address), "]");
  }

  /// The part of `location` that starts `lanes` further on.
  static Location advance(Location location, int64_t lanes) {
    location.address = location.address + lanes;
    if (location.mask) location.mask = {location.mask->first - lanes, location.mask->last - lanes};
    return location;
  }

  std::string first_lane_is_set(const LaneRange& mask) {
    return writer_.print(symbolic::less_equal(mask.first, 0) & symbolic::less(0, mask.last));
  }

  /// The vector that a masked access to `piece` moves, and the arguments that give its lanes.
  std::pair<Type, std::string> masked(Type piece, const LaneRange& mask) {
    const bool widens =
        prelude_.has_masked_access(piece.dtype) && size_in_bytes(piece) < Prelude::kWholeBytes;
    const std::string first = writer_.print(mask.first);
    const std::string last =
        writer_.print(widens ? symbolic::minimum(mask.last, piece.lanes) : mask.last);
    if (widens) piece.lanes = Prelude::kWholeBytes / itemsize(piece.dtype);
    return {piece, StrCat(first, ", ", last)};
  }

  std::string load_piece(const Location& location, Type piece) {
    const std::string first = element(location);
    if (!location.mask) {
      return writer_.let(
          piece, piece.lanes == 1 ? first : Substitute("$0(&$1)", prelude_.load(piece), first));
    }
    if (piece.lanes == 1) {
      return writer_.let(piece,
                         Substitute("$0 ? $1 : 0", first_lane_is_set(*location.mask), first));
    }
    const auto [moved, lanes] = masked(piece, *location.mask);
    const std::string loaded =
        writer_.let(moved, Substitute("$0(&$1, $2)", prelude_.load_lanes(moved), first, lanes));
    return registers_.resize(loaded, moved, piece.lanes);
  }

  /// The lanes of a constant mask, as a few plain stores.
  void store_in_parts(const Location& location, Type piece, const std::string& value) {
    const int64_t last = std::min<int64_t>(location.mask->last.offset(), piece.lanes);
    for (int64_t lane = std::max<int64_t>(location.mask->first.offset(), 0); lane < last;) {
      std::vector<int> lanes(std::bit_floor(static_cast<uint64_t>(last - lane)));
      std::iota(lanes.begin(), lanes.end(), static_cast<int>(lane));
      const Registers whole{piece, {value}};
      const Registers part = lanes.size() == 1 ? registers_.extract(whole, lane, {piece.dtype})
                                               : registers_.shuffle(whole, whole, lanes);
      store_piece({location.memory, location.address + lane}, part.piece, part.pieces[0], false);
      lane += std::ssize(lanes);
    }
  }

  void store_piece(const Location& location, Type piece, const std::string& value, bool streaming) {
    const std::string first = element(location);
    if (piece.lanes == 1) {
      const std::string guard =
          location.mask ? Substitute("if ($0) ", first_lane_is_set(*location.mask)) : "";
      writer_.line(Substitute("$0$1 = $2;", guard, first, value));
    } else if (location.mask && location.mask->first.is_constant() &&
               location.mask->last.is_constant() && !prelude_.has_quick_masked_store()) {
      store_in_parts(location, piece, value);
    } else if (location.mask) {
      const auto [moved, lanes] = masked(piece, *location.mask);
      const std::string widened = registers_.resize(value, piece, moved.lanes);
      writer_.line(
          Substitute("$0(&$1, $2, $3);", prelude_.store_lanes(moved), first, widened, lanes));
    } else {
      const bool streams = streaming && prelude_.has_streaming_store(piece);
      has_streamed_ |= streams;
      writer_.line(Substitute(
          "$0(&$1, $2);", streams ? prelude_.stream(piece) : prelude_.store(piece), first, value));
    }
  }

  void emit(const Load& load, const Instruction& instruction) {
    const Type type = instruction.results[0].type;
    const bool is_bool = type.dtype == DType::Bool;
    Registers loaded = registers_.layout({is_bool ? DType::UInt8 : type.dtype, type.lanes});
    int64_t lane = 0;
    for (std::string& piece : loaded.pieces) {
      piece = load_piece(advance(load.location, lane), loaded.piece);
      lane += loaded.piece.lanes;
    }
    if (is_bool) {
      // Any byte but zero is true. Widening first lets the comparison feed a select directly.
      const Type mask = registers_.layout(type).piece;
      loaded = registers_.map(mask, StrCat("(", prelude_.type(mask), ")($0 != 0)"),
                              {registers_.convert(loaded, mask.dtype)});
    }
    define(instruction, std::move(loaded));
  }

  void emit(const Store& store, const Instruction& instruction) {
    const Value value = instruction.operands[0];
    Registers stored = held(value);
    if (value.type.dtype == DType::Bool && value.type.lanes > 1) {
      stored = registers_.convert(stored, DType::UInt8);
      stored = registers_.map(stored.piece, "$0 & 1", {stored});
    }
    int64_t lane = 0;
    for (const std::string& piece : stored.pieces) {
      store_piece(advance(store.location, lane), stored.piece, piece, store.streaming);
      lane += stored.piece.lanes;
    }
  }

  void emit(const Prefetch& prefetch, const Instruction& /*instruction*/) {
    writer_.line(Substitute("__builtin_prefetch(&$0);", element(prefetch.location)));
  }

  /// A task on the CPU has one invocation, so a barrier does nothing and a subgroup shuffle is a
  /// copy.
  void emit(const Barrier& /*barrier*/, const Instruction& /*instruction*/) {}
  void emit(const SubgroupShuffle& /*exchange*/, const Instruction& instruction) {
    define(instruction, held(instruction.operands[0]));
  }

  void emit(const Bind& bind, const Instruction& instruction) {
    declare(bind.variable, held(instruction.operands[0]).pieces[0]);
  }

  /// The value in the layout that its type has between blocks. Only a mask may need converting.
  Registers in_layout(Value value) {
    return registers_.convert(held(value), registers_.layout(value.type).piece.dtype);
  }

  /// A parallel copy, as for SSA's phi nodes: sets all of `targets` at once, since one may be
  /// another's source.
  void assign(const Values& targets, const Values& sources) {
    std::vector<std::string> statements;
    std::unordered_set<std::string> overwritten;
    for (size_t k = 0; k < targets.size(); ++k) {
      const Registers source = in_layout(sources[k]);
      for (size_t piece = 0; piece < source.pieces.size(); ++piece) {
        const std::string& target = held(targets[k]).pieces[piece];
        std::string name = source.pieces[piece];
        if (overwritten.contains(name)) name = writer_.let(source.piece, name);
        overwritten.insert(target);
        statements.push_back(Substitute("$0 = $1;", target, name));
      }
    }
    for (const std::string& statement : statements) writer_.line(statement);
  }

  /// Whether a loop's accumulators need most of the registers.
  bool is_register_tile(const Values& initial) const {
    return 2 * std::ssize(initial) > prelude_.vector_registers() && initial[0].type.lanes > 1;
  }

  bool starts_register_tile(const Values& initial) const {
    return is_register_tile(initial) &&
           std::ranges::count(initial, initial[0]) == std::ssize(initial);
  }

  void emit(const Loop& loop, const Instruction& instruction) {
    // GCC would keep other loops' constants in registers, and spill the accumulators instead.
    if (starts_register_tile(instruction.operands)) {
      writer_.line(prelude_.free_registers() + "();");
      has_freed_registers_ = true;
    }
    for (size_t k = 0; k < instruction.results.size(); ++k) {
      const Registers initial = in_layout(instruction.operands[k]);
      const Registers carried = registers_.map(initial.piece, "$0", {initial});
      values_[loop.body.arguments[k].id] = carried;
      values_[instruction.results[k].id] = carried;
      if (is_register_tile(instruction.operands)) totals_.insert(loop.body.arguments[k].id);
    }
    const std::string begin = writer_.print(loop.variable.lower());
    const std::string end = writer_.print(loop.variable.upper() + 1);
    writer_.open_loop(loop.variable, writer_.choose_name(loop.variable), begin, end);
    emit(loop.body);
    assign(loop.body.arguments, loop.body.yields);
    writer_.close();
  }

  void emit(const Branch& branch, const Instruction& instruction) {
    for (const Value& result : instruction.results) {
      Registers variables = registers_.layout(result.type);
      for (std::string& piece : variables.pieces) piece = writer_.let(variables.piece, "");
      values_[result.id] = std::move(variables);
    }
    std::vector<std::string> tests;
    if (!instruction.operands.empty()) tests = held(instruction.operands[0]).pieces;
    if (tests.empty() || !branch.predicate.is_true())
      tests.push_back(writer_.print(branch.predicate));
    writer_.open_branch(StrJoin(tests, " && "), branch.predicate);
    emit(branch.taken);
    assign(instruction.results, branch.taken.yields);
    if (!branch.otherwise.instructions.empty() || !instruction.results.empty()) {
      writer_.otherwise();
      emit(branch.otherwise);
      assign(instruction.results, branch.otherwise.yields);
    }
    writer_.close();
  }

  const Kernel& kernel_;
  Prelude& prelude_;
  Writer writer_;
  RegisterWriter registers_;
  std::unordered_map<int, Registers> values_;
  /// The ids of the accumulators of register tiles.
  std::unordered_set<int> totals_;
  bool has_streamed_ = false;
  bool has_freed_registers_ = false;
};

}  // namespace

std::string emit_functions(std::span<const Kernel> kernels, Prelude& prelude) {
  std::string functions;
  std::unordered_set<const Block*> bodies;
  for (const Kernel& kernel : kernels) {
    if (bodies.insert(kernel.body.get()).second)
      functions += FunctionEmitter(kernel, prelude).emit();
  }
  return functions;
}

std::string emit_c(std::span<const Kernel> kernels, const Target& target) {
  Prelude prelude(target);
  const std::string functions = emit_functions(kernels, prelude);
  return prelude.text() + functions;
}

std::vector<std::string> c_flags(const Target& target) {
  std::vector<std::string> flags{"-std=gnu11", "-fwrapv", "-ffp-contract=off",
                                 // Nothing may turn into a call to a library.
                                 "-ffreestanding", "-fno-math-errno", "-fno-stack-protector",
                                 // The schedules have vectorised and unrolled already.
                                 "-O2", "-fno-tree-vectorize", "-fno-tree-slp-vectorize",
                                 "-fno-unroll-loops"};
  if (target.instructions == InstructionSet::Neon) {
    // GCC would hoist a register tile's loads until it spills. Clang ignores the flag.
    flags.insert(flags.end(), {"-fno-schedule-insns", "-Wno-ignored-optimization-argument"});
  }
  if (target.instructions == InstructionSet::Avx2) {
    // Allocating loop by loop, GCC shuffles a tile's totals among the 16 registers and reloads its
    // factors. This is `-fira-region=one`, in a spelling that Clang ignores.
    flags.insert(flags.end(), {"--param=ira-max-loops-num=0", "-Wno-unused-command-line-argument"});
  }
  const bool is_avx512 = target.instructions == InstructionSet::Avx512;
  if (is_avx512 || target.instructions == InstructionSet::Avx2) {
    flags.insert(flags.end(), {"-mavx2", "-mfma", "-mf16c"});
  }
  if (is_avx512) flags.insert(flags.end(), {"-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"});
  if (target.dots_bytes)
    flags.emplace_back(is_avx512 ? "-mavx512vnni" : "-march=armv8.2-a+dotprod");
  return flags;
}

}  // namespace quorem::codegen
