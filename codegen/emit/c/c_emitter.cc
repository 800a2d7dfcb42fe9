#include "codegen/emit/c/c_emitter.h"

#include <algorithm>
#include <stdexcept>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "codegen/emit/c/c_values.h"
#include "codegen/emit/common/legalize.h"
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
      : kernel_(legalize(kernel, prelude.target())),
        is_optimised_(is_worth_optimising(kernel)),
        prelude_(prelude),
        writer_(prelude),
        value_writer_(writer_) {}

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
                      is_optimised_ ? "" : prelude_.unoptimised() + "() ");
  }

 private:
  using Values = std::vector<Value>;

  std::string memory_name(int number) const {
    const Memory& memory = kernel_.memories[number];
    return memory.space == Memory::Space::Argument ? StrCat("buffer", memory.slot)
                                                   : StrCat("scratch", number);
  }

  const std::string& name_of(Value value) const { return names_.at(value.id); }
  Named named(Value value) const { return {value.type, name_of(value)}; }

  void define(const Instruction& instruction, std::string name) {
    names_[instruction.results[0].id] = std::move(name);
  }

  void let(const Instruction& instruction, const std::string& expression) {
    define(instruction, writer_.let(instruction.results[0].type, expression));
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
    const Value vector = instruction.results[0];
    const auto loop = std::ranges::find_if(
        rest, [](const Instruction& later) { return std::holds_alternative<Loop>(later.action); });
    if (vector.type.lanes == 1 || loop == rest.end() || starts_register_tile(loop->operands))
      return;
    const std::vector<Instruction>& body = std::get<Loop>(loop->action).body.instructions;
    const auto both_use = [&](const Instruction& first, const Instruction& second) {
      return std::ranges::count(first.operands, vector) != 0 &&
             std::ranges::count(second.operands, vector) != 0;
    };
    if (std::ranges::adjacent_find(body, both_use) != body.end()) {
      writer_.line(Substitute("$0($1);", prelude_.hide_value(), name_of(vector)));
    }
  }

  /// Writes an index and the bind that follows it as one line, if that is what they are.
  bool emit_bound_index(const Instruction& instruction, const Instruction& next) {
    const auto* value = std::get_if<IndexValue>(&instruction.action);
    const auto* bind = std::get_if<Bind>(&next.action);
    if (value == nullptr || bind == nullptr || next.operands != instruction.results) return false;
    define(instruction, declare(bind->variable, writer_.print(value->index)));
    return true;
  }

  std::string declare(const Index& variable, const std::string& expression) {
    std::string name = writer_.choose_name(variable);
    writer_.line(Substitute("int64 $0 = $1;", name, expression));
    writer_.name(variable, name);
    return name;
  }

  void emit(const Constant& constant, const Instruction& instruction) {
    define(instruction,
           value_writer_.constant(constant.literal, instruction.results[0].type.lanes));
  }

  void emit(const Parameter& parameter, const Instruction& instruction) {
    const DType dtype = instruction.results[0].type.dtype;
    const std::string word = Substitute("parameters[$0]", parameter.slot);
    const bool is_bits = !is_floating(dtype) || is_half(dtype);
    let(instruction,
        is_bits ? word
                : Substitute("$0($1)", prelude_.bitcast(unsigned_integer(itemsize(dtype)), dtype),
                             word));
  }

  void emit(const IndexValue& value, const Instruction& instruction) {
    let(instruction, writer_.print(value.index));
  }

  void emit(const Condition& condition, const Instruction& instruction) {
    let(instruction, writer_.print(condition.predicate));
  }

  void emit(const Apply& apply, const Instruction& instruction) {
    std::vector<Named> operands;
    operands.reserve(instruction.operands.size());
    for (const Value& operand : instruction.operands) operands.push_back(named(operand));
    if (apply.opcode == Opcode::MultiplyAdd && totals_.contains(instruction.operands[2].id)) {
      totals_.insert(instruction.results[0].id);
      return define(instruction, value_writer_.multiply_add(operands, true));
    }
    define(instruction, value_writer_.apply(apply.opcode, operands, instruction.results[0].type));
  }

  void emit(const Shuffle& shuffle, const Instruction& instruction) {
    const Values& operands = instruction.operands;
    define(instruction,
           value_writer_.shuffle(named(operands[0]), named(operands[1]), shuffle.lanes));
  }

  void emit(const Extract& extract, const Instruction& instruction) {
    let(instruction,
        StrCat(name_of(instruction.operands[0]), "[", writer_.print(extract.lane), "]"));
  }

  void emit(const Insert& insert, const Instruction& instruction) {
    let(instruction, name_of(instruction.operands[0]));
    writer_.line(Substitute("$0[$1] = $2;", name_of(instruction.results[0]), insert.lane.offset(),
                            name_of(instruction.operands[1])));
  }

  void emit(const Gather& gather, const Instruction& instruction) {
    const Value entry = instruction.operands[0];
    let(instruction, StrCat(prelude_.gather(gather.table, entry.type), "(", name_of(entry), ")"));
  }

  std::string element(const Location& location) {
    return StrCat(memory_name(location.memory), "[", writer_.print(location.address), "]");
  }

  /// The vector that a masked access to a `type` moves, and the arguments that give its lanes.
  std::pair<Type, std::string> masked(Type type, const LaneRange& mask) {
    const bool widens = size_in_bytes(type) < Prelude::kWholeBytes;
    const std::string first = writer_.print(mask.first);
    const std::string last =
        writer_.print(widens ? symbolic::minimum(mask.last, type.lanes) : mask.last);
    if (widens) type.lanes = Prelude::kWholeBytes / itemsize(type.dtype);
    return {type, StrCat(first, ", ", last)};
  }

  void emit(const Load& load, const Instruction& instruction) {
    const Type type = instruction.results[0].type;
    const std::string first = element(load.location);
    if (type.lanes == 1) return let(instruction, first);
    if (!load.location.mask)
      return let(instruction, Substitute("$0(&$1)", prelude_.load(type), first));
    const auto [moved, lanes] = masked(type, *load.location.mask);
    const std::string loaded =
        writer_.let(moved, Substitute("$0(&$1, $2)", prelude_.load_lanes(moved), first, lanes));
    define(instruction, value_writer_.resize({moved, loaded}, type.lanes));
  }

  void emit(const Store& store, const Instruction& instruction) {
    const Named value = named(instruction.operands[0]);
    const std::string first = element(store.location);
    if (value.type.lanes == 1) {
      writer_.line(Substitute("$0 = $1;", first, value.name));
    } else if (store.location.mask) {
      const auto [moved, lanes] = masked(value.type, *store.location.mask);
      const std::string widened = value_writer_.resize(value, moved.lanes);
      writer_.line(
          Substitute("$0(&$1, $2, $3);", prelude_.store_lanes(moved), first, widened, lanes));
    } else {
      const bool streams = store.streaming && prelude_.has_streaming_store(value.type);
      has_streamed_ |= streams;
      const std::string helper = streams ? prelude_.stream(value.type) : prelude_.store(value.type);
      writer_.line(Substitute("$0(&$1, $2);", helper, first, value.name));
    }
  }

  void emit(const Prefetch& prefetch, const Instruction& /*instruction*/) {
    writer_.line(Substitute("__builtin_prefetch(&$0);", element(prefetch.location)));
  }

  template <typename Illegal>
  void emit(const Illegal& /*action*/, const Instruction& /*instruction*/) {
    throw std::logic_error("legalisation left an instruction that is only for a GPU");
  }

  void emit(const Bind& bind, const Instruction& instruction) {
    declare(bind.variable, name_of(instruction.operands[0]));
  }

  /// A parallel copy, as for SSA's phi nodes: sets all of `targets` at once, since one may be
  /// another's source.
  void assign(const Values& targets, const Values& sources) {
    std::vector<std::string> statements;
    std::unordered_set<std::string> overwritten;
    for (size_t k = 0; k < targets.size(); ++k) {
      std::string source = name_of(sources[k]);
      if (overwritten.contains(source)) source = writer_.let(sources[k].type, source);
      overwritten.insert(name_of(targets[k]));
      statements.push_back(Substitute("$0 = $1;", name_of(targets[k]), source));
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
      const Value initial = instruction.operands[k];
      const std::string carried = writer_.let(initial.type, name_of(initial));
      names_[loop.body.arguments[k].id] = names_[instruction.results[k].id] = carried;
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
    for (const Value& result : instruction.results)
      names_[result.id] = writer_.let(result.type, "");
    std::vector<std::string> tests;
    if (!instruction.operands.empty()) tests.push_back(name_of(instruction.operands[0]));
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

  const Kernel kernel_;
  const bool is_optimised_;
  Prelude& prelude_;
  Writer writer_;
  ValueWriter value_writer_;
  std::unordered_map<int, std::string> names_;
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
  if (target.dots_bfloat16) flags.emplace_back("-mavx512bf16");
  return flags;
}

}  // namespace quorem::codegen
