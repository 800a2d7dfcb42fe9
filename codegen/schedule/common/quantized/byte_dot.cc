#include <numeric>
#include <utility>

#include "codegen/schedule/common/quantized/byte_dot.h"

#include "codegen/schedule/common/quantized/unpacker.h"

namespace quorem::codegen {
namespace {

constexpr int kDigitBits = 4;
constexpr int kLargestDigit = 8;
constexpr int kLargestByte = 128;
constexpr int kLargestShort = 32767;

Number dot(Number left, Number right, Number sum) {
  return sum.with(sum.builder().apply(Opcode::Dot, {left.value(), right.value(), sum.value()}));
}

}  // namespace

ByteDot::ByteDot(const Field& quant, const Target& target)
    : quant_(quant),
      is_direct_(target.dots_bytes || target.is_gpu()),
      is_signed_(is_direct_ && target.instructions != InstructionSet::Avx512) {}

std::vector<Number> ByteDot::digits(Number bytes) const {
  if (digit_count() == 1) return {bytes};
  const Number whole = bytes.convert(DType::Int16);
  const Number high = (whole + kLargestDigit) >> kDigitBits;
  return {(whole - (high << kDigitBits)).convert(DType::Int8), high.convert(DType::Int8)};
}

Number ByteDot::sum(Number bytes) {
  if (bytes.builder().target().is_gpu()) {
    const Number words = bytes.bitcast(DType::Int32);
    const Number ones = words.pattern(in_each_byte(1)).bitcast(DType::Int8);
    Number total = words.constant(0);
    for (int word = 0; word < words.lanes(); ++word) {
      total = dot(ones, lanes_of(words, word, 1).bitcast(DType::Int8), total);
    }
    return total;
  }
  Number sums = bytes.convert(DType::Int32);
  for (int half = sums.lanes() / 2; half > 0; half /= 2) {
    const Number low = lanes_of(sums, 0, half);
    sums = low + lanes_of(sums, half, half);
  }
  return sums;
}

Number ByteDot::operand(Number word) const {
  return excess() == quant_.zero ? word : word ^ in_each_byte(quant_.flipped_bits());
}

Number ByteDot::add(std::span<const Number> operands, std::span<const Number> words, int digit,
                    Number sum) const {
  const auto own = [&](size_t k) {
    return operands[k].bitcast(is_signed_ ? DType::Int8 : DType::UInt8);
  };
  const auto other = [&](size_t k) { return words[k].broadcast(sum.lanes()).bitcast(DType::Int8); };
  if (is_direct_) {
    for (size_t k = 0; k < operands.size(); ++k) sum = dot(own(k), other(k), sum);
    return sum;
  }
  const auto shorts = [&](int value) {
    return sum.with(
        sum.builder().constant(Literal::from_integer(DType::Int16, value), 2 * sum.lanes()));
  };
  const int largest_product =
      ((1 << quant_.width()) - 1) * (digit_count() == 1 ? kLargestByte : kLargestDigit);
  const size_t room = kLargestShort / (2 * largest_product);
  Number pairs = shorts(0);
  for (size_t k = 0; k < operands.size(); ++k) {
    pairs = dot(own(k), other(k), pairs);
    if ((k + 1) % room == 0 || k + 1 == operands.size()) {
      sum = dot(pairs, shorts(1 << (kDigitBits * digit)), sum);
      pairs = shorts(0);
    }
  }
  return sum;
}

Number lanes_of(Number vector, int first, int count) {
  std::vector<int> lanes(count);
  std::iota(lanes.begin(), lanes.end(), first);
  return vector.with(vector.builder().shuffle(vector.value(), vector.value(), std::move(lanes)));
}

}  // namespace quorem::codegen
