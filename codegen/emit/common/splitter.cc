#include "codegen/emit/common/splitter.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "codegen/emit/common/constant_folding.h"

namespace quorem::codegen {
namespace {

using namespace instruction;  // NOLINT(google-build-using-namespace)

int lanes_in(const Pieces& value) { return value[0].type.lanes * static_cast<int>(value.size()); }

/// The type of a comparison of `piece`.
Type mask_for(Type piece) {
  return {piece.lanes == 1 ? DType::Bool : signed_integer(itemsize(piece.dtype)), piece.lanes};
}

}  // namespace

Type Splitter::piece_of(Type type) const {
  if (type.dtype == DType::Bool && type.lanes > 1) {
    type.dtype = signed_integer(std::clamp(target_.vector_bytes / type.lanes, 1, 8));
  }
  return {type.dtype, std::min(type.lanes, target_.vector_bytes / itemsize(type.dtype))};
}

std::optional<Value> Splitter::folded(Opcode opcode, std::span<const Value> operands, Type type) {
  for (size_t k = 0; opcode == Opcode::And && k < operands.size(); ++k) {
    if (literal(operands[k]) == Literal{type.dtype, 0}) return operands[k];
    if (literal(operands[k]) == Literal::from_integer(type.dtype, -1)) return operands[1 - k];
  }
  if (!literal(operands[0])) return std::nullopt;
  if (opcode == Opcode::Select) return operands[literal(operands[0])->bits != 0 ? 1 : 2];
  if (operands.size() > 2 || !literal(operands.back())) return std::nullopt;
  const std::optional<Literal> known =
      fold(opcode, std::array{*literal(operands[0]), *literal(operands.back())}, type.dtype);
  return known ? std::optional(append(Constant{*known}, {}, type)) : std::nullopt;
}

Value Splitter::append(Action action, std::vector<Value> operands, Type type) {
  if (const auto* apply = std::get_if<Apply>(&action)) {
    if (const std::optional<Value> known = folded(apply->opcode, operands, type)) return *known;
  }
  if (std::holds_alternative<Shuffle>(action) && literal(operands[0]) &&
      literal(operands[0]) == literal(operands[1])) {
    return append(Constant{*literal(operands[0])}, {}, type);
  }
  const Value result = fresh(type);
  if (const auto* constant = std::get_if<Constant>(&action)) literals_.back() = constant->literal;
  append({std::move(action), std::move(operands), {result}});
  return result;
}

Value Splitter::integer(Type piece, int64_t value) {
  return append(Constant{Literal::from_integer(piece.dtype, value)}, {}, piece);
}

Pieces Splitter::constant(const Literal& literal, int lanes) {
  const Type piece = piece_of({literal.dtype, lanes});
  const Value value = piece.dtype == literal.dtype ? append(Constant{literal}, {}, piece)
                                                   : integer(piece, -literal.to_integer());
  return Pieces(lanes / piece.lanes, value);
}

Pieces Splitter::map(Opcode opcode, Type piece, std::span<const Pieces> operands) {
  Pieces result;
  for (size_t k = 0; k < operands[0].size(); ++k) {
    const auto repeats = [&](const Pieces& operand) { return operand[k] == operand[k - 1]; };
    if (k > 0 && std::ranges::all_of(operands, repeats)) {
      result.push_back(Value(result.back()));
      continue;
    }
    std::vector<Value> pieces;
    pieces.reserve(operands.size());
    for (const Pieces& operand : operands) pieces.push_back(operand[k]);
    result.push_back(append(Apply{opcode}, std::move(pieces), piece));
  }
  return result;
}

Value Splitter::gather(const Pieces& source, std::span<const int> lanes) {
  const int width = source[0].type.lanes;
  const auto count = static_cast<int>(lanes.size());
  std::vector<int> used;
  bool is_in_place = count == width;
  for (int k = 0; k < count; ++k) {
    if (lanes[k] < 0) continue;
    if (std::ranges::count(used, lanes[k] / width) == 0) used.push_back(lanes[k] / width);
    is_in_place &= lanes[k] % width == k;
  }
  if (used.empty()) used.push_back(0);
  if (used.size() == 1 && is_in_place) return source[used[0]];
  if (used.size() <= 2) {
    std::vector<int> picks(lanes.begin(), lanes.end());
    for (int& pick : picks) {
      if (pick >= 0) pick = (pick % width) + (pick / width == used[0] ? 0 : width);
    }
    return append(Shuffle{std::move(picks)}, {source[used[0]], source[used.back()]},
                  {source[0].type.dtype, count});
  }
  // A shuffle takes two registers: gather from each half of the sources, and then blend.
  used.resize(used.size() / 2);
  std::vector<int> first(count, -1);
  std::vector<int> second(count, -1);
  std::vector<int> blend(count, -1);
  for (int k = 0; k < count; ++k) {
    if (lanes[k] < 0) continue;
    const bool is_first = std::ranges::count(used, lanes[k] / width) > 0;
    (is_first ? first : second)[k] = lanes[k];
    blend[k] = is_first ? k : count + k;
  }
  return gather({gather(source, first), gather(source, second)}, blend);
}

Pieces Splitter::regroup(const Pieces& value, int piece_lanes) {
  if (value[0].type.lanes == piece_lanes) return value;
  // Joining pairs gives only concatenations, which are cheap everywhere.
  std::vector<int> lanes(std::min(piece_lanes, 2 * value[0].type.lanes));
  Pieces result;
  for (int first = 0; first < lanes_in(value); first += static_cast<int>(lanes.size())) {
    std::iota(lanes.begin(), lanes.end(), first);
    result.push_back(gather(value, lanes));
  }
  return regroup(result, piece_lanes);
}

Pieces Splitter::shuffle(const Pieces& first, const Pieces& second, std::span<const int> lanes) {
  const DType dtype = first[0].type.dtype;
  Pieces both = first;
  for (const Value piece : convert(second, dtype)) both.push_back(piece);
  const size_t width = piece_of({dtype, static_cast<int>(lanes.size())}).lanes;
  Pieces result;
  for (size_t lane = 0; lane < lanes.size(); lane += width) {
    result.push_back(gather(both, lanes.subspan(lane, width)));
  }
  return result;
}

Pieces Splitter::convert(const Pieces& value, DType dtype) {
  const DType from = value[0].type.dtype;
  if (from == dtype) return value;
  if (is_floating(from) != is_floating(dtype) && std::min(itemsize(from), itemsize(dtype)) < 4) {
    return convert(convert(value, DType::Int32), dtype);
  }
  const int piece_lanes = piece_of({dtype, lanes_in(value)}).lanes;
  const int lanes = std::min(piece_lanes, value[0].type.lanes);
  return regroup(map(Opcode::Convert, {dtype, lanes}, std::array{regroup(value, lanes)}),
                 piece_lanes);
}

Pieces Splitter::is_nonzero(const Pieces& value) {
  const Pieces zeros(value.size(), integer(value[0].type, 0));
  return map(Opcode::NotEqual, mask_for(value[0].type), std::array{value, zeros});
}

Value Splitter::as_lane(Value scalar, DType dtype) {
  if (scalar.type.dtype == dtype) return scalar;
  return append(Apply{Opcode::Select}, {scalar, integer({dtype}, -1), integer({dtype}, 0)},
                {dtype});
}

Pieces Splitter::select(std::vector<Pieces> operands) {
  const Type piece = operands[1][0].type;
  Pieces& condition = operands[0];
  condition = lanes_in(condition) == 1 ? Pieces(operands[1].size(), condition[0])
                                       : convert(condition, mask_for(piece).dtype);
  return map(Opcode::Select, piece, operands);
}

Pieces Splitter::build(std::span<const Pieces> scalars, Type type) {
  const Type piece = piece_of(type);
  Pieces result;
  for (; !scalars.empty(); scalars = scalars.subspan(piece.lanes)) {
    std::vector<Value> lanes;
    lanes.reserve(piece.lanes);
    for (const Pieces& scalar : scalars.first(piece.lanes)) {
      lanes.push_back(as_lane(scalar[0], piece.dtype));
    }
    result.push_back(append(Apply{Opcode::Build}, std::move(lanes), piece));
  }
  return result;
}

Pieces Splitter::apply(Opcode opcode, std::vector<Pieces> operands, Type type) {
  const Type piece = piece_of(type);
  switch (opcode) {
    case Opcode::Convert:
      return convert(operands[0], type.dtype);
    case Opcode::Bitcast:
    case Opcode::Dot:
      return map(opcode, piece, operands);
    case Opcode::Broadcast:
      return Pieces(type.lanes / piece.lanes,
                    append(Apply{opcode}, {as_lane(operands[0][0], piece.dtype)}, piece));
    case Opcode::Build:
      return build(operands, type);
    case Opcode::Any: {
      Value all = operands[0][0];
      for (const Value mask : std::span(operands[0]).subspan(1)) {
        all = append(Apply{Opcode::Or}, {all, mask}, all.type);
      }
      return {append(Apply{opcode}, {all}, type)};
    }
    default:
      break;
  }
  if (operands.size() > 1) {
    // Two masks may differ in width.
    operands.back() = convert(operands.back(), operands[operands.size() - 2][0].type.dtype);
  }
  if (opcode == Opcode::Select) return select(std::move(operands));
  const Type operand = operands[0][0].type;
  return map(opcode, is_comparison(opcode) ? mask_for(operand) : operand, operands);
}

Value Splitter::extract(const Pieces& vector, const Index& lane, Type type) {
  const Type piece = vector[0].type;
  const Index within = vector.size() == 1 ? lane : remainder(lane, piece.lanes);
  const int64_t known = lane.is_constant() ? lane.offset() / piece.lanes : 0;
  Value element = append(Extract{within}, {vector[known]}, {piece.dtype});
  for (int k = 1; k < std::ssize(vector) && !lane.is_constant(); ++k) {
    const Value is_later = append(Condition{symbolic::less_equal(k * piece.lanes, lane)}, {}, {});
    const Value later = append(Extract{within}, {vector[k]}, element.type);
    element = append(Apply{Opcode::Select}, {is_later, later, element}, element.type);
  }
  return type.dtype == DType::Bool ? is_nonzero({element})[0] : element;
}

Pieces Splitter::insert(const Pieces& vector, const Index& lane, Value scalar) {
  const Type piece = vector[0].type;
  const Value element = as_lane(scalar, piece.dtype);
  Pieces result = vector;
  if (lane.is_constant()) {
    Value& changed = result[lane.offset() / piece.lanes];
    changed = append(Insert{lane.offset() % piece.lanes}, {changed, element}, piece);
    return result;
  }
  // A blend: storing the lane and loading the vector again would defeat store forwarding.
  const Type mask = mask_for(piece);
  std::vector<Value> numbers;
  numbers.reserve(piece.lanes);
  for (int k = 0; k < piece.lanes; ++k) numbers.push_back(integer({mask.dtype}, k));
  const Value ramp = append(Apply{Opcode::Build}, std::move(numbers), mask);
  const Value elements = append(Apply{Opcode::Broadcast}, {element}, piece);
  for (int k = 0; k < std::ssize(result); ++k) {
    Index place = lane - (k * piece.lanes);
    // Clamped where a distant lane would wrap round to one of this piece's.
    if (lanes_in(vector) > INT8_MAX) place = minimum(maximum(place, -1), piece.lanes);
    const Value number = append(IndexValue{place}, {}, {mask.dtype});
    const Value wanted = append(Apply{Opcode::Broadcast}, {number}, mask);
    const Value is_wanted = append(Apply{Opcode::Equal}, {wanted, ramp}, mask);
    result[k] = append(Apply{Opcode::Select}, {is_wanted, elements, result[k]}, piece);
  }
  return result;
}

}  // namespace quorem::codegen
