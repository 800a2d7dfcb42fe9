#include "codegen/emit/c/c_registers.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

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

Type mask_for(Type piece) { return {signed_integer(itemsize(piece.dtype)), piece.lanes}; }
int whole_lanes(DType dtype) { return Prelude::kWholeBytes / itemsize(dtype); }
const char* float_suffix(Type type) { return type.dtype == DType::Float32 ? "f" : ""; }

/// The text of the first operand of arithmetic, cast so that overflow wraps. Clang lets a scalar
/// integer wrap only if it is unsigned, or by a flag that exported C is not built with.
std::string wrapping(Type piece, Prelude& prelude) {
  const DType wide = unsigned_integer(std::max(itemsize(piece.dtype), 4));
  const bool wraps = piece.lanes > 1 || is_floating(piece.dtype) || piece.dtype == wide;
  return wraps ? "$0" : "(" + prelude.type({wide}) + ")$0";
}

}  // namespace

Registers RegisterWriter::layout(Type type) const {
  const int register_bytes = prelude_.target().vector_bytes;
  DType dtype = type.dtype;
  if (dtype == DType::Bool && type.lanes > 1) {
    dtype = signed_integer(std::clamp(register_bytes / type.lanes, 1, 8));
  } else if (dtype == DType::Bool || is_half(dtype)) {
    dtype = unsigned_integer(itemsize(dtype));
  }
  const int lanes = std::min(type.lanes, register_bytes / itemsize(dtype));
  return {{dtype, lanes}, std::vector<std::string>(type.lanes / lanes)};
}

Registers RegisterWriter::map(Type piece, const std::string& pattern,
                              const std::vector<Registers>& operands) {
  Registers result{piece, {}};
  for (size_t k = 0; k < operands[0].pieces.size(); ++k) {
    const auto operand = [&](size_t n) { return n < operands.size() ? operands[n].pieces[k] : ""; };
    result.pieces.push_back(
        writer_.let(piece, Substitute(pattern, operand(0), operand(1), operand(2))));
  }
  return result;
}

std::string RegisterWriter::resize(const std::string& name, Type piece, int lanes) {
  if (lanes == piece.lanes) return name;
  if (lanes == 1) return writer_.let({piece.dtype}, name + "[0]");
  if (piece.lanes == 1) return broadcast(name, {piece.dtype, lanes}).pieces[0];
  std::vector<int> picks(lanes);
  for (int lane = 0; lane < lanes; ++lane) picks[lane] = lane % piece.lanes;
  return gather_piece({piece, {name}}, picks);
}

template <typename Name>
Registers RegisterWriter::call(DType result, int least_lanes, const Name& name,
                               std::vector<Registers> operands) {
  const Type narrow = operands[0].piece;
  const int lanes = std::max(narrow.lanes, least_lanes);
  std::string arguments;
  for (size_t k = 0; k < operands.size(); ++k) {
    for (std::string& piece : operands[k].pieces) piece = resize(piece, narrow, lanes);
    arguments += StrCat(k == 0 ? "$" : ", $", k);
  }
  Registers wide =
      map({result, lanes}, name(Type{narrow.dtype, lanes}) + "(" + arguments + ")", operands);
  for (std::string& piece : wide.pieces) piece = resize(piece, wide.piece, narrow.lanes);
  return {{result, narrow.lanes}, std::move(wide.pieces)};
}

