#include "codegen/emit/native/register_allocator.h"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>
#include <vector>

#include "codegen/emit/native/liveness.h"
#include "codegen/emit/native/parallel_copy.h"
#include "codegen/emit/native/stack_slots.h"
#include "symbolic/process/interruption.h"

namespace quorem::codegen::native {
namespace {

constexpr int kMostRegisters = 32;
/// The registers that a loop's phi nodes leave for the operands of one instruction.
constexpr int kWorkingRegisters = 3;

constexpr RegisterSet only(int number) { return RegisterSet{1} << number; }

/// Which value each register holds. No value is in two.
class Assignment {
 public:
  Id at(Bank bank, int number) const { return values_[static_cast<size_t>(bank)][number]; }
  RegisterSet taken(Bank bank) const { return taken_[static_cast<size_t>(bank)]; }

  void put(const Place& place, Id value) {
    values_[static_cast<size_t>(place.bank)][place.number] = value;
    taken_[static_cast<size_t>(place.bank)] |= only(place.number);
  }
  void clear(const Place& place) { taken_[static_cast<size_t>(place.bank)] &= ~only(place.number); }
  bool is_taken(const Place& place) const { return (taken(place.bank) & only(place.number)) != 0; }
  bool holds(const Place& place, Id value) const {
    return place.is_register() && is_taken(place) && at(place.bank, place.number) == value;
  }

  /// Calls `visit` with each taken register and its value.
  void for_each(const auto& visit) const {
    for (const Bank bank : {Bank::General, Bank::Vector, Bank::Mask}) {
      for (RegisterSet rest = taken(bank); rest != 0; rest &= rest - 1) {
        const int number = std::countr_zero(rest);
        visit(Place{Place::Kind::Register, bank, number}, at(bank, number));
      }
    }
  }

 private:
  std::array<std::array<Id, kMostRegisters>, kBanks> values_{};
  std::array<RegisterSet, kBanks> taken_{};
};

class Allocator {
 public:
  Allocator(const Function& function, const RegisterFile& registers)
      : function_(function),
        registers_(registers),
        liveness_(function),
        values_(function.nodes.size()) {}

  Allocation run() && {
    using enum Node::Kind;
    out_.steps.reserve(2 * function_.list.size());
    for (position_ = 0; position_ < std::ssize(function_.list); ++position_) {
      process::check_interruption();
      const Id id = function_.list[position_];
      const Node& node = function_.nodes[id];
      switch (node.kind) {
        case Argument:
          define(id, {Place::Kind::Register, node.bank, registers_.arguments[node.immediate]});
          break;
        case Loop:
          enter_loop(node);
          break;
        case EndLoop:
          leave_loop(node);
          break;
        case If:
          enter_branch(node);
          break;
        case Else:
          switch_sides(node);
          break;
        case EndIf:
          leave_branch(node);
          break;
        default:
          operate(id, node);
      }
    }
    drop_idle_steps();
    assign_stack_slots(slots(), out_);
    return std::move(out_);
  }

 private:
  struct ValueState {
    /// The register that it was last given, which may hold another value by now.
    Place last;
    /// The register of the phi node that it flows into.
    Place hint;
    /// The value whose stack slot it shares, if not its own.
    Id slot = kNone;
    /// The step that stores it, which is dropped unless the slot is ever read.
    int spill = -1;
    bool is_reloaded = false;
    /// How many of its uses have passed.
    int passed = 0;
  };

  /// A loop or a branch that the current position is in.
  struct Frame {
    Liveness::Extent extent;
    bool is_loop = false;
    bool is_second_side = false;
    /// The values from outside, at a loop's head. For a branch, at its entry and then at its exit.
    Assignment assignment;
    /// The same, with the phi nodes.
    Assignment with_phis;
    /// Of a loop's carried values, or of a branch's results.
    std::vector<Place> places;
    int label = 0;
  };

