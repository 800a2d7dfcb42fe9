#include "codegen/emit/spirv/memory.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "codegen/emit/spirv/matrices.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen::spirv {
namespace {

constexpr auto kDevice = spv::StorageClassPhysicalStorageBuffer;
constexpr int kWordBytes = 4;
/// The components of a SPIR-V vector.
constexpr int kWidestAccess = 4;
/// Drivers may scale an element's number in 32 bits, so larger buffers get pointer arithmetic.
constexpr int64_t kMostIndexedBytes = int64_t{1} << 31;

/// A bool is a byte in a buffer.
DType stored(DType dtype) { return dtype == DType::Bool ? DType::UInt8 : dtype; }

Predicate includes(const Location& location, int lane) {
  if (!location.mask) return {};
  return less_equal(location.mask->first, lane) & less(lane, location.mask->last);
}

bool stores_only_words(const Block& block, int memory) {
  return std::ranges::all_of(block.instructions, [&](const Instruction& each) {
    if (const auto* loop = std::get_if<instruction::Loop>(&each.action)) {
      return stores_only_words(loop->body, memory);
    }
    if (const auto* branch = std::get_if<instruction::Branch>(&each.action)) {
      return stores_only_words(branch->taken, memory) &&
             stores_only_words(branch->otherwise, memory);
    }
    const auto* store = std::get_if<instruction::Store>(&each.action);
    return store == nullptr || store->location.memory != memory ||
           (!store->location.mask && each.operands[0].type.lanes >= kWordBytes &&
            is_multiple(store->location.address, kWordBytes));
  });
}

}  // namespace

void MemoryWriter::declare(const std::function<Id(int)>& address_of) {
  for (const Memory& memory : kernel_.memories) {
    if (memory.space == Memory::Space::Argument) {
      memories_.push_back({address_of(memory.slot)});
      continue;
    }
    const bool is_words = memory.dtype == DType::UInt8 &&
                          stores_only_words(*kernel_.body, static_cast<int>(memories_.size()));
    // A load of unknown alignment takes the next word too.
    const int64_t count = is_words ? (memory.size.offset() / kWordBytes) + 2
                                   : std::max<int64_t>(memory.size.offset(), 1);
    const Id element = module_.type(is_words ? DType::UInt32 : memory.dtype);
    memories_.push_back(
        {module_.variable(spv::StorageClassWorkgroup, module_.array_type(element, count)),
         is_words});
  }
}

Id MemoryWriter::element_of(Id base, Id type, int bytes, bool is_read_only, Id number) {
  const Id block = module_.pointer_type(kDevice, module_.buffer_type(type, bytes, is_read_only));
  return module_.apply(spv::OpAccessChain, module_.pointer_type(kDevice, type),
                       {module_.apply(spv::OpBitcast, block, {base}), module_.number(0), number});
}

// Under the Vulkan memory model, which matrices need, a barrier orders only accesses that are
// marked as not private, and publishes them only if it says so.
void MemoryWriter::barrier() {
  const Id scope = module_.number(spv::ScopeWorkgroup);
  const uint32_t publishes =
      spv::MemorySemanticsMakeAvailableMask | spv::MemorySemanticsMakeVisibleMask;
  const uint32_t orders =
      spv::MemorySemanticsAcquireReleaseMask | spv::MemorySemanticsWorkgroupMemoryMask;
  module_.perform(spv::OpControlBarrier,
                  {scope, scope, module_.number(orders | (effects_.has_matrices ? publishes : 0))});
}

bool MemoryWriter::is_argument(const Location& location) const {
  return kernel_.memories[location.memory].space == Memory::Space::Argument;
}

int MemoryWriter::access_width(const Location& location, int count) const {
  if (location.mask) return 1;
  if (!is_argument(location)) return memories_[location.memory].is_words ? kWordBytes : 1;
  const DType dtype = kernel_.memories[location.memory].dtype;
  const int in_word = dtype == DType::Bool ? 1 : std::max(kWordBytes / itemsize(dtype), 1);
  int width = std::min(count, kWidestAccess * in_word);
  while (!is_multiple(location.address, width)) width /= 2;
  return width;
}