std::string RegisterWriter::gather_piece(const Registers& source, const std::vector<int>& lanes) {
  const int width = source.piece.lanes;
  const auto count = static_cast<int>(lanes.size());
  std::vector<int> sources;
  bool is_in_place = count == width;
  for (int k = 0; k < count; ++k) {
    if (lanes[k] < 0) continue;
    if (std::ranges::count(sources, lanes[k] / width) == 0) sources.push_back(lanes[k] / width);
    is_in_place &= lanes[k] % width == k;
  }
  if (sources.empty()) sources.push_back(0);
  if (sources.size() == 1 && is_in_place) return source.pieces[sources[0]];

  if (sources.size() <= 2) {
    std::vector<int> picks = lanes;
    for (int& pick : picks) {
      if (pick >= 0) pick = (pick % width) + (pick / width == sources[0] ? 0 : width);
    }
    const std::string both = source.pieces[sources[0]] + ", " + source.pieces[sources.back()];
    std::vector<int> in_order(size_t{2} * width);
    std::iota(in_order.begin(), in_order.end(), 0);
    const bool joins = picks == in_order && size_in_bytes(source.piece) >= Prelude::kWholeBytes;
    return writer_.let(
        {source.piece.dtype, count},
        joins ? Substitute("$0($1)", prelude_.join(source.piece), both)
              : Substitute("__builtin_shufflevector($0, $1)", both, StrJoin(picks, ", ")));
  }
  // A shuffle takes two registers: gather each half of the sources, then blend.
  sources.resize(sources.size() / 2);
  std::vector<int> first(count, -1);
  std::vector<int> second(count, -1);
  std::vector<int> blend(count, -1);
  for (int k = 0; k < count; ++k) {
    if (lanes[k] < 0) continue;
    const bool is_first = std::ranges::count(sources, lanes[k] / width) > 0;
    (is_first ? first : second)[k] = lanes[k];
    blend[k] = is_first ? k : count + k;
  }
  const Registers halves{{source.piece.dtype, count},
                         {gather_piece(source, first), gather_piece(source, second)}};
  return gather_piece(halves, blend);
}

Registers RegisterWriter::gather(const Registers& source, const std::vector<int>& lanes,
                                 int piece_lanes) {
  Registers result{{source.piece.dtype, piece_lanes}, {}};
  for (auto first = lanes.begin(); first != lanes.end(); first += piece_lanes) {
    result.pieces.push_back(gather_piece(source, {first, first + piece_lanes}));
  }
  return result;
}

Registers RegisterWriter::regroup(const Registers& value, int piece_lanes) {
  if (value.piece.lanes == piece_lanes) return value;
  // Joining pairs gives only concatenations, which compilers do well.
  const int step = std::min(piece_lanes, 2 * value.piece.lanes);
  std::vector<int> lanes(value.lanes());
  std::iota(lanes.begin(), lanes.end(), 0);
  return regroup(gather(value, lanes, step), piece_lanes);
}

Registers RegisterWriter::shuffle(const Registers& first, const Registers& second,
                                  const std::vector<int>& lanes) {
  Registers both = first;
  for (const std::string& piece : convert(second, first.piece.dtype).pieces) {
    both.pieces.push_back(piece);
  }
  return gather(both, lanes,
                layout({first.piece.dtype, static_cast<int>(lanes.size())}).piece.lanes);
}

Registers RegisterWriter::convert(const Registers& value, DType dtype) {
  const DType from = value.piece.dtype;
  if (from == dtype) return value;
  if (value.lanes() == 1) return map({dtype}, "(" + prelude_.type({dtype}) + ")$0", {value});
  if (is_floating(from) != is_floating(dtype) && std::min(itemsize(from), itemsize(dtype)) < 4) {
    return convert(convert(value, DType::Int32), dtype);
  }
  const int piece_lanes = layout({dtype, value.lanes()}).piece.lanes;
  const Registers parts = regroup(value, std::min(piece_lanes, value.piece.lanes));
  return regroup(
      map({dtype, parts.piece.lanes}, prelude_.convert(parts.piece, dtype) + "($0)", {parts}),
      piece_lanes);
}

Registers RegisterWriter::convert_float16(const Registers& value, DType dtype) {
  if (!converts_float16(prelude_.target())) {
    throw std::logic_error("this target has no instruction that converts float16");
  }
  const Type piece = layout({dtype, value.lanes()}).piece;
  const auto name = [&](Type from) { return prelude_.convert_float16(from); };
  return regroup(call(piece.dtype, prelude_.float16_lanes(), name,
                      {regroup(value, std::min(piece.lanes, value.piece.lanes))}),
                 piece.lanes);
}