  Bank bank_of(Id value) const { return function_.nodes[value].bank; }
  int bytes_of(Id value) const {
    return bank_of(value) == Bank::Vector ? function_.nodes[value].width : 8;
  }
  bool is_constant(Id value) const { return function_.nodes[value].kind == Node::Kind::Constant; }
  RegisterSet allocatable(Bank bank) const {
    return registers_.allocatable[static_cast<size_t>(bank)];
  }
  bool in_register(Id value) const { return current_.holds(values_[value].last, value); }

  Place slot_of(Id value) const {
    const Id shared = values_[value].slot;
    return {Place::Kind::Stack, bank_of(value), shared == kNone ? value : shared};
  }

  /// Where to read `value` from.
  Place read(Id value) {
    if (in_register(value)) return values_[value].last;
    if (is_constant(value)) return {Place::Kind::Constant, bank_of(value), value};
    values_[value].is_reloaded = true;
    return slot_of(value);
  }

  const Frame* innermost_loop() const {
    const auto found = std::find_if(frames_.rbegin(), frames_.rend(),
                                    [](const Frame& frame) { return frame.is_loop; });
    return found == frames_.rend() ? nullptr : &*found;
  }

  /// The first use after the current position that control can reach.
  int next_use(Id value) {
    const std::span<const int> uses = liveness_.uses(value);
    int& passed = values_[value].passed;
    while (passed < std::ssize(uses) && uses[passed] <= position_) ++passed;
    auto next = uses.begin() + passed;
    for (auto frame = frames_.rbegin(); frame != frames_.rend() && next != uses.end(); ++frame) {
      const Liveness::Extent& extent = frame->extent;
      if (*next > extent.end) continue;
      if (frame->is_loop || frame->is_second_side || *next <= extent.middle) break;
      next = std::upper_bound(next, uses.end(), extent.end);
    }
    return next == uses.end() ? Liveness::kNever : *next;
  }
  bool is_live(Id value) { return next_use(value) != Liveness::kNever; }

  /// Whether the innermost loop keeps `value` in `place` from one iteration to the next.
  bool is_resident(const Place& place, Id value) const {
    const Frame* loop = innermost_loop();
    return loop != nullptr && loop->assignment.holds(place, value);
  }

  /// When `value` is next needed in the register that it is in.
  int next_need(Id value) {
    const int use = next_use(value);
    return is_resident(values_[value].last, value) ? std::min(use, innermost_loop()->extent.end)
                                                   : use;
  }

  void hold(Id value, const Place& place) {
    current_.put(place, value);
    values_[value].last = place;
  }

  void release_if_dead(Id value) {
    if (in_register(value) && !is_live(value)) current_.clear(values_[value].last);
  }

  void adopt(const Assignment& assignment) {
    current_ = {};
    assignment.for_each([&](const Place& place, Id value) {
      if (is_live(value)) hold(value, place);
    });
  }

  void define(Id value, const Place& place) {
    if (!place.is_register() || !is_live(value)) return;
    hold(value, place);
    values_[value].spill = static_cast<int>(out_.steps.size());
    out_.steps.push_back(move_step({slot_of(value), place, bytes_of(value)}));
  }

  /// A register that is not `locked`: a free one, the `hint` if possible, or else an evicted one.
  Place take_register(Bank bank, RegisterSet locked, const Place& hint = {}) {
    const RegisterSet usable = allocatable(bank) & ~locked;
    const RegisterSet free = usable & ~current_.taken(bank);
    if (hint.is_register() && (free & only(hint.number)) != 0) return hint;
    if (free != 0) {
      // The registers of the loop's head are best left for the values that must end in them.
      const Frame* loop = innermost_loop();
      const RegisterSet unclaimed = loop == nullptr ? free : free & ~loop->with_phis.taken(bank);
      return {Place::Kind::Register, bank, std::countr_zero(unclaimed != 0 ? unclaimed : free)};
    }
    Place victim{Place::Kind::Register, bank};
    int furthest = -1;
    for (RegisterSet rest = usable; rest != 0; rest &= rest - 1) {
      const int need = next_need(current_.at(bank, std::countr_zero(rest)));
      if (need > furthest) victim.number = std::countr_zero(rest);
      furthest = std::max(furthest, need);
    }
    current_.clear(victim);
    return victim;
  }