MemoryWriter::Access MemoryWriter::shared_access(int memory, const Index& position) {
  const DType dtype = memories_[memory].is_words ? DType::UInt32 : kernel_.memories[memory].dtype;
  const Id type = module_.type(dtype);
  const Id pointer =
      module_.apply(spv::OpAccessChain, module_.pointer_type(spv::StorageClassWorkgroup, type),
                    {memories_[memory].id, indices_.value(position, DType::Int32)});
  return {type, pointer,
          effects_.has_matrices ? Words{spv::MemoryAccessNonPrivatePointerMask} : Words(), dtype};
}

MemoryWriter::Access MemoryWriter::access(int memory, const Index& address, int width) {
  const Memory& described = kernel_.memories[memory];
  const Index position = width == 1 ? address : simplify(floor_divide(address, width));
  if (described.space == Memory::Space::Scratch) return shared_access(memory, position);
  const int size = itemsize(described.dtype);
  if (size < kWordBytes) module_.require(size == 1 ? Feature::Storage8 : Feature::Storage16);
  const int bytes = width * size;
  const bool as_words = size < kWordBytes && bytes >= kWordBytes && described.dtype != DType::Bool;
  Access access{.flags = {spv::MemoryAccessAlignedMask, static_cast<uint32_t>(bytes)},
                .dtype = as_words ? DType::UInt32 : stored(described.dtype),
                .count = as_words ? bytes / kWordBytes : width};
  access.type = module_.vector_type(module_.type(access.dtype), access.count);
  const Id base = memories_[memory].id;
  if (bounds(described.size).upper < kMostIndexedBytes / size) {
    // The position is in bounds wherever it is used, so 32 bits hold it whatever its own bounds
    // are.
    access.pointer = element_of(base, access.type, bytes, !effects_.written[memory],
                                indices_.value(position, DType::Int32));
    return access;
  }
  const Id target =
      scalars_.apply(Opcode::MultiplyAdd,
                     {indices_.value(position, DType::Int64), module_.number(bytes, DType::Int64),
                      scalars_.from_words(base, DType::Int64)},
                     DType::Int64, DType::Int64);
  access.pointer =
      module_.apply(spv::OpConvertUToPtr, module_.pointer_type(kDevice, access.type), {target});
  return access;
}

Id MemoryWriter::load(const Access& access) {
  Words operands = access.flags;
  operands.insert(operands.begin(), access.pointer);
  return module_.apply(spv::OpLoad, access.type, operands);
}

// Bytes at any alignment, by a funnel shift of the words that they lie in.
Ids MemoryWriter::read_shared_bytes(const Location& location, int count) {
  const Index first = simplify(floor_divide(location.address, kWordBytes));
  const Index skew = simplify(remainder(location.address, kWordBytes));
  const auto word = [&](int number) {
    return load(shared_access(location.memory, first + number));
  };
  const auto shifted = [&](spv::Op op, Id bits, const Index& places) {
    return module_.apply(op, DType::UInt32, {bits, indices_.value(places, DType::Int32)});
  };
  Ids words;
  Id next = 0;
  for (int number = 0; number * kWordBytes < count; ++number) {
    Id bits = next != 0 ? next : word(number);
    if (skew != 0) bits = shifted(spv::OpShiftRightLogical, bits, skew * 8);
    if (bounds(skew).upper + std::min(count, kWordBytes) > kWordBytes) {
      next = word(number + 1);
      // A shift by 32 is undefined, so it takes two.
      const Id above = shifted(spv::OpShiftLeftLogical, shifted(spv::OpShiftLeftLogical, next, 8),
                               Index(24) - skew * 8);
      bits = module_.apply(spv::OpBitwiseOr, DType::UInt32, {bits, above});
    }
    words.push_back(bits);
  }
  Ids bytes = scalars_.regroup(words, DType::UInt32, DType::UInt8);
  bytes.resize(count);
  return bytes;
}

