#include "codegen/emit/native/parallel_copy.h"

#include <algorithm>
#include <bit>
#include <map>
#include <tuple>
#include <utility>

namespace quorem::codegen::native {
namespace {

class Sequencer {
 public:
  Sequencer(std::vector<Copy> copies, const RegisterFile& registers,
            const std::array<int32_t, 2>& spares, std::vector<Step>& steps)
      : copies_(std::move(copies)), registers_(registers), spares_(spares), steps_(steps) {
    for (const Copy& copy : copies_) {
      if (!copy.to.is_register()) continue;
      const auto bank = static_cast<size_t>(copy.to.bank);
      widest_.at(bank) = std::max(widest_.at(bank), copy.bytes);
      if (copy.to == copy.from) finished_.at(bank) |= RegisterSet{1} << copy.to.number;
    }
    std::erase_if(copies_, [](const Copy& copy) { return copy.to == copy.from; });
  }

  // The copies form a graph in which each place has one source. Its trees are done from the leaves,
  // which leaves cycles, and each of those is broken by saving one place.
  void run() {
    for (size_t k = 0; k < copies_.size(); ++k) {
      ++places_[key(copies_[k].from)].readers;
      places_[key(copies_[k].to)].writer = static_cast<int>(k);
    }
    // Stores go first, and free their registers for the copies from memory to memory.
    for (const bool stores_only : {true, false}) {
      for (const Copy& copy : copies_) {
        if (!stores_only || (copy.from.is_register() && !copy.to.is_register())) unwind(copy.to);
      }
    }
    for (Copy& copy : copies_) {
      if (places_[key(copy.to)].writer < 0) continue;
      const Place saved = copy.from;
      const Place spare{Place::Kind::Stack, saved.bank, spares_[0]};
      move({spare, saved, copy.bytes});
      copy.from = spare;
      ++places_[key(spare)].readers;
      --places_[key(saved)].readers;
      unwind(saved);
    }
  }

 private:
  struct Use {
    int readers = 0;
    /// The copy that has yet to write the place.
    int writer = -1;
  };

  static std::tuple<Place::Kind, Bank, int32_t> key(const Place& place) {
    return {place.kind, place.bank, place.number};
  }

  /// Writes `place` if nothing needs its old value, then that copy's source, and so on.
  void unwind(Place place) {
    for (Use* use = &places_[key(place)]; use->readers == 0 && use->writer >= 0;) {
      const Copy& copy = copies_[std::exchange(use->writer, -1)];
      move(copy);
      use = &places_[key(copy.from)];
      --use->readers;
    }
  }

  void move(const Copy& copy) {
    const auto bank = static_cast<size_t>(copy.to.bank);
    if (copy.to.is_register()) finished_.at(bank) |= RegisterSet{1} << copy.to.number;
    if (copy.to.is_register() || copy.from.is_register()) return steps_.push_back(move_step(copy));
    // From memory to memory, through a register that is idle, or else one that is borrowed.
    Place through{Place::Kind::Register, copy.to.bank};
    bool is_idle = false;
    for (RegisterSet rest = registers_.allocatable.at(bank); rest != 0 && !is_idle;
         rest &= rest - 1) {
      through.number = std::countr_zero(rest);
      is_idle =
          (finished_.at(bank) >> through.number & 1) == 0 && places_[key(through)].readers == 0;
    }
    const Place spare{Place::Kind::Stack, copy.to.bank, spares_[1]};
    int held = widest_.at(bank);
    for (const Copy& other : copies_) {
      if (!is_idle && other.from == through) held = std::max(held, other.bytes);
    }
    if (!is_idle) steps_.push_back(move_step({spare, through, held}));
    steps_.push_back(move_step({through, copy.from, copy.bytes}));
    steps_.push_back(move_step({copy.to, through, copy.bytes}));
    if (!is_idle) steps_.push_back(move_step({through, spare, held}));
  }

  std::vector<Copy> copies_;
  const RegisterFile& registers_;
  const std::array<int32_t, 2>& spares_;
  std::vector<Step>& steps_;
  std::map<std::tuple<Place::Kind, Bank, int32_t>, Use> places_;
  /// The registers that hold their final values, and the most bytes of any such value.
  std::array<RegisterSet, kBanks> finished_{};
  std::array<int, kBanks> widest_{};
};

}  // namespace

Step move_step(const Copy& copy) {
  return {.kind = Step::Kind::Move,
          .bytes = static_cast<uint8_t>(copy.bytes),
          .result = copy.to,
          .inputs = {copy.from}};
}

void sequence_copies(std::vector<Copy> copies, const RegisterFile& registers,
                     const std::array<int32_t, 2>& spares, std::vector<Step>& steps) {
  Sequencer(std::move(copies), registers, spares, steps).run();
}

}  // namespace quorem::codegen::native