  /// The registers that the current instruction reads.
  RegisterSet& locked(Bank bank) { return locked_[static_cast<size_t>(bank)]; }

  /// Copies `value` to a new register, and locks that.
  Place copy_to_register(Id value, const Place& hint) {
    const Bank bank = bank_of(value);
    const Place from = read(value);
    const Place to = take_register(bank, locked(bank), hint);
    locked(bank) |= only(to.number);
    out_.steps.push_back(move_step({to, from, bytes_of(value)}));
    return to;
  }

  Place ensure_in_register(Id value) {
    if (!in_register(value)) {
      const Place last = values_[value].last;
      hold(value, copy_to_register(value, is_resident(last, value) ? last : Place()));
    }
    return values_[value].last;
  }

  /// The input that is best left in memory, or -1.
  int choose_folded(const Node& node) const {
    for (int k = static_cast<int>(node.inputs.size()) - 1; k >= 0; --k) {
      if ((node.foldable >> k & 1) == 0) continue;
      const Id value = node.inputs[k];
      const bool is_immediate = is_constant(value) && bank_of(value) != Bank::Vector;
      if (!in_register(value) && !is_immediate && std::ranges::count(node.inputs, value) == 1) {
        return k;
      }
    }
    return -1;
  }

  /// The input that is best overwritten: one that dies, or else one that must be loaded anyway.
  int choose_tied(const Node& node, int folded, const Place& hint) {
    int best = -1;
    int best_rank = -1;
    for (int k = static_cast<int>(node.inputs.size()) - 1; k >= 0; --k) {
      if ((node.tied >> k & 1) == 0 || k == folded) continue;
      const Id value = node.inputs[k];
      int rank = 1;
      if (in_register(value)) rank = is_live(value) ? 0 : 2 + (values_[value].last == hint);
      if (rank > best_rank) best = k;
      best_rank = std::max(best_rank, rank);
    }
    return best;
  }

  void operate(Id id, const Node& node) {
    locked_ = {};
    function_.for_each_use(node, [&](Id value, bool) {
      if (in_register(value)) locked(bank_of(value)) |= only(values_[value].last.number);
    });
    Step step{.number = id};
    if (node.address.base >= 0) {
      step.base = static_cast<int8_t>(ensure_in_register(node.address.base).number);
    }
    if (node.address.index >= 0) {
      step.index = static_cast<int8_t>(ensure_in_register(node.address.index).number);
    }
    const Place hint = values_[id].hint;
    const int folded = choose_folded(node);
    const int tied = choose_tied(node, folded, hint);
    for (int k = 0; k < std::ssize(node.inputs); ++k) {
      const Id value = node.inputs[k];
      if (value == kFolded) step.inputs[k] = {Place::Kind::Address};
      if (value < 0 || k == tied) continue;
      step.inputs[k] =
          node.takes_any_place || k == folded ? read(value) : ensure_in_register(value);
    }
    if (tied >= 0) {
      const Id value = node.inputs[tied];
      const bool dies = in_register(value) && !is_live(value);
      step.result = step.inputs[tied] = dies ? read(value) : copy_to_register(value, hint);
    }
    function_.for_each_use(node, [&](Id value, bool) { release_if_dead(value); });
    if (node.bank != Bank::None && tied < 0) {
      // Two-address instructions are shortest when the result replaces the first input.
      const bool replaces = node.bank == Bank::General && step.inputs[0].bank == node.bank;
      step.result =
          take_register(node.bank, 0, replaces && !hint.is_register() ? step.inputs[0] : hint);
    }
    out_.steps.push_back(step);
    if (node.bank != Bank::None) define(id, step.result);
  }