Registers RegisterWriter::bitcast(const Registers& value, Type type) {
  const Type piece = layout(type).piece;
  if (piece == value.piece) return value;
  if (type.lanes == 1 && (is_floating(piece.dtype) || is_floating(value.piece.dtype))) {
    return map(piece, prelude_.bitcast(value.piece.dtype, piece.dtype) + "($0)", {value});
  }
  return map(piece, "(" + prelude_.type(piece) + ")$0", {value});
}

Registers RegisterWriter::constant(const Literal& literal, int lanes) {
  const std::string text = literal_text(literal, prelude_);
  if (lanes == 1) return {layout({literal.dtype}).piece, {text}};
  return broadcast(text, {literal.dtype, lanes});
}

Registers RegisterWriter::broadcast(const std::string& scalar, Type type) {
  Registers result = layout(type);
  const char* sign = type.dtype == DType::Bool ? "-" : "";
  std::ranges::fill(result.pieces, writer_.let(result.piece, StrCat(prelude_.splat(result.piece),
                                                                    "(", sign, scalar, ")")));
  return result;
}

Registers RegisterWriter::build(const std::vector<Registers>& scalars, Type type) {
  Registers result = layout(type);
  auto scalar = scalars.begin();
  for (std::string& piece : result.pieces) {
    std::vector<std::string> lanes(result.piece.lanes, type.dtype == DType::Bool ? "-" : "");
    for (std::string& lane : lanes) lane += (scalar++)->pieces[0];
    piece = writer_.let(result.piece, "{" + StrJoin(lanes, ", ") + "}");
  }
  return result;
}

Registers RegisterWriter::compare(const std::string& symbol,
                                  const std::vector<Registers>& operands) {
  const std::string comparison = "$0 " + symbol + " $1";
  if (operands[0].lanes() == 1) return map({DType::UInt8}, comparison, operands);
  const Type mask = mask_for(operands[0].piece);
  return map(mask, StrCat("(", prelude_.type(mask), ")(", comparison, ")"), operands);
}

Registers RegisterWriter::select(std::vector<Registers> operands) {
  const Type piece = operands[1].piece;
  Registers& condition = operands[0];
  if (condition.lanes() == 1) {
    condition.pieces.assign(operands[1].pieces.size(), std::string(condition.pieces[0]));
    return map(piece, "$0 ? $1 : $2", operands);
  }
  condition = convert(condition, mask_for(piece).dtype);
  return map(piece, prelude_.select(piece) + "($0, $1, $2)", operands);
}

Registers RegisterWriter::extremum(Opcode opcode, const std::vector<Registers>& operands) {
  const Type piece = operands[0].piece;
  if (piece.lanes == 1) return map(piece, "$0 " + symbol_of(opcode) + " $1 ? $0 : $1", operands);
  if (is_floating(piece.dtype)) {
    const auto name = [&](Type vector) { return prelude_.extremum(opcode, vector); };
    return call(piece.dtype, whole_lanes(piece.dtype), name, operands);
  }
  return select({compare(symbol_of(opcode), operands), operands[0], operands[1]});
}

Registers RegisterWriter::multiply_add(const std::vector<Registers>& operands, bool to_total) {
  const Type piece = operands[0].piece;
  if (!is_floating(piece.dtype) || !prelude_.target().fused_multiply_add) {
    return map(piece, wrapping(piece, prelude_) + " * $1 + $2", operands);
  }
  if (piece.lanes == 1)
    return map(piece, StrCat("__builtin_fma", float_suffix(piece), "($0, $1, $2)"), operands);
  const auto name = [&](Type vector) {
    return to_total ? prelude_.accumulate(vector) : prelude_.fused_multiply_add(vector);
  };
  return call(piece.dtype, whole_lanes(piece.dtype), name, operands);
}

Registers RegisterWriter::square_root(const Registers& value) {
  const Type piece = value.piece;
  if (piece.lanes == 1) return map(piece, prelude_.square_root(piece) + "($0)", {value});
  const auto name = [&](Type vector) { return prelude_.square_root(vector); };
  return call(piece.dtype, whole_lanes(piece.dtype), name, {value});
}

