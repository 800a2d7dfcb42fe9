#pragma once

#include <cstdint>

/// The memory layout that DLPack 1.x fixes. Debian's header predates versioned tensors.
namespace quorem::python::dlpack {

struct Version {
  uint32_t major = 1;
  uint32_t minor = 0;
};

constexpr int32_t kCpu = 1;
/// Memory that a GPU's driver allocated, and that the host addresses as it does any other.
constexpr int32_t kCudaHost = 3;
constexpr int32_t kRocmHost = 11;

enum class TypeCode : uint8_t { Int = 0, UInt = 1, Float = 2, BFloat = 4, Complex = 5, Bool = 6 };

struct ElementType {
  TypeCode code;
  uint8_t bits;
  uint16_t lanes = 1;
  bool operator==(const ElementType&) const = default;
};

struct Array {
  void* data;
  int32_t device_type;
  int32_t device_number;
  int32_t ndim;
  ElementType type;
  int64_t* shape;
  /// In elements. Null means row-major.
  int64_t* strides;
  uint64_t byte_offset;
};

// A consumer renames the capsule that it takes, and must then call the deleter, which may be null.

struct Legacy {
  static constexpr const char* kName = "dltensor";
  static constexpr const char* kUsedName = "used_dltensor";

  Array array;
  void* context;
  void (*deleter)(Legacy*);
};

struct Versioned {
  static constexpr const char* kName = "dltensor_versioned";
  static constexpr const char* kUsedName = "used_dltensor_versioned";
  static constexpr uint64_t kReadOnly = 1;
  static constexpr uint64_t kCopied = 2;

  /// Under another major version, nothing past the deleter may be read.
  Version version;
  void* context;
  void (*deleter)(Versioned*);
  uint64_t flags;
  Array array;
};

}  // namespace quorem::python::dlpack