  /// Moves the live values to where `target` has them, and each of `sources` to its place.
  void conform(const Assignment& target, std::span<const Id> phis, std::span<const Id> sources,
               std::span<const Place> places) {
    std::vector<Copy> copies;
    target.for_each([&](const Place& place, Id value) {
      copies.push_back({place, read(value), bytes_of(value)});
    });
    for (size_t k = 0; k < phis.size(); ++k) {
      copies.push_back({places[k], read(sources[k]), bytes_of(phis[k])});
    }
    const auto spare = static_cast<int32_t>(values_.size());
    sequence_copies(std::move(copies), registers_, {spare, spare + 1}, out_.steps);
  }

  /// Gives each of `phis` a place: its source's register if `claimed` does not have that, another
  /// register while `room` lasts, or else its stack slot. Adds them to `claimed`.
  std::vector<Place> place_phis(std::span<const Id> phis, std::span<const Id> sources,
                                std::array<int, kBanks> room, Assignment& claimed) {
    std::vector<Place> places(phis.size());
    for (const bool keeps_register : {true, false}) {
      for (size_t k = 0; k < phis.size(); ++k) {
        const Bank bank = bank_of(phis[k]);
        const RegisterSet free = allocatable(bank) & ~claimed.taken(bank);
        int& left = room[static_cast<size_t>(bank)];
        if (places[k].is_register()) continue;
        places[k] = slot_of(phis[k]);
        if (left <= 0 || free == 0) continue;
        if (!keeps_register) {
          const RegisterSet idle = free & ~current_.taken(bank);
          places[k] = {Place::Kind::Register, bank, std::countr_zero(idle != 0 ? idle : free)};
        } else if (in_register(sources[k]) && !claimed.is_taken(values_[sources[k]].last)) {
          places[k] = values_[sources[k]].last;
        } else {
          continue;
        }
        claimed.put(places[k], phis[k]);
        --left;
      }
    }
    return places;
  }

  /// The values from outside that stay in registers through a loop: those that it reads most, and
  /// then those that are in registers already.
  std::vector<Id> choose_residents(const Liveness::Demand& demand) {
    std::array<int, kBanks> room{};
    std::array<int, kBanks> wanted{};
    for (const Id value : demand.invariants) ++wanted[static_cast<size_t>(bank_of(value))];
    for (size_t bank = 0; bank < kBanks; ++bank) {
      room[bank] = std::popcount(registers_.allocatable[bank]) - demand.pressure[bank];
      // Those that are left out need a register to pass through.
      if (wanted[bank] > room[bank]) --room[bank];
    }
    std::vector<Id> residents;
    const auto admit = [&](Id value) {
      if (room[static_cast<size_t>(bank_of(value))]-- > 0) residents.push_back(value);
    };
    std::ranges::for_each(demand.invariants, admit);
    current_.for_each([&](const Place&, Id value) {
      if (is_live(value) && !is_constant(value) && std::ranges::count(residents, value) == 0) {
        admit(value);
      }
    });
    return residents;
  }

  /// Asks that a loop's yield be computed where its phi node is, which saves a copy.
  void coalesce(Id phi, Id yield, const Place& place, int begin) {
    if (liveness_.definition(yield) <= begin) return;
    if (!place.is_register()) {
      const bool is_operation = function_.nodes[yield].kind != Node::Kind::Phi;
      if (is_operation && liveness_.last_use(phi) <= liveness_.definition(yield) &&
          bytes_of(yield) == bytes_of(phi)) {
        values_[yield].slot = phi;
      }
      return;
    }
    for (Id value = yield; value >= 0 && liveness_.definition(value) > begin;) {
      if (std::exchange(values_[value].hint, place).is_register()) break;
      const Node& node = function_.nodes[value];
      value = node.tied == 0 ? kNone : node.inputs[std::bit_width(node.tied) - 1];
    }
  }