Ids MemoryWriter::read(const Location& location, int first, int width) {
  if (memories_[location.memory].is_words) {
    return read_shared_bytes({location.memory, location.address + first}, width);
  }
  const DType dtype = kernel_.memories[location.memory].dtype;
  const Access moved = access(location.memory, location.address + first, width);
  const Id whole = load(moved);
  Ids parts;
  for (uint32_t part = 0; std::cmp_less(part, moved.count); ++part) {
    parts.push_back(moved.count == 1
                        ? whole
                        : module_.apply(spv::OpCompositeExtract, moved.dtype, {whole, part}));
  }
  if (moved.dtype == dtype) return parts;
  if (dtype != DType::Bool) return scalars_.regroup(parts, moved.dtype, dtype);
  for (Id& part : parts) {
    part = module_.apply(spv::OpINotEqual, dtype, {part, module_.number(0, DType::UInt8)});
  }
  return parts;
}

Ids MemoryWriter::load(const Location& location, Type type) {
  const bool is_whole = memories_[location.memory].is_words && !location.mask;
  const int width = is_whole ? type.lanes : access_width(location, type.lanes);
  Ids results;
  for (int first = 0; first < type.lanes; first += width) {
    const auto taken = [&] { return read(location, first, width); };
    const Predicate is_read = includes(location, first);
    const Ids part = is_read.is_true()
                         ? taken()
                         : module_.branch(
                               indices_.truth(is_read), {module_.type(type.dtype)},
                               [&] { return indices_.scoped(taken); },
                               [&] { return Ids{scalars_.constant({.dtype = type.dtype})}; });
    results.insert(results.end(), part.begin(), part.end());
  }
  return results;
}

Words MemoryWriter::layout_of(const MatrixLayout& layout) {
  return {module_.number(layout.is_column_major ? 1 : 0), module_.number(layout.stride),
          spv::MemoryAccessNonPrivatePointerMask};
}

Id MemoryWriter::load_matrix(const Location& location, Id type) {
  Words operands = layout_of(location.matrix.value());
  operands.insert(operands.begin(), shared_access(location.memory, location.address).pointer);
  return module_.apply(kOpMatrixLoad, type, operands);
}

void MemoryWriter::write(const Location& location, int first, Ids ids) {
  const DType dtype = kernel_.memories[location.memory].dtype;
  Access moved = access(location.memory, location.address + first, static_cast<int>(ids.size()));
  if (moved.dtype != dtype && dtype != DType::Bool) {
    ids = scalars_.regroup(ids, dtype, moved.dtype);
  } else if (moved.dtype != dtype) {
    for (Id& id : ids) {
      id = module_.apply(spv::OpSelect, DType::UInt8,
                         {id, module_.number(1, DType::UInt8), module_.number(0, DType::UInt8)});
    }
  }
  const Id whole =
      ids.size() == 1 ? ids[0] : module_.apply(spv::OpCompositeConstruct, moved.type, ids);
  moved.flags.insert(moved.flags.begin(), {moved.pointer, whole});
  module_.perform(spv::OpStore, moved.flags);
}

void MemoryWriter::store(const instruction::Store& store, const Ids& lanes) {
  const Location& location = store.location;
  if (location.matrix) {
    Words operands = layout_of(*location.matrix);
    operands.insert(operands.begin(),
                    {shared_access(location.memory, location.address).pointer, lanes[0]});
    return module_.perform(kOpMatrixStore, operands);
  }
  if (store.atomic) {
    const Access element = access(location.memory, location.address, 1);
    if (itemsize(element.dtype) == 8) module_.require(Feature::Atomics64);
    module_.apply(*store.atomic == Opcode::Add ? spv::OpAtomicIAdd : spv::OpAtomicSMax,
                  element.type,
                  {element.pointer, module_.number(spv::ScopeDevice),
                   module_.number(spv::MemorySemanticsMaskNone), lanes[0]});
    return;
  }
  const int width = access_width(location, static_cast<int>(lanes.size()));
  for (int first = 0; first < std::ssize(lanes); first += width) {
    const auto taken = [&] {
      write(location, first, {lanes.begin() + first, lanes.begin() + first + width});
      return Ids();
    };
    const Predicate is_written = includes(location, first);
    is_written.is_true() ? taken()
                         : module_.branch(indices_.truth(is_written), {},
                                          [&] { return indices_.scoped(taken); }, {});
  }
}

}  // namespace quorem::codegen::spirv
