#include "codegen/schedule/quantized/spans.h"

#include <optional>

namespace quorem::codegen {
namespace {

/// For each group, its words of quants, its scale, and its offset if it has one.
Numbers unpack_groups(const Activations& activations, Unpacker& unpacker, int first) {
  const Layout& layout = activations.weights_layout();
  Numbers span;
  for (int start = first; start < first + activations.span(); start += layout.group) {
    for (int k = 0; k < layout.group; k += 4) {
      span.push_back(activations.dot().operand(unpacker.quants(start + k)));
    }
    span.push_back(unpacker.coefficient(layout.scale, start).bits());
    if (layout.offset) span.push_back(unpacker.coefficient(*layout.offset, start).bits());
  }
  return span;
}

/// Within a group the scales are constant, so its terms are summed as integers.
Number add_groups(const Activations& activations, std::span<const Number> span,
                  std::span<const Number> record, Number sums) {
  const Layout& layout = activations.weights_layout();
  const ByteDot& dot = activations.dot();
  const size_t words = layout.group / 4;
  const auto real = [&](Number bits) {
    return bits.broadcast(sums.lanes()).bitcast(DType::Float32);
  };
  std::optional<Number> total;
  for (int group = 0; group < activations.span() / layout.group; ++group) {
    const Number byte_sum = record[activations.sum_word(group)];
    Number products = (layout.offset ? byte_sum.constant(0) : byte_sum).broadcast(sums.lanes());
    for (int digit = 0; digit < dot.digit_count(); ++digit) {
      const int word = activations.digit_word(digit, group * layout.group);
      products = dot.add(span.first(words), record.subspan(word), digit, products);
    }
    const Number terms = products.convert(DType::Float32);
    total = total ? multiply_add(terms, real(span[words]), *total) : terms * real(span[words]);
    if (layout.offset) total = multiply_add(real(byte_sum), real(span[words + 1]), *total);
    span = span.subspan(words + (layout.offset ? 2 : 1));
  }
  return multiply_add(total.value(), real(record[activations.scale_word()]), sums);
}

/// Each weight takes the very value that decoding gives it.
Numbers unpack_floats(const Activations& activations, Unpacker& unpacker, int first) {
  const Layout& layout = activations.weights_layout();
  const Number scale = unpacker.coefficient(layout.scale, first);
  Numbers span;
  for (int k = 0; k < activations.span(); ++k) {
    const Number quant = byte_value(unpacker.quants(first + (k / 4 * 4)), k % 4, layout.quant.zero);
    const Number weight =
        layout.offset ? multiply_add(quant, scale, unpacker.coefficient(*layout.offset, first))
                      : quant * scale;
    span.push_back(weight.bits());
  }
  return span;
}

Number add_floats(const Numbers& span, const Numbers& record, Number sums) {
  Number total = span[0].bitcast(DType::Float32) * record[0];
  for (size_t k = 1; k < span.size(); ++k) {
    total = multiply_add(span[k].bitcast(DType::Float32), record[k], total);
  }
  return sums + total;
}

}  // namespace

Numbers unpack_span(const Activations& activations, Unpacker& unpacker, int first) {
  return activations.are_bytes() ? unpack_groups(activations, unpacker, first)
                                 : unpack_floats(activations, unpacker, first);
}

Number add_span(const Activations& activations, const Numbers& span, const Numbers& record,
                Number sums) {
  return activations.are_bytes() ? add_groups(activations, span, record, sums)
                                 : add_floats(span, record, sums);
}

}  // namespace quorem::codegen
