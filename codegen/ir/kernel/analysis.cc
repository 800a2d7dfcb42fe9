#include "codegen/ir/kernel/analysis.h"

#include <algorithm>
#include <limits>

#include "codegen/ir/overloaded.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {
namespace {

using namespace instruction;  // NOLINT(google-build-using-namespace)

/// Both sides of a branch count, since invocations that run in lockstep go through both.
void add_effects(const Block& block, double repeats, Effects& effects) {
  for (const Instruction& instruction : block.instructions) {
    std::visit(Overloaded{[&](const Store& store) {
                            effects.written[store.location.memory] = true;
                            if (store.location.matrix)
                              effects.exchanges = effects.has_matrices = true;
                          },
                          [&](const SubgroupShuffle&) { effects.exchanges = true; },
                          [&](const Loop& loop) {
                            const Index span = loop.variable.upper() - loop.variable.lower();
                            const double most = static_cast<double>(bounds(span).upper) + 1;
                            const double tests = repeats * (std::max(most, 0.0) + 1);
                            effects.loop_steps += tests;
                            add_effects(loop.body, tests, effects);
                          },
                          [&](const Branch& branch) {
                            add_effects(branch.taken, repeats, effects);
                            add_effects(branch.otherwise, repeats, effects);
                          },
                          [](const auto&) {}},
               instruction.action);
  }
}

}  // namespace

Effects effects_of(const Kernel& kernel) {
  Effects effects{.written = std::vector<bool>(kernel.memories.size())};
  add_effects(*kernel.body, 1, effects);
  for (const Memory& memory : kernel.memories) {
    if (memory.space != Memory::Space::Scratch) continue;
    effects.scratch_bytes += memory.size.offset() * scratch_itemsize(memory.dtype);
  }
  return effects;
}

size_t count_instructions(const Block& block) {
  size_t count = block.instructions.size();
  for (const Instruction& instruction : block.instructions) {
    if (const auto* loop = std::get_if<Loop>(&instruction.action)) {
      count += count_instructions(loop->body);
    } else if (const auto* branch = std::get_if<Branch>(&instruction.action)) {
      count += count_instructions(branch->taken) + count_instructions(branch->otherwise);
    }
  }
  return count;
}

DType index_dtype(const Index& index) {
  const symbolic::Interval range = bounds(index);
  const bool fits = range.lower >= std::numeric_limits<int32_t>::min() &&
                    range.upper <= std::numeric_limits<int32_t>::max();
  return fits ? DType::Int32 : DType::Int64;
}

bool is_multiple(const Index& index, int64_t factor) {
  return index.offset() % factor == 0 &&
         std::ranges::all_of(index.terms(), [&](const symbolic::Term& term) {
           return term.coefficient % factor == 0;
         });
}

}  // namespace quorem::codegen