  void enter_loop(const Node& node) {
    const Construct& loop = function_.construct_of(node);
    Frame frame{.extent = liveness_.extent(node), .is_loop = true, .label = out_.labels++};
    const Liveness::Demand demand = liveness_.demand(frame.extent);
    const std::vector<Id> residents = choose_residents(demand);
    for (const Id value : residents) {
      if (in_register(value)) frame.assignment.put(values_[value].last, value);
    }
    std::array<int, kBanks> room{};
    for (size_t bank = 0; bank < kBanks; ++bank) {
      const int count = std::popcount(registers_.allocatable[bank]);
      room[bank] = demand.pressure[bank] <= count ? count : count - kWorkingRegisters;
    }
    frame.with_phis = frame.assignment;
    frame.places = place_phis(loop.carried, loop.initial, room, frame.with_phis);
    for (const Id value : residents) {
      if (in_register(value)) continue;
      const Bank bank = bank_of(value);
      const Place place{Place::Kind::Register, bank,
                        std::countr_zero(allocatable(bank) & ~frame.with_phis.taken(bank))};
      frame.assignment.put(place, value);
      frame.with_phis.put(place, value);
    }
    conform(frame.assignment, loop.carried, loop.initial, frame.places);
    adopt(frame.assignment);
    out_.steps.push_back(
        {.kind = demand.is_innermost ? Step::Kind::AlignedLabel : Step::Kind::Label,
         .number = frame.label});
    for (size_t k = 0; k < loop.carried.size(); ++k) {
      define(loop.carried[k], frame.places[k]);
      coalesce(loop.carried[k], loop.yields[0][k], frame.places[k], position_);
    }
    frames_.push_back(std::move(frame));
  }

  void jump(Step::Kind kind, const Test& test, const Place& left, int label) {
    out_.steps.push_back({.kind = kind,
                          .bytes = test.bytes,
                          .relation = test.relation,
                          .number = label,
                          .inputs = {left, read(test.right)}});
  }

  void leave_loop(const Node& node) {
    const Construct& loop = function_.construct_of(node);
    const Frame frame = std::move(frames_.back());
    frames_.pop_back();
    conform(frame.assignment, loop.carried, loop.yields[0], frame.places);
    current_ = {};
    frame.assignment.for_each([&](const Place& place, Id value) { hold(value, place); });
    const Test& test = loop.tests[0];
    const auto counter = std::ranges::find(loop.carried, test.left) - loop.carried.begin();
    jump(Step::Kind::JumpIf, test, frame.places[counter], frame.label);
    adopt(frame.assignment);
    for (size_t k = 0; k < loop.results.size(); ++k) {
      if (!frame.places[k].is_register()) values_[loop.results[k]].slot = loop.carried[k];
      define(loop.results[k], frame.places[k]);
    }
  }

  void enter_branch(const Node& node) {
    const int label = std::exchange(out_.labels, out_.labels + 2);
    for (const Test& test : function_.construct_of(node).tests) {
      jump(Step::Kind::JumpUnless, test, read(test.left), label);
    }
    frames_.push_back({.extent = liveness_.extent(node), .assignment = current_, .label = label});
    adopt(frames_.back().assignment);
  }

