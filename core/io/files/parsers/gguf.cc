#include "core/io/files/parsers/gguf.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>
#include <utility>

namespace quorem::files {
namespace {

constexpr size_t kLongestName = 65535;
constexpr int kMostNesting = 32;
constexpr int64_t kDefaultAlignment = 32;

struct TensorType {
  uint32_t number;
  std::string_view name;
  uint64_t block_elements;
  uint64_t block_bytes;
  std::optional<DType> dtype;
};

/// Every type that GGUF defines, so that a tensor that cannot be decoded still has a size. The
/// parser links to nothing else, so it repeats the sizes that BlockFormat knows.
constexpr TensorType kTensorTypes[] = {
    {0, "F32", 1, 4, DType::Float32},
    {1, "F16", 1, 2, DType::Float16},
    {2, "Q4_0", 32, 18},
    {3, "Q4_1", 32, 20},
    {6, "Q5_0", 32, 22},
    {7, "Q5_1", 32, 24},
    {8, "Q8_0", 32, 34},
    {9, "Q8_1", 32, 36},
    {10, "Q2_K", 256, 84},
    {11, "Q3_K", 256, 110},
    {12, "Q4_K", 256, 144},
    {13, "Q5_K", 256, 176},
    {14, "Q6_K", 256, 210},
    {15, "Q8_K", 256, 292},
    {16, "IQ2_XXS", 256, 66},
    {17, "IQ2_XS", 256, 74},
    {18, "IQ3_XXS", 256, 98},
    {19, "IQ1_S", 256, 50},
    {20, "IQ4_NL", 32, 18},
    {21, "IQ3_S", 256, 110},
    {22, "IQ2_S", 256, 82},
    {23, "IQ4_XS", 256, 136},
    {24, "I8", 1, 1, DType::Int8},
    {25, "I16", 1, 2, DType::Int16},
    {26, "I32", 1, 4, DType::Int32},
    {27, "I64", 1, 8, DType::Int64},
    {28, "F64", 1, 8, DType::Float64},
    {29, "IQ1_M", 256, 56},
    {30, "BF16", 1, 2, DType::BFloat16},
    {34, "TQ1_0", 256, 54},
    {35, "TQ2_0", 256, 66},
    {39, "MXFP4", 32, 17},
    {40, "NVFP4", 64, 36},
    {41, "Q1_0", 128, 18},
};

/// In the file's numbering.
enum class ValueType : uint32_t {
  UInt8,
  Int8,
  UInt16,
  Int16,
  UInt32,
  Int32,
  Float32,
  Bool,
  String,
  Array,
  UInt64,
  Int64,
  Float64,
};

/// The fewest bytes that a value of the type takes. It is exact for a number.
size_t least_bytes(ValueType type) {
  constexpr size_t kBytes[] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};
  return kBytes[static_cast<size_t>(type)];
}

/// Reads fields in turn, and never past the end.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }
  /// What is being read, for errors.
  const std::string& place() const { return place_; }
  void enter(std::string place) { place_ = std::move(place); }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) refuse_overrun(message("a field of ", count, " bytes"));
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class Number>
  Number number() {
    Number value;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  /// Reads a count of items of at least `bytes_each`, and refuses more than the file could hold.
  uint64_t count(std::string_view things, size_t bytes_each) {
    const auto found = number<uint64_t>();
    if (found > rest_.size() / bytes_each)
      refuse_overrun(message("a count of ", found, " ", things));
    return found;
  }

  std::string_view string() { return take(number<uint64_t>()); }

  ValueType value_type() {
    const auto found = number<uint32_t>();
    if (found > static_cast<uint32_t>(ValueType::Float64)) {
      refuse(place_, " has the unknown value type ", found);
    }
    return static_cast<ValueType>(found);
  }

  /// A key or a tensor's name, which must not be among those `seen`.
  std::string name(std::string_view kind, uint64_t position,
                   std::unordered_set<std::string_view>& seen) {
    enter(message("the name of ", kind, " ", position));
    const std::string_view found = string();
    if (found.size() > kLongestName) {
      refuse(place_, " has ", found.size(), " bytes, over the limit of ", kLongestName);
    }
    enter(message("the ", kind, " ", quote(found)));
    if (!seen.insert(found).second) refuse(place_, " appears twice");
    return std::string(found);
  }

 private:
  [[noreturn]] void refuse_overrun(std::string_view what) const {
    refuse(place_, " goes past the end of the file: it has ", what, ", but only ", rest_.size(),
           " bytes are left; the file is truncated or damaged, so fetch it again");
  }

  std::string_view rest_;
  std::string place_ = "the header";
};

void skip_value(Cursor& cursor, ValueType type, int depth) {
  if (type != ValueType::Array) {
    cursor.take(type == ValueType::String ? cursor.number<uint64_t>() : least_bytes(type));
    return;
  }
  if (depth == kMostNesting) refuse(cursor.place(), " nests arrays over ", kMostNesting, " deep");
  const ValueType element = cursor.value_type();
  const uint64_t count = cursor.count("elements", least_bytes(element));
  if (element != ValueType::String && element != ValueType::Array) {
    cursor.take(count * least_bytes(element));
    return;
  }
  for (uint64_t k = 0; k < count; ++k) skip_value(cursor, element, depth + 1);
}

