#include "codegen/emit/x86/assembler.h"

#include <algorithm>
#include <functional>

#include "codegen/emit/x86/instructions.h"
#include "codegen/ir/tables.h"

namespace quorem::codegen::x86 {

using native::Bank;

Assembler::Assembler(const native::Function& function, const native::Allocation& allocation)
    : CodeGenerator(1024 + (8 * allocation.steps.size()), Xbyak::AutoGrow,
                    static_cast<HeapAllocator*>(this)),
      function_(function),
      frame_bytes_(allocation.frame_bytes) {
  std::vector<native::Id> constants;
  for (const Step& step : allocation.steps) {
    for (const Place& input : step.inputs) {
      if (input.kind == Place::Kind::Constant && input.bank == Bank::Vector &&
          offsets_in_pool_.try_emplace(input.number).second) {
        constants.push_back(input.number);
      }
    }
  }
  // The widest go first, which aligns each one.
  const auto width = [&](native::Id id) { return function.nodes[id].width; };
  std::ranges::stable_sort(constants, std::greater(), width);
  L(pool_);
  for (const native::Id id : constants) {
    offsets_in_pool_[id] = static_cast<int>(getSize());
    db(function.constants[function.nodes[id].immediate].data(), width(id));
  }
  for (const native::Id id : function.list) {
    const native::Node& node = function.nodes[id];
    if ((is(node, Op::gather) || is(node, Op::table_address)) &&
        offsets_of_tables_.try_emplace(node.immediate, static_cast<int>(getSize())).second) {
      for (const uint32_t word : words_of(static_cast<Table>(node.immediate))) dd(word);
    }
  }
}

Xbyak::Address Assembler::table(const native::Node& node) const {
  return {0, false, Xbyak::RegRip(offsets_of_tables_.at(node.immediate), &pool_)};
}

Xbyak::Address Assembler::address(const Step& step, int bytes) const {
  const native::Address& address = node_of(step).address;
  Xbyak::RegExp sum = Xbyak::Reg64(step.base) + static_cast<size_t>(int64_t{address.offset});
  if (step.index >= 0) sum = sum + Xbyak::RegExp(Xbyak::Reg64(step.index), address.scale);
  return {static_cast<uint32_t>(8 * bytes), false, sum};
}

Xbyak::Address Assembler::memory(const Place& place, int bytes) const {
  const auto bits = static_cast<uint32_t>(8 * bytes);
  if (place.kind == Place::Kind::Stack) return {bits, false, rsp + place.number};
  return {bits, false, Xbyak::RegRip(offsets_in_pool_.at(place.number), &pool_)};
}

AnyOperand Assembler::operand(const Step& step, const Place& place, int bytes) const {
  if (place.kind == Place::Kind::Address) return AnyOperand(address(step, bytes));
  if (!place.is_register()) return AnyOperand(memory(place, bytes));
  return place.bank == Bank::General ? AnyOperand(general(place.number, bytes))
                                     : AnyOperand(Simd(place.number, bytes));
}

std::optional<int64_t> Assembler::constant(const Place& place) const {
  if (place.kind != Place::Kind::Constant) return std::nullopt;
  return function_.nodes[place.number].immediate;
}

bool Assembler::is_zero(const Place& constant) const {
  return constant.kind == Place::Kind::Constant &&
         function_.constants[function_.nodes[constant.number].immediate] == native::Bytes{};
}

// It leaves the flags alone.
void Assembler::move(const Place& to, const Place& from, int bytes) {
  if (to == from) return;
  if (to.bank == Bank::General) {
    if (const auto value = constant(from)) {
      mov(general(to.number, 8), static_cast<uint64_t>(*value));
    } else {
      mov(*operand({}, to, 8), *operand({}, from, 8));
    }
  } else if (to.bank == Bank::Mask) {
    if (!to.is_register()) return kmovq(memory(to, 8), Xbyak::Opmask(from.number));
    if (from.is_register()) return kmovq(Xbyak::Opmask(to.number), Xbyak::Opmask(from.number));
    kmovq(Xbyak::Opmask(to.number), memory(from, 8));
  } else if (!to.is_register()) {
    vmovups(memory(to, bytes), Simd(from.number, bytes));
  } else if (is_zero(from)) {
    const Simd low(to.number, 16);
    vxorps(low, low, low);
  } else {
    vmovups(Simd(to.number, bytes), *operand({}, from, bytes));
  }
}

}  // namespace quorem::codegen::x86