Registers RegisterWriter::any(const Registers& mask) {
  const std::string all = mask.pieces.size() == 1
                              ? mask.pieces[0]
                              : writer_.let(mask.piece, StrJoin(mask.pieces, " | "));
  return map({DType::UInt8}, prelude_.any(mask.piece) + "($0)", {{mask.piece, {all}}});
}

Registers RegisterWriter::apply(Opcode opcode, std::vector<Registers> operands, DType source,
                                Type type) {
  if (opcode == Opcode::Dot) {
    const Type sum = operands[2].piece;
    return map(sum, prelude_.dot(operands[0].piece.dtype, sum) + "($0, $1, $2)", operands);
  }
  if (opcode != Opcode::Build && operands.size() > 1) {
    // Two masks may differ in width.
    operands.back() = convert(operands.back(), operands[operands.size() - 2].piece.dtype);
  }
  switch (opcode) {
    case Opcode::Add:
    case Opcode::Subtract:
    case Opcode::Multiply:
    case Opcode::ShiftLeft:
      return map(operands[0].piece,
                 StrCat(wrapping(operands[0].piece, prelude_), " ", symbol_of(opcode), " $1"),
                 operands);
    case Opcode::MultiplyAdd:
      return multiply_add(operands);
    case Opcode::SquareRoot:
      return square_root(operands[0]);
    case Opcode::Min:
    case Opcode::Max:
      return extremum(opcode, operands);
    case Opcode::Select:
      return select(std::move(operands));
    case Opcode::Convert:
      return is_half(source) || is_half(type.dtype) ? convert_float16(operands[0], type.dtype)
                                                    : convert(operands[0], type.dtype);
    case Opcode::Bitcast:
      return bitcast(operands[0], type);
    case Opcode::Broadcast:
      return broadcast(operands[0].pieces[0], type);
    case Opcode::Build:
      return build(operands, type);
    case Opcode::Any:
      return any(operands[0]);
    default:
      return is_comparison(opcode)
                 ? compare(symbol_of(opcode), operands)
                 : map(operands[0].piece, "$0 " + symbol_of(opcode) + " $1", operands);
  }
}

std::string RegisterWriter::spill(const Registers& vector) {
  std::string name = writer_.fresh_name();
  writer_.line(Substitute("union { $0 pieces[$1]; $2 lanes[$3]; } $4 = {{$5}};",
                          prelude_.type(vector.piece), vector.pieces.size(),
                          prelude_.type({vector.piece.dtype}), vector.lanes(), name,
                          StrJoin(vector.pieces, ", ")));
  return name;
}

Registers RegisterWriter::extract(const Registers& vector, const Index& lane, Type type) {
  const int width = vector.piece.lanes;
  std::string element;
  if (lane.is_constant()) {
    element = StrCat(vector.pieces[lane.offset() / width], "[", lane.offset() % width, "]");
  } else {
    element = spill(vector);
    element += ".lanes[" + writer_.print(lane) + "]";
  }
  const Type piece = layout(type).piece;
  return {piece, {writer_.let(piece, type.dtype == DType::Bool ? element + " != 0" : element)}};
}

Registers RegisterWriter::insert(const Registers& vector, const Index& lane,
                                 const std::string& scalar, Type type) {
  const int width = vector.piece.lanes;
  const std::string element = (type.dtype == DType::Bool ? "-" : "") + scalar;
  Registers result = vector;
  if (lane.is_constant()) {
    std::string& piece = result.pieces[lane.offset() / width];
    piece = writer_.let(vector.piece, piece);
    writer_.line(Substitute("$0[$1] = $2;", piece, lane.offset() % width, element));
    return result;
  }
  const std::string spilled = spill(vector);
  writer_.line(Substitute("$0.lanes[$1] = $2;", spilled, writer_.print(lane), element));
  for (size_t k = 0; k < result.pieces.size(); ++k) {
    result.pieces[k] = writer_.let(vector.piece, Substitute("$0.pieces[$1]", spilled, k));
  }
  return result;
}

}  // namespace quorem::codegen
