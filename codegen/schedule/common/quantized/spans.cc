#include "codegen/schedule/common/quantized/spans.h"

#include <optional>

#include "codegen/math/casts.h"

namespace quorem::codegen {

Spans::Spans(const BlockProduct& product, const Target& target)
    : layout_(product.layout()),
      dot_(layout_.quant, target),
      are_bytes_(product.activations->format.has_value()) {}

Numbers Spans::make_record(Builder& builder, const Location& block) const {
  const Layout& own = layout_of(BlockFormat::Q8_0);
  const auto load = [&](int byte, int count, DType dtype) {
    return Number(builder, builder.load({block.memory, block.address + byte}, count))
        .bitcast(dtype);
  };
  const Number bytes = load(own.at(own.quant.parts.front().byte, 0), size(), DType::Int8);
  Numbers record = dot_.digits(bytes);
  record.push_back(cast(load(own.scale.byte, 2, DType::Float16), DType::Float32));
  for (int group = 0; group < groups(); ++group) {
    const Number sum = ByteDot::sum(lanes_of(bytes, group * layout_.group, layout_.group));
    record.push_back(layout_.offset ? sum.convert(DType::Float32) : sum * -dot_.excess());
  }
  for (Number& piece : record) piece = piece.bitcast(DType::Int32);
  return record;
}

Numbers Spans::unpack(Unpacker& unpacker, int span) const {
  return are_bytes_ ? unpack_groups(unpacker, span * size())
                    : unpack_floats(unpacker, span * size());
}

// For each group, its words of quants, its scale, and its offset if it has one.
Numbers Spans::unpack_groups(Unpacker& unpacker, int first) const {
  Numbers weights;
  for (int start = first; start < first + size(); start += layout_.group) {
    for (int k = 0; k < layout_.group; k += 4) {
      weights.push_back(dot_.operand(unpacker.quants(start + k)));
    }
    weights.push_back(unpacker.coefficient(layout_.scale, start).bits());
    if (layout_.offset) weights.push_back(unpacker.coefficient(*layout_.offset, start).bits());
  }
  return weights;
}

// Each weight gets exactly the value that plain dequantisation gives it.
Numbers Spans::unpack_floats(Unpacker& unpacker, int first) const {
  const Number scale = unpacker.coefficient(layout_.scale, first);
  Numbers weights;
  for (int k = 0; k < size(); ++k) {
    const Number quant =
        byte_value(unpacker.quants(first + (k / 4 * 4)), k % 4, layout_.quant.zero);
    const Number weight =
        layout_.offset ? multiply_add(quant, scale, unpacker.coefficient(*layout_.offset, first))
                       : quant * scale;
    weights.push_back(weight.bits());
  }
  return weights;
}

Number Spans::add(const Numbers& weights, const Numbers& record, Number sums) const {
  if (are_bytes_) return add_groups(weights, record, sums);
  Number total = weights[0].bitcast(DType::Float32) * record[0];
  for (size_t k = 1; k < weights.size(); ++k) {
    total = multiply_add(weights[k].bitcast(DType::Float32), record[k], total);
  }
  return sums + total;
}

// Within a group the scales are constant, so its terms are summed as integers.
Number Spans::add_groups(std::span<const Number> weights, std::span<const Number> record,
                         Number sums) const {
  const size_t words = layout_.group / 4;
  const auto real = [&](Number bits) {
    return bits.broadcast(sums.lanes()).bitcast(DType::Float32);
  };
  std::optional<Number> total;
  for (int group = 0; group < groups(); ++group) {
    const Number byte_sum = record[sum_word(group)];
    Number products = (layout_.offset ? byte_sum.constant(0) : byte_sum).broadcast(sums.lanes());
    for (int digit = 0; digit < dot_.digit_count(); ++digit) {
      const int word = digit_word(digit, group * layout_.group);
      products = dot_.add(weights.first(words), record.subspan(word), digit, products);
    }
    const Number terms = products.convert(DType::Float32);
    const Number scale = real(weights[words]);
    total = total ? multiply_add(terms, scale, *total) : terms * scale;
    if (layout_.offset) total = multiply_add(real(byte_sum), real(weights[words + 1]), *total);
    weights = weights.subspan(words + (layout_.offset ? 2 : 1));
  }
  return multiply_add(total.value(), real(record[scale_word()]), sums);
}

}  // namespace quorem::codegen
