#include "codegen/emit/spirv/scalars.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>
#include <utility>

namespace quorem::codegen::spirv {
namespace {

[[noreturn]] void refuse(Opcode opcode, DType dtype) {
  throw std::logic_error("SPIR-V has no " + std::string(to_string(opcode)) + " of " +
                         std::string(to_string(dtype)));
}

spv::Op logical(Opcode opcode) {
  switch (opcode) {
    case Opcode::And:
      return spv::OpLogicalAnd;
    case Opcode::Or:
      return spv::OpLogicalOr;
    case Opcode::Equal:
      return spv::OpLogicalEqual;
    case Opcode::Xor:
    case Opcode::NotEqual:
      return spv::OpLogicalNotEqual;
    default:
      refuse(opcode, DType::Bool);
  }
}

}  // namespace

Id ScalarWriter::hidden(Id value, DType dtype) {
  if (zero_ == 0 || !is_native_float(dtype)) return value;
  const bool is_single = dtype == DType::Float32;
  const Id words = is_single ? module_.type(DType::UInt32) : pair_type();
  const Id zero =
      is_single ? zero_ : module_.apply(spv::OpCompositeConstruct, words, {zero_, zero_});
  const Id bits = module_.apply(spv::OpBitcast, words, {value});
  return module_.apply(spv::OpBitcast, dtype,
                       {module_.apply(spv::OpBitwiseXor, words, {bits, zero})});
}

Id ScalarWriter::constant(const Literal& literal) {
  return hidden(module_.constant(literal), literal.dtype);
}

Id ScalarWriter::bitcast(Id value, DType from, DType to) {
  if (module_.type(from) == module_.type(to)) return value;
  return hidden(module_.apply(spv::OpBitcast, to, {value}), to);
}

Id ScalarWriter::convert(Id value, DType from, DType to) {
  if (from == DType::Float16) {
    const Id half = module_.apply(spv::OpBitcast, module_.float16_type(), {value});
    return hidden(module_.apply_exactly(spv::OpFConvert, to, {half}), to);
  }
  if (to == DType::Float16) {
    const Id half = module_.apply_exactly(spv::OpFConvert, module_.float16_type(), {value});
    return module_.apply(spv::OpBitcast, to, {half});
  }
  if (is_integer(from) && is_integer(to)) return module_.resize(value, from, to);
  if (is_integer(from)) {
    const spv::Op op = is_signed_integer(from) ? spv::OpConvertSToF : spv::OpConvertUToF;
    return hidden(module_.apply(op, to, {value}), to);
  }
  if (is_integer(to)) {
    const spv::Op op = is_signed_integer(to) ? spv::OpConvertFToS : spv::OpConvertFToU;
    return module_.apply(op, to, {value});
  }
  return module_.apply_exactly(spv::OpFConvert, to, {value});
}

Id ScalarWriter::from_words(Id pair, DType dtype) {
  if (itemsize(dtype) == 8) return module_.apply(spv::OpBitcast, dtype, {pair});
  const Id low = module_.apply(spv::OpCompositeExtract, DType::UInt32, {pair, 0});
  if (dtype == DType::Bool) return module_.apply(spv::OpINotEqual, dtype, {low, module_.number(0)});
  const DType bits = unsigned_integer(itemsize(dtype));
  return bitcast(convert(low, DType::UInt32, bits), bits, dtype);
}

Id ScalarWriter::exchange(Id value, DType dtype, int distance) {
  module_.require(Feature::Subgroups);
  const auto shuffle = [&](Id type, Id operand) {
    return module_.apply(spv::OpGroupNonUniformShuffleXor, type,
                         {module_.number(spv::ScopeSubgroup), operand, module_.number(distance)});
  };
  // Only 32-bit words can be exchanged without a further feature.
  const Id word = module_.type(DType::UInt32);
  if (itemsize(dtype) == 4) return shuffle(module_.type(dtype), value);
  if (itemsize(dtype) == 8) {
    const Id pair = module_.apply(spv::OpBitcast, pair_type(), {value});
    return module_.apply(spv::OpBitcast, dtype, {shuffle(pair_type(), pair)});
  }
  if (dtype == DType::Bool) {
    const Id bit =
        module_.apply(spv::OpSelect, word, {value, module_.number(1), module_.number(0)});
    return module_.apply(spv::OpINotEqual, dtype, {shuffle(word, bit), module_.number(0)});
  }
  const Id widened = module_.apply(spv::OpUConvert, word, {value});
  return module_.apply(spv::OpUConvert, dtype, {shuffle(word, widened)});
}

Ids ScalarWriter::regroup(const Ids& lanes, DType from, DType to) {
  const int ratio = std::max(itemsize(from) / itemsize(to), itemsize(to) / itemsize(from));
  const bool joins = itemsize(from) < itemsize(to);
  const Id group = module_.vector_type(module_.type(joins ? from : to), ratio);
  Ids results;
  for (auto lane = lanes.begin(); lane != lanes.end(); lane += joins ? ratio : 1) {
    if (joins) {
      const Ids parts(lane, lane + ratio);
      const auto known = split_.find(*lane);
      const bool is_undone =
          known != split_.end() && known->second.first == parts && is_integer(to);
      results.push_back(
          is_undone ? known->second.second
                    : module_.apply(spv::OpBitcast, to,
                                    {module_.apply(spv::OpCompositeConstruct, group, parts)}));
      continue;
    }
    const Id parts = module_.apply(spv::OpBitcast, group, {*lane});
    for (uint32_t part = 0; std::cmp_less(part, ratio); ++part) {
      results.push_back(module_.apply(spv::OpCompositeExtract, to, {parts, part}));
    }
    if (is_integer(from))
      split_[results.end()[-ratio]] = {{results.end() - ratio, results.end()}, *lane};
  }
  return results;
}

Id ScalarWriter::dot(const Ids& left, const Ids& right, Id sum, bool has_instruction) {
  if (has_instruction) {
    module_.require(Feature::Dots);
    const Id products = module_.apply(
        spv::OpSDotKHR, DType::Int32,
        {regroup(left, DType::Int8, DType::Int32)[0], regroup(right, DType::Int8, DType::Int32)[0],
         spv::PackedVectorFormatPackedVectorFormat4x8BitKHR});
    return module_.apply(spv::OpIAdd, DType::Int32, {sum, products});
  }
  for (size_t k = 0; k < left.size(); ++k) {
    sum = apply_to_integers(Opcode::MultiplyAdd,
                            {convert(left[k], DType::Int8, DType::Int32),
                             convert(right[k], DType::Int8, DType::Int32), sum},
                            DType::Int32);
  }
  return sum;
}

Id ScalarWriter::apply(Opcode opcode, const Ids& operands, DType dtype, DType result) {
  switch (opcode) {
    case Opcode::Select:
      return module_.apply(spv::OpSelect, dtype, operands);
    case Opcode::Convert:
      return convert(operands[0], dtype, result);
    case Opcode::Bitcast:
      return bitcast(operands[0], dtype, result);
    default:
      if (dtype == DType::Bool) return module_.apply(logical(opcode), dtype, operands);
      return is_native_float(dtype) ? apply_to_floats(opcode, operands, dtype)
                                    : apply_to_integers(opcode, operands, dtype);
  }
}

Id ScalarWriter::spoiled(Id result, Id seed, DType dtype, int ulps) {
  if (!is_inexact_) return result;
  const DType word = unsigned_integer(itemsize(dtype));
  const auto with = [&](spv::Op op, Id left, int64_t right) {
    return module_.apply(op, word, {left, module_.number(right, word)});
  };
  const int places = fraction_bits(dtype);
  const Id bits = module_.apply(spv::OpBitcast, word, {result});
  Id error = with(spv::OpIMul, module_.apply(spv::OpBitcast, word, {seed}), 0x2545f491);
  error = with(spv::OpUMod, with(spv::OpShiftRightLogical, error, places), (2 * ulps) + 1);
  error = with(spv::OpShiftLeftLogical, with(spv::OpISub, error, ulps),
               places - fraction_bits(DType::Float32));
  const int exponents = 2 * (exponent_bias(dtype) + 1);
  const Id exponent =
      with(spv::OpBitwiseAnd, with(spv::OpShiftRightLogical, bits, places), exponents - 1);
  const Id is_normal =
      module_.apply(spv::OpULessThan, DType::Bool,
                    {with(spv::OpISub, exponent, 2), module_.number(exponents - 4, word)});
  const Id moved = module_.apply(spv::OpIAdd, word, {bits, error});
  return module_.apply(spv::OpBitcast, dtype,
                       {module_.apply(spv::OpSelect, word, {is_normal, moved, bits})});
}

Id ScalarWriter::divide(Id dividend, Id divisor, DType dtype) {
  const Id quotient = module_.apply_exactly(spv::OpFDiv, dtype, {dividend, divisor});
  if (!is_inexact_) return quotient;
  // Vulkan defines it only where the divisor and its reciprocal are both normal.
  const Id size = module_.extended(GLSLstd450FAbs, dtype, {divisor});
  const auto power = [&](int exponent) {
    return module_.constant(Literal::from_double(dtype, std::ldexp(1, exponent)));
  };
  const int bias = exponent_bias(dtype);
  const Id is_defined =
      module_.apply(spv::OpLogicalAnd, DType::Bool,
                    {apply_to_floats(Opcode::LessEqual, {power(1 - bias), size}, dtype),
                     apply_to_floats(Opcode::LessEqual, {size, power(bias - 1)}, dtype)});
  return module_.apply(spv::OpSelect, dtype,
                       {is_defined, spoiled(quotient, divisor, dtype, 2), power(0)});
}

Id ScalarWriter::apply_to_floats(Opcode opcode, const Ids& operands, DType dtype) {
  const auto compare = [&](spv::Op op) { return module_.apply_exactly(op, DType::Bool, operands); };
  // FMin and FMax are undefined on NaN.
  const auto choose = [&](spv::Op op) {
    return module_.apply_exactly(spv::OpSelect, dtype, {compare(op), operands[0], operands[1]});
  };
  switch (opcode) {
    case Opcode::Add:
      return module_.apply_exactly(spv::OpFAdd, dtype, operands);
    case Opcode::Subtract:
      return module_.apply_exactly(spv::OpFSub, dtype, {operands[0], hidden(operands[1], dtype)});
    case Opcode::Multiply:
      return module_.apply_exactly(spv::OpFMul, dtype, operands);
    case Opcode::Divide:
      return divide(operands[0], operands[1], dtype);
    case Opcode::MultiplyAdd:
      return module_.extended(GLSLstd450Fma, dtype, operands);
    case Opcode::SquareRoot:
      // Vulkan allows the error of a reciprocal square root, and then that of a division.
      return spoiled(module_.extended(GLSLstd450Sqrt, dtype, operands), operands[0], dtype, 4);
    case Opcode::Min:
      return choose(spv::OpFOrdLessThan);
    case Opcode::Max:
      return choose(spv::OpFOrdGreaterThan);
    case Opcode::Equal:
      return compare(spv::OpFOrdEqual);
    case Opcode::NotEqual:
      return compare(spv::OpFUnordNotEqual);
    case Opcode::Less:
      return compare(spv::OpFOrdLessThan);
    case Opcode::LessEqual:
      return compare(spv::OpFOrdLessThanEqual);
    default:
      refuse(opcode, dtype);
  }
}

Id ScalarWriter::apply_to_integers(Opcode opcode, const Ids& operands, DType dtype) {
  const bool is_signed = is_signed_integer(dtype);
  const auto compute = [&](spv::Op op) { return module_.apply(op, dtype, operands); };
  const auto compare = [&](spv::Op op) { return module_.apply(op, DType::Bool, operands); };
  switch (opcode) {
    case Opcode::Add:
      return compute(spv::OpIAdd);
    case Opcode::Subtract:
      return compute(spv::OpISub);
    case Opcode::Multiply:
      return compute(spv::OpIMul);
    case Opcode::Divide:
      return compute(spv::OpUDiv);
    case Opcode::MultiplyAdd: {
      const Id product = module_.apply(spv::OpIMul, dtype, {operands[0], operands[1]});
      return module_.apply(spv::OpIAdd, dtype, {product, operands[2]});
    }
    case Opcode::Min:
      return module_.extended(is_signed ? GLSLstd450SMin : GLSLstd450UMin, dtype, operands);
    case Opcode::Max:
      return module_.extended(is_signed ? GLSLstd450SMax : GLSLstd450UMax, dtype, operands);
    case Opcode::And:
      return compute(spv::OpBitwiseAnd);
    case Opcode::Or:
      return compute(spv::OpBitwiseOr);
    case Opcode::Xor:
      return compute(spv::OpBitwiseXor);
    case Opcode::ShiftLeft:
      return compute(spv::OpShiftLeftLogical);
    case Opcode::ShiftRight:
      return compute(is_signed ? spv::OpShiftRightArithmetic : spv::OpShiftRightLogical);
    case Opcode::Equal:
      return compare(spv::OpIEqual);
    case Opcode::NotEqual:
      return compare(spv::OpINotEqual);
    case Opcode::Less:
      return compare(is_signed ? spv::OpSLessThan : spv::OpULessThan);
    case Opcode::LessEqual:
      return compare(is_signed ? spv::OpSLessThanEqual : spv::OpULessThanEqual);
    default:
      refuse(opcode, dtype);
  }
}

}  // namespace quorem::codegen::spirv