/// Decodes a value that `skip_value` has already validated.
Metadata decode_value(Cursor& cursor, ValueType type) {
  switch (type) {
    case ValueType::UInt8:
      return {int64_t{cursor.number<uint8_t>()}};
    case ValueType::Int8:
      return {int64_t{cursor.number<int8_t>()}};
    case ValueType::UInt16:
      return {int64_t{cursor.number<uint16_t>()}};
    case ValueType::Int16:
      return {int64_t{cursor.number<int16_t>()}};
    case ValueType::UInt32:
      return {int64_t{cursor.number<uint32_t>()}};
    case ValueType::Int32:
      return {int64_t{cursor.number<int32_t>()}};
    case ValueType::UInt64: {
      const auto value = cursor.number<uint64_t>();
      return std::in_range<int64_t>(value) ? Metadata{static_cast<int64_t>(value)}
                                           : Metadata{value};
    }
    case ValueType::Int64:
      return {cursor.number<int64_t>()};
    case ValueType::Float32:
      return {double{cursor.number<float>()}};
    case ValueType::Float64:
      return {cursor.number<double>()};
    case ValueType::Bool:
      return {cursor.number<uint8_t>() != 0};
    case ValueType::String:
      return {std::string(cursor.string())};
    case ValueType::Array:
      break;
  }
  const ValueType element = cursor.value_type();
  Metadata::List list(cursor.count("elements", least_bytes(element)));
  for (Metadata& item : list) item = decode_value(cursor, element);
  return {std::move(list)};
}

void check_version(uint32_t version) {
  if (version != 0 && version % 65536 == 0) {
    refuse("its byte order is swapped: this is a big-endian GGUF file; convert it to ",
           "little-endian with gguf-convert-endian, from the gguf package");
  }
  if (version != 2 && version != 3) {
    refuse("it is GGUF version ", version, ", and only versions 2 and 3 can be read");
  }
}

uint64_t alignment_of(const Header& header) {
  const Metadata stated = header.find("general.alignment").value_or(Metadata{kDefaultAlignment});
  const auto* alignment = std::get_if<int64_t>(&stated.value);
  // The specification asks for a multiple of 8, and ggml for a power of two.
  if (alignment == nullptr || *alignment <= 0 || !std::in_range<uint32_t>(*alignment) ||
      (*alignment % 8 != 0 && !std::has_single_bit(static_cast<uint64_t>(*alignment)))) {
    refuse("general.alignment must be a power of two or a multiple of 8");
  }
  return *alignment;
}

/// Where a tensor lies in the data section.
struct Extent {
  uint64_t offset = 0;
  std::optional<uint64_t> bytes;
};

/// All that follows the tensor's name.
Extent read_description(Cursor& cursor, StoredTensor& tensor) {
  const auto rank = cursor.number<uint32_t>();
  if (rank > kMostAxes) refuse(cursor.place(), " has ", rank, " axes; the limit is ", kMostAxes);
  std::vector<uint64_t> sizes(rank);
  for (size_t axis = rank; axis-- > 0;) sizes[axis] = cursor.number<uint64_t>();
  const uint64_t elements = set_shape(tensor, sizes);

  const auto number = cursor.number<uint32_t>();
  Extent extent{.offset = cursor.number<uint64_t>()};
  const auto* type = std::ranges::find(kTensorTypes, number, &TensorType::number);
  if (type == std::end(kTensorTypes)) {
    tensor.type = message("type ", number);
    return extent;
  }
  tensor.type = type->name;
  tensor.dtype = type->dtype;
  const uint64_t row = sizes.empty() ? 1 : sizes.back();
  if (row % type->block_elements != 0) {
    refuse(cursor.place(), " has rows of ", row, " elements, which are not whole ", type->name,
           " blocks of ", type->block_elements);
  }
  extent.bytes = elements / type->block_elements * type->block_bytes;
  return extent;
}

}  // namespace

Header read_gguf(std::string_view file) {
  Cursor cursor(file);
  cursor.take(kGgufMagic.size());
  check_version(cursor.number<uint32_t>());
  const uint64_t tensor_count = cursor.count("tensors", 24);
  const uint64_t value_count = cursor.count("metadata keys", 13);

  Header header;
  std::unordered_set<std::string_view> seen;
  for (uint64_t k = 0; k < value_count; ++k) {
    std::string key = cursor.name("metadata key", k, seen);
    const ValueType type = cursor.value_type();
    header.metadata.push_back({std::move(key), [type, bytes = cursor.rest()] {
                                 Cursor value(bytes);
                                 return decode_value(value, type);
                               }});
    skip_value(cursor, type, 0);
  }

  seen.clear();
  std::vector<Extent> extents;
  for (uint64_t k = 0; k < tensor_count; ++k) {
    header.tensors.push_back({.name = cursor.name("tensor", k, seen)});
    extents.push_back(read_description(cursor, header.tensors.back()));
  }

  const uint64_t alignment = alignment_of(header);
  const uint64_t header_bytes = file.size() - cursor.rest().size();
  const uint64_t start = (header_bytes + alignment - 1) / alignment * alignment;
  const std::string_view data = file.substr(std::min<uint64_t>(start, file.size()));
  for (size_t k = 0; k < extents.size(); ++k) {
    StoredTensor& tensor = header.tensors[k];
    set_bytes(tensor, data, extents[k].offset, extents[k].bytes.value_or(0));
    if (!extents[k].bytes) tensor.bytes.reset();
    if (extents[k].offset % alignment != 0) {
      refuse("the tensor ", quote(tensor.name), " has the offset ", extents[k].offset,
             ", which is not a multiple of the alignment, ", alignment);
    }
  }
  check_disjoint(header.tensors);
  return header;
}

}  // namespace quorem::files