  // The first side decides where values are at the exit, and the second conforms.
  void switch_sides(const Node& node) {
    const Construct& branch = function_.construct_of(node);
    Frame& frame = frames_.back();
    const Assignment entry = std::exchange(frame.assignment, {});
    entry.for_each([&](const Place& place, Id value) {
      if (current_.holds(place, value) && is_live(value)) frame.assignment.put(place, value);
    });
    frame.with_phis = frame.assignment;
    frame.places = place_phis(branch.results, branch.yields[0],
                              {kMostRegisters, kMostRegisters, kMostRegisters}, frame.with_phis);
    // The side that evicted a loop's resident reloads it, since that side may be the rare one.
    entry.for_each([&](const Place& place, Id value) {
      if (!frame.with_phis.is_taken(place) && is_resident(place, value)) {
        frame.assignment.put(place, value);
      }
    });
    conform(frame.assignment, branch.results, branch.yields[0], frame.places);
    out_.steps.push_back({.kind = Step::Kind::Jump, .number = frame.label + 1});
    out_.steps.push_back({.kind = Step::Kind::Label, .number = frame.label});
    frame.is_second_side = true;
    adopt(entry);
    for (size_t k = 0; k < branch.results.size(); ++k) {
      if (frame.places[k].is_register() && liveness_.definition(branch.yields[1][k]) > position_) {
        values_[branch.yields[1][k]].hint = frame.places[k];
      }
    }
  }

  void leave_branch(const Node& node) {
    const Construct& branch = function_.construct_of(node);
    const Frame frame = std::move(frames_.back());
    frames_.pop_back();
    conform(frame.assignment, branch.results, branch.yields[1], frame.places);
    out_.steps.push_back({.kind = Step::Kind::Label, .number = frame.label + 1});
    adopt(frame.assignment);
    for (size_t k = 0; k < branch.results.size(); ++k) define(branch.results[k], frame.places[k]);
  }

  /// Drops the stores that nothing reloads, and the jumps over a side that turned out empty.
  void drop_idle_steps() {
    std::vector<Step>& steps = out_.steps;
    std::vector<bool> is_idle(steps.size());
    for (const ValueState& value : values_) {
      if (value.spill >= 0 && !value.is_reloaded) is_idle[value.spill] = true;
    }
    size_t kept = 0;
    for (size_t k = 0; k < steps.size(); ++k) {
      if (is_idle[k]) continue;
      if (steps[k].kind == Step::Kind::Label && kept >= 2 &&
          steps[kept - 1].kind == Step::Kind::Label && steps[kept - 2].kind == Step::Kind::Jump &&
          steps[kept - 2].number == steps[k].number) {
        steps[kept - 2] = steps[kept - 1];
        --kept;
      }
      steps[kept++] = steps[k];
    }
    steps.resize(kept);
  }

  /// A slot for each value, and then the two spares.
  std::vector<Slot> slots() const {
    std::vector<Slot> slots(values_.size() + 2, {sizeof(Bytes), 0, Liveness::kNever});
    for (Id value = 0; value < std::ssize(values_); ++value) {
      slots[value] = {bytes_of(value), liveness_.definition(value), liveness_.last_use(value)};
    }
    // A phi node's slot is written at the end of each block that leads to it.
    for (const Id id : function_.list) {
      const Node& node = function_.nodes[id];
      if (node.kind != Node::Kind::EndLoop && node.kind != Node::Kind::EndIf) continue;
      const Construct& construct = function_.construct_of(node);
      const Liveness::Extent& extent = liveness_.extent(node);
      for (const Id phi : construct.carried) slots[phi].end = extent.end;
      for (const Id phi : construct.results) {
        if (node.kind == Node::Kind::EndIf) slots[phi].begin = extent.middle;
      }
    }
    for (Id value = 0; value < std::ssize(values_); ++value) {
      const Id shared = values_[value].slot;
      if (shared != kNone) slots[shared].end = std::max(slots[shared].end, slots[value].end);
    }
    return slots;
  }

  const Function& function_;
  const RegisterFile& registers_;
  Liveness liveness_;
  std::vector<ValueState> values_;
  int position_ = 0;
  Assignment current_;
  std::array<RegisterSet, kBanks> locked_{};
  std::vector<Frame> frames_;
  Allocation out_;
};

}  // namespace

Allocation allocate_registers(const Function& function, const RegisterFile& registers) {
  return Allocator(function, registers).run();
}

}  // namespace quorem::codegen::native
