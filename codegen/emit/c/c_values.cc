#include "codegen/emit/c/c_values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"

namespace quorem::codegen {
namespace {

using absl::StrCat;
using absl::StrJoin;
using absl::Substitute;

std::string symbol_of(Opcode opcode) {
  switch (opcode) {
    case Opcode::Add:
      return "+";
    case Opcode::Subtract:
      return "-";
    case Opcode::Multiply:
      return "*";
    case Opcode::Divide:
      return "/";
    case Opcode::And:
      return "&";
    case Opcode::Or:
      return "|";
    case Opcode::Xor:
      return "^";
    case Opcode::ShiftLeft:
      return "<<";
    case Opcode::ShiftRight:
      return ">>";
    case Opcode::Equal:
      return "==";
    case Opcode::NotEqual:
      return "!=";
    case Opcode::Less:
    case Opcode::Min:
      return "<";
    case Opcode::LessEqual:
      return "<=";
    case Opcode::Max:
      return ">";
    default:
      throw std::logic_error(std::string(to_string(opcode)) + " is not an operator of C");
  }
}

std::string integer_text(const Literal& literal) {
  const int size = itemsize(literal.dtype);
  const std::string length = size == 8 ? "LL" : "";
  if (!is_signed_integer(literal.dtype)) {
    const std::string suffix = size >= 4 ? "U" + length : "";
    return literal.bits < 256 ? StrCat(literal.bits, suffix)
                              : StrCat("0x", absl::Hex(literal.bits), suffix);
  }
  const int64_t value = literal.to_integer();
  // C reads the least integer as the negation of one that is too large.
  const bool is_least = literal.bits == uint64_t{1} << (8 * size - 1);
  if (is_least) return StrCat("(", value + 1, length, " - 1)");
  return value < 0 ? StrCat("(", value, length, ")") : StrCat(value, length);
}

std::string literal_text(const Literal& literal, Prelude& prelude) {
  if (!is_floating(literal.dtype) || is_half(literal.dtype)) return integer_text(literal);
  const double value = literal.to_double();
  if (std::isnan(value)) {
    const Literal bits{unsigned_integer(itemsize(literal.dtype)), literal.bits};
    return StrCat(prelude.bitcast(bits.dtype, literal.dtype), "(", integer_text(bits), ")");
  }
  const char* suffix = literal.dtype == DType::Float32 ? "f" : "";
  const std::string text = std::isinf(value)
                               ? StrCat(value < 0 ? "-" : "", "__builtin_inf", suffix, "()")
                               : to_string(literal) + suffix;
  return std::signbit(value) ? "(" + text + ")" : text;
}

Type mask_for(Type type) { return {signed_integer(itemsize(type.dtype)), type.lanes}; }
int whole_lanes(DType dtype) { return Prelude::kWholeBytes / itemsize(dtype); }
const char* float_suffix(Type type) { return type.dtype == DType::Float32 ? "f" : ""; }

/// The text of the first operand of arithmetic, cast so that overflow wraps. Clang lets a scalar
/// integer wrap only if it is unsigned, or by a flag that exported C is not built with.
std::string wrapping(Type type, Prelude& prelude) {
  const DType wide = unsigned_integer(std::max(itemsize(type.dtype), 4));
  const bool wraps = type.lanes > 1 || is_floating(type.dtype) || type.dtype == wide;
  return wraps ? "$0" : "(" + prelude.type({wide}) + ")$0";
}

}  // namespace

std::string ValueWriter::let(Type type, const std::string& pattern,
                             std::span<const Named> operands) {
  const auto operand = [&](size_t k) { return k < operands.size() ? operands[k].name : ""; };
  return writer_.let(type, Substitute(pattern, operand(0), operand(1), operand(2)));
}

std::string ValueWriter::resize(const Named& value, int lanes) {
  const Type type = value.type;
  if (lanes == type.lanes) return value.name;
  if (lanes == 1) return writer_.let({type.dtype}, value.name + "[0]");
  if (type.lanes == 1) return broadcast(value.name, {type.dtype, lanes});
  std::vector<int> picks(lanes);
  for (int lane = 0; lane < lanes; ++lane) picks[lane] = lane % type.lanes;
  return shuffle(value, value, picks);
}

template <typename Name>
std::string ValueWriter::call(DType result, int least_lanes, const Name& name,
                              std::span<const Named> operands) {
  const Type narrow = operands[0].type;
  const Type wide{result, std::max(narrow.lanes, least_lanes)};
  std::vector<std::string> arguments;
  for (const Named& operand : operands) arguments.push_back(resize(operand, wide.lanes));
  const std::string helper = name(Type{narrow.dtype, wide.lanes});
  return resize({wide, writer_.let(wide, StrCat(helper, "(", StrJoin(arguments, ", "), ")"))},
                narrow.lanes);
}

std::string ValueWriter::shuffle(const Named& first, const Named& second,
                                 const std::vector<int>& lanes) {
  const std::string both = first.name + ", " + second.name;
  std::vector<int> in_order(size_t{2} * first.type.lanes);
  std::iota(in_order.begin(), in_order.end(), 0);
  const bool joins = lanes == in_order && size_in_bytes(first.type) >= Prelude::kWholeBytes;
  return writer_.let(
      {first.type.dtype, static_cast<int>(lanes.size())},
      joins ? Substitute("$0($1)", prelude_.join(first.type), both)
            : Substitute("__builtin_shufflevector($0, $1)", both, StrJoin(lanes, ", ")));
}

std::string ValueWriter::convert(const Named& value, Type type) {
  if (is_half(value.type.dtype) || is_half(type.dtype)) {
    if (!converts_float16(prelude_.target())) {
      throw std::logic_error("this target has no instruction that converts float16");
    }
    const auto name = [&](Type from) { return prelude_.convert_float16(from); };
    return call(type.dtype, prelude_.float16_lanes(), name, {&value, 1});
  }
  if (type.lanes == 1) return let(type, "(" + prelude_.type(type) + ")$0", {&value, 1});
  return let(type, prelude_.convert(value.type, type.dtype) + "($0)", {&value, 1});
}

std::string ValueWriter::bitcast(const Named& value, Type type) {
  if (prelude_.type(type) == prelude_.type(value.type)) return value.name;
  if (type.lanes == 1 && (is_native_float(type.dtype) || is_native_float(value.type.dtype))) {
    return let(type, prelude_.bitcast(value.type.dtype, type.dtype) + "($0)", {&value, 1});
  }
  // A constant's text may have a wider type than its dtype, and a cast to a vector keeps the size.
  const bool spreads = value.type.lanes == 1 && type.lanes > 1;
  const std::string own = spreads ? "(" + prelude_.type(value.type) + ")" : "";
  return let(type, "(" + prelude_.type(type) + ")" + own + "$0", {&value, 1});
}

std::string ValueWriter::constant(const Literal& literal, int lanes) {
  const std::string text = literal_text(literal, prelude_);
  return lanes == 1 ? text : broadcast(text, {literal.dtype, lanes});
}

std::string ValueWriter::broadcast(const std::string& scalar, Type type) {
  return writer_.let(type, StrCat(prelude_.splat(type), "(", scalar, ")"));
}

std::string ValueWriter::compare(Opcode opcode, std::span<const Named> operands) {
  const std::string comparison = "$0 " + symbol_of(opcode) + " $1";
  if (operands[0].type.lanes == 1) return let({DType::Bool}, comparison, operands);
  const Type mask = mask_for(operands[0].type);
  return let(mask, StrCat("(", prelude_.type(mask), ")(", comparison, ")"), operands);
}

std::string ValueWriter::select(std::span<const Named> operands) {
  const Type type = operands[1].type;
  if (operands[0].type.lanes == 1) return let(type, "$0 ? $1 : $2", operands);
  return let(type, prelude_.select(type) + "($0, $1, $2)", operands);
}

std::string ValueWriter::extremum(Opcode opcode, std::span<const Named> operands) {
  const Type type = operands[0].type;
  if (type.lanes == 1) return let(type, "$0 " + symbol_of(opcode) + " $1 ? $0 : $1", operands);
  if (is_floating(type.dtype)) {
    const auto name = [&](Type vector) { return prelude_.extremum(opcode, vector); };
    return call(type.dtype, whole_lanes(type.dtype), name, operands);
  }
  return select(
      std::array{Named{mask_for(type), compare(opcode, operands)}, operands[0], operands[1]});
}

std::string ValueWriter::multiply_add(std::span<const Named> operands, bool to_total) {
  const Type type = operands[0].type;
  if (!is_floating(type.dtype) || !prelude_.target().fused_multiply_add) {
    return let(type, wrapping(type, prelude_) + " * $1 + $2", operands);
  }
  if (type.lanes == 1) {
    return let(type, StrCat("__builtin_fma", float_suffix(type), "($0, $1, $2)"), operands);
  }
  const auto name = [&](Type vector) {
    return to_total ? prelude_.accumulate(vector) : prelude_.fused_multiply_add(vector);
  };
  return call(type.dtype, whole_lanes(type.dtype), name, operands);
}

std::string ValueWriter::square_root(const Named& value) {
  const Type type = value.type;
  const auto name = [&](Type operand) { return prelude_.square_root(operand); };
  return call(type.dtype, type.lanes == 1 ? 1 : whole_lanes(type.dtype), name, {&value, 1});
}

std::string ValueWriter::apply(Opcode opcode, std::span<const Named> operands, Type type) {
  const Named& first = operands[0];
  switch (opcode) {
    case Opcode::Add:
    case Opcode::Subtract:
    case Opcode::Multiply:
    case Opcode::ShiftLeft:
      return let(type, StrCat(wrapping(type, prelude_), " ", symbol_of(opcode), " $1"), operands);
    case Opcode::MultiplyAdd:
      return multiply_add(operands);
    case Opcode::SquareRoot:
      return square_root(first);
    case Opcode::Min:
    case Opcode::Max:
      return extremum(opcode, operands);
    case Opcode::Select:
      return select(operands);
    case Opcode::Convert:
      return convert(first, type);
    case Opcode::Bitcast:
      return bitcast(first, type);
    case Opcode::Broadcast:
      return broadcast(first.name, type);
    case Opcode::Build: {
      const auto name = [](std::string* text, const Named& scalar) { *text += scalar.name; };
      return writer_.let(type, "{" + StrJoin(operands, ", ", name) + "}");
    }
    case Opcode::Dot:
      return let(type, prelude_.dot(first.type.dtype, type) + "($0, $1, $2)", operands);
    case Opcode::Lookup:
      return let(type, prelude_.lookup(type) + "($0, $1)", operands);
    case Opcode::Any:
      return let(type, prelude_.any(first.type) + "($0)", operands);
    default:
      return is_comparison(opcode) ? compare(opcode, operands)
                                   : let(type, "$0 " + symbol_of(opcode) + " $1", operands);
  }
}

}  // namespace quorem::codegen
