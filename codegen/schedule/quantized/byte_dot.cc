#include "codegen/schedule/quantized/byte_dot.h"

#include <algorithm>

#include "codegen/schedule/quantized/unpacker.h"

namespace quorem::codegen {
namespace {

/// NEON multiplies signed bytes by signed ones, and x86 unsigned bytes by signed ones.
bool is_signed_dot(const Target& target) {
  return target.dots_bytes && target.instructions == InstructionSet::Neon;
}

Number dot(Number left, Number right, Number sum) {
  return sum.with(sum.builder().apply(Primitive::Dot, {left.value(), right.value(), sum.value()}));
}

}  // namespace

int ByteDot::excess(const Field& quant, const Target& target) {
  return quant.is_signed && is_signed_dot(target) ? 0 : quant.zero;
}

ByteDot::ByteDot(const Field& quant, std::span<const Number> words) {
  const Target& target = words.front().builder().target();
  // Two products of whole bytes may overflow an int16, so those are taken a nibble at a time.
  const int bits = target.dots_bytes || quant.width() < 8 ? quant.width() : 4;
  for (int shift = 0; shift < quant.width(); shift += bits) {
    Digit& digit = digits_.emplace_back(Digit{.bits = bits, .worth = 1 << shift});
    for (Number word : words) {
      if (shift > 0) word = word >> shift;
      if (bits < quant.width()) word = word & in_each_byte((1 << bits) - 1);
      if (excess(quant, target) != quant.zero) word = word ^ in_each_byte(quant.flipped_bits());
      digit.bytes.push_back(word.bitcast(is_signed_dot(target) ? DType::Int8 : DType::UInt8));
    }
  }
}

Number ByteDot::add(std::span<const Number> others, Number sum) const {
  Builder& builder = sum.builder();
  const auto shorts = [&](int value) {
    return sum.with(builder.constant(Literal::from_integer(DType::Int16, value), 2 * sum.lanes()));
  };
  const bool is_direct = builder.target().dots_bytes;
  std::vector<Number> partials(digits_.size(), shorts(0));
  for (size_t k = 0; k < others.size(); ++k) {
    const Number other = others[k].broadcast(sum.lanes()).bitcast(DType::Int8);
    for (size_t number = 0; number < digits_.size(); ++number) {
      const Digit& digit = digits_[number];
      Number& partial = is_direct ? sum : partials[number];
      partial = dot(digit.bytes[k], other, partial);
      // How many pairs of products an int16 holds, when the other bytes are all -128.
      const size_t room = std::max(128 / ((1 << digit.bits) - 1), 1);
      if (!is_direct && ((k + 1) % room == 0 || k + 1 == others.size())) {
        sum = dot(partial, shorts(digit.worth), sum);
        partial = shorts(0);
      }
    }
  }
  return sum;
}

}  // namespace quorem::codegen
