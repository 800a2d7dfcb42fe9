#include "codegen/ir/kernel/prune.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "codegen/ir/overloaded.h"

namespace quorem::codegen {
namespace {

using namespace instruction;  // NOLINT(google-build-using-namespace)

void collect_locations(Block& block, std::vector<Location*>& locations) {
  for (Instruction& instruction : block.instructions) {
    std::visit(Overloaded{[&](Load& load) { locations.push_back(&load.location); },
                          [&](Store& store) { locations.push_back(&store.location); },
                          [&](Prefetch& prefetch) { locations.push_back(&prefetch.location); },
                          [&](Loop& loop) { collect_locations(loop.body, locations); },
                          [&](Branch& branch) {
                            collect_locations(branch.taken, locations);
                            collect_locations(branch.otherwise, locations);
                          },
                          [](auto&) {}},
               instruction.action);
  }
}

class Pruner {
 public:
  Pruner(Block& body, std::vector<Memory>& memories, int value_count)
      : body_(body), memories_(memories), live_(value_count) {}

  void run() {
    // Marks to a fixed point: a loop's yield is live once its argument is, which only the next pass
    // can see. Any other value is marked before its definition is reached.
    while (std::exchange(changed_, false)) mark(body_);
    sweep(body_);
    std::vector<Location*> locations;
    collect_locations(body_, locations);

    std::vector<int> numbers(memories_.size(), -1);
    for (const Location* location : locations) numbers.at(location->memory) = 0;
    std::vector<Memory> kept;
    for (size_t old = 0; old < numbers.size(); ++old) {
      if (numbers[old] < 0) continue;
      numbers[old] = static_cast<int>(kept.size());
      kept.push_back(memories_[old]);
    }
    memories_ = std::move(kept);
    for (Location* location : locations) location->memory = numbers[location->memory];
  }

 private:
  bool is_live(const Value& value) const { return live_.at(value.id) != 0; }

  void need(const Value& value) { live_.at(value.id) = 1; }

  /// Marks the values that a block's live instructions use, and returns whether it has any.
  bool mark(const Block& block) {
    bool needed = false;
    for (size_t k = block.instructions.size(); k-- > 0;) needed |= mark(block.instructions[k]);
    return needed;
  }

  bool mark(const Instruction& instruction) {
    const auto& [action, operands, results] = instruction;
    if (const auto* loop = std::get_if<Loop>(&action)) {
      for (size_t k = 0; k < results.size(); ++k) {
        if (!is_live(results[k]) && !is_live(loop->body.arguments[k])) continue;
        need(results[k]);
        need(operands[k]);
        need(loop->body.yields[k]);
      }
      const bool holds_work = mark(loop->body);
      for (size_t k = 0; k < results.size(); ++k) {
        changed_ |= is_live(loop->body.arguments[k]) && !is_live(results[k]);
      }
      return holds_work || stays(instruction);
    }
    bool needed = stays(instruction);
    if (const auto* branch = std::get_if<Branch>(&action)) {
      for (const Block* side : {&branch->taken, &branch->otherwise}) {
        for (size_t k = 0; k < results.size(); ++k) {
          if (is_live(results[k])) need(side->yields[k]);
        }
        needed |= mark(*side);
      }
    }
    if (needed) {
      for (const Value& operand : operands) need(operand);
    }
    return needed;
  }

  /// Whether an instruction is live in itself, whatever its nested blocks hold.
  bool stays(const Instruction& instruction) const {
    const Action& action = instruction.action;
    return std::holds_alternative<Store>(action) || std::holds_alternative<Prefetch>(action) ||
           std::holds_alternative<Bind>(action) || std::holds_alternative<Barrier>(action) ||
           std::ranges::any_of(instruction.results, [&](Value value) { return is_live(value); });
  }

  /// Keeps the entries of each list that stand at the place of a live result.
  void drop_dead_results(Instruction& instruction,
                         std::initializer_list<std::vector<Value>*> lists) const {
    for (auto k = std::ssize(instruction.results); k-- > 0;) {
      if (is_live(instruction.results[k])) continue;
      for (std::vector<Value>* list : lists) list->erase(list->begin() + k);
      instruction.results.erase(instruction.results.begin() + k);
    }
  }

  /// Removes the dead parts of an instruction, and returns whether it is still live.
  bool sweep(Instruction& instruction) {
    bool holds_work = false;
    if (auto* loop = std::get_if<Loop>(&instruction.action)) {
      Block& body = loop->body;
      drop_dead_results(instruction, {&instruction.operands, &body.arguments, &body.yields});
      sweep(body);
      holds_work = !body.instructions.empty();
    } else if (auto* branch = std::get_if<Branch>(&instruction.action)) {
      drop_dead_results(instruction, {&branch->taken.yields, &branch->otherwise.yields});
      sweep(branch->taken);
      sweep(branch->otherwise);
      holds_work = !branch->taken.instructions.empty() || !branch->otherwise.instructions.empty();
    }
    return holds_work || stays(instruction);
  }

  void sweep(Block& block) {
    auto kept = block.instructions.begin();
    for (Instruction& instruction : block.instructions) {
      if (!sweep(instruction)) continue;
      if (&*kept != &instruction) *kept = std::move(instruction);
      ++kept;
    }
    block.instructions.erase(kept, block.instructions.end());
  }

  Block& body_;
  std::vector<Memory>& memories_;
  std::vector<char> live_;
  bool changed_ = true;
};

}  // namespace

void prune(Block& body, std::vector<Memory>& memories, int value_count) {
  Pruner(body, memories, value_count).run();
}

}  // namespace quorem::codegen
