#include "codegen/emit/x86/writer.h"

#include <algorithm>
#include <cstring>

namespace quorem::codegen::x86 {

Node Writer::make(Op op, int width, std::initializer_list<Id> inputs, const Details& details) {
  using native::Bank;
  Node node{.bank = Bank::Vector, .op = static_cast<uint16_t>(op), .immediate = details.immediate};
  std::ranges::copy(inputs, node.inputs.begin());
  const Form form = kForms.at(node.op);
  switch (form) {
    case Form::Unary:
    case Form::UnaryImmediate:
      node.foldable = 0b1;
      break;
    case Form::CompareToMask:
      node.bank = Bank::Mask;
      [[fallthrough]];
    case Form::Binary:
    case Form::BinaryImmediate:
    case Form::Blend:
    case Form::BlendByMask:
      node.foldable = 0b10;
      break;
    case Form::Commutative:
      node.foldable = 0b11;
      break;
    case Form::Accumulate:
    case Form::PermuteTwo:
      node.foldable = 0b100;
      node.tied = form == Form::Accumulate ? 0b1 : 0b11;
      break;
    case Form::FusedMultiplyAdd:
      node.foldable = node.tied = 0b111;
      break;
    case Form::ToMask:
    case Form::OnMasks:
      node.bank = Bank::Mask;
      break;
    case Form::General:
      node.takes_any_place = true;
      [[fallthrough]];
    case Form::ToGeneral:
    case Form::ToGeneralImmediate:
      node.bank = Bank::General;
      break;
    case Form::Effect:
      node.kind = Node::Kind::Effect;
      node.bank = Bank::None;
      break;
    default:
      break;
  }
  node.width =
      static_cast<uint8_t>(node.bank == Bank::General ? width : std::max(width, kLaneBytes));
  node.reads = static_cast<uint8_t>(details.reads != 0 ? details.reads : node.width);
  return node;
}

std::optional<uint64_t> Writer::known_splat(Id id, int size) const {
  const std::optional<Bytes> bytes = builder_.known_vector(id);
  if (!bytes || std::memcmp(bytes->data(), &(*bytes)[size], builder_[id].width - size) != 0) {
    return std::nullopt;
  }
  uint64_t bits = 0;
  std::memcpy(&bits, bytes->data(), size);
  return bits;
}

}  // namespace quorem::codegen::x86
