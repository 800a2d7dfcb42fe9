// DLPack's capsules. `quorem._interchange.dlpack` has the protocol's keywords and devices.

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "backends/copy.h"
#include "codegen/ir/dtypes.h"
#include "core/ir/message.h"
#include "core/runtime/graph/lineage.h"
#include "core/runtime/graph/node.h"
#include "core/tensor/checks.h"
#include "core/tensor/primitives.h"
#include "core/tensor/tape.h"
#include "python/bindings/arguments.h"
#include "python/bindings/gil.h"
#include "python/bindings/interchange/dlpack_abi.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::python {
namespace {

using dlpack::Legacy;
using dlpack::TypeCode;
using dlpack::Versioned;

dlpack::ElementType element_type(DType dtype) {
  const auto bits = static_cast<uint8_t>(8 * itemsize(dtype));
  if (dtype == DType::Bool) return {TypeCode::Bool, bits};
  if (dtype == DType::BFloat16) return {TypeCode::BFloat, bits};
  if (is_floating(dtype)) return {TypeCode::Float, bits};
  if (is_complex(dtype)) return {TypeCode::Complex, bits};
  return {is_unsigned_integer(dtype) ? TypeCode::UInt : TypeCode::Int, bits};
}

std::vector<int64_t> row_major_strides(std::span<const int64_t> shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * std::max<int64_t>(shape[axis - 1], 1);
  }
  return strides;
}

template <class Managed>
void release(Managed* managed) {
  if (managed->deleter != nullptr) managed->deleter(managed);
}

// Lending.

template <class Managed>
struct Loan {
  Loan(backends::BufferPointer lent, bool may_write)
      : buffer(std::move(lent)),
        count(may_write ? buffer->outside_writers : buffer->outside_readers) {
    ++count;
    if (may_write) buffer->stamp = 0;
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { --count; }

  Managed managed = {};
  /// No kernel reuses a buffer that has another owner.
  backends::BufferPointer buffer;
  std::atomic<int>& count;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
};

template <class Managed>
void release_unless_taken(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, Managed::kName) == 0) return;
  const py::error_scope pending;
  release(static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kName)));
}

/// `x` is realised, and on the CPU.
template <class Managed>
py::capsule lend(const Tensor& x, bool is_copy, bool may_write) {
  auto loan = std::make_unique<Loan<Managed>>(x.node()->buffer(), may_write);
  for (const Size& size : x.shape()) loan->shape.push_back(size.offset());
  loan->strides = row_major_strides(loan->shape);
  Managed& managed = loan->managed;
  managed.array = {.data = loan->buffer->host_data(),
                   .device_type = dlpack::kCpu,
                   .ndim = x.ndim(),
                   .type = element_type(x.dtype()),
                   .shape = loan->shape.data(),
                   .strides = loan->strides.data()};
  managed.deleter = [](Managed* self) { delete static_cast<Loan<Managed>*>(self->context); };
  if constexpr (std::is_same_v<Managed, Versioned>) {
    managed.flags = is_copy ? Versioned::kCopied : Versioned::kReadOnly;
  }
  py::capsule capsule(&managed, Managed::kName, &release_unless_taken<Managed>);
  managed.context = loan.release();
  return capsule;
}

/// Copies the buffer of `x` if it is shared. PyTorch ignores DLPack's read-only flag, and its
/// writes must reach no other tensor and no file.
void give_own_memory(Tensor& x) {
  const backends::BufferPointer& buffer = x.node()->buffer();
  if (buffer->is_volatile()) return;
  if (x.node().use_count() == 1 && !buffer->is_borrowed() &&
      buffer.use_count() == 1 + buffer->outside_readers) {
    return;
  }
  backends::BufferPointer copy = backends::copy_of(*buffer);
  graph::NodePointer node;
  {
    const auto lock = graph::lock_graphs();
    node = graph::stand_in(x.node(), std::move(copy));
  }
  x = Tensor(std::move(node), x.roles());
}

py::capsule to_capsule(Tensor& tensor, bool versioned, bool copy, bool may_write) {
  gradients::refuse_recorded("__dlpack__", tensor);
  if (!copy && !tensor.node()->is_volatile()) {
    realized(tensor);
    if (tensor.is_realized() && (may_write || tensor.node()->buffer()->mapping != nullptr)) {
      give_own_memory(tensor);
    }
  }
  Tensor x = realized(tensor.format() ? tensor.contiguous() : tensor);
  if (copy) {
    const size_t bytes = x.size() * itemsize(x.dtype());
    backends::BufferPointer buffer = backends::cpu_device().allocate(bytes);
    {
      const WithoutGil release;
      x.read({static_cast<std::byte*>(buffer->host_data()), bytes});
    }
    x = primitives::input(std::move(buffer), x.dtype(), x.shape());
  }
  return versioned ? lend<Versioned>(x, copy, may_write) : lend<Legacy>(x, copy, may_write);
}

// Borrowing.

DType dtype_of_elements(const dlpack::ElementType& type) {
  for (const DType dtype : codegen::kTensorDTypes) {
    if (element_type(dtype) == type) return dtype;
  }
  throw py::buffer_error(message(
      "from_dlpack: Quorem has no dtype for ",
      type.code == TypeCode::Complex ? "complex numbers"
                                     : message("DLPack's type ", static_cast<int>(type.code)),
      " of ", int{type.bits} * type.lanes, " bits; cast the array first"));
}

/// Another library's array, which has at least one element.
class Strided {
 public:
  Strided(const dlpack::Array& array, DType dtype)
      : first_(static_cast<const std::byte*>(array.data) + array.byte_offset),
        dtype_(dtype),
        sizes_(array.shape, array.shape + array.ndim),
        strides_(row_major_strides(sizes_)) {
    constexpr int64_t kFarthest = int64_t{1} << 52;
    for (int axis = 0; axis < array.ndim && array.strides != nullptr; ++axis) {
      // The stride of an axis of one element means nothing, and may be anything.
      if (sizes_[axis] == 1) continue;
      const int64_t limit = kFarthest / sizes_[axis];
      if (array.strides[axis] > limit || array.strides[axis] < -limit) {
        throw py::buffer_error(message("from_dlpack: the stride ", array.strides[axis], " of axis ",
                                       axis, " leads out of memory"));
      }
      strides_[axis] = array.strides[axis];
    }
  }

  bool is_aligned() const {
    return reinterpret_cast<uintptr_t>(first_) % itemsize(real_dtype(dtype_)) == 0;
  }

  /// A view of the memory from the lowest element to the highest.
  Tensor share(std::shared_ptr<const void> owner) const {
    int64_t lowest = 0;
    int64_t count = 1;
    std::vector<symbolic::Index> coordinates;
    symbolic::Index address;
    for (size_t axis = 0; axis < sizes_.size(); ++axis) {
      const int64_t reach = strides_[axis] * (sizes_[axis] - 1);
      lowest += std::min<int64_t>(reach, 0);
      count += std::abs(reach);
      coordinates.push_back(symbolic::Index::variable(message("i", axis), 0, sizes_[axis] - 1));
      address = address + coordinates.back() * strides_[axis];
    }
    const std::span bytes(first_ + lowest * itemsize(dtype_), count * itemsize(dtype_));
    const bool is_dense = strides_ == row_major_strides(sizes_);
    const DType stored = stored_dtype(bytes);
    const backends::BufferPointer buffer =
        backends::borrow_host_memory(bytes.data(), bytes.size(), std::move(owner));
    Tensor x = primitives::input(buffer, stored, is_dense ? shape() : Shape{count});
    if (!is_dense) {
      const symbolic::Position element{{address - lowest}, {}};
      x = primitives::reindex(x, {std::move(coordinates), symbolic::simplify(element)}, x);
    }
    Tensor typed = x.astype(dtype_);
    // The memory is marked as volatile last, or the ops above would take a snapshot of it.
    ++buffer->outside_writers;
    for (const Tensor* view : {&x, &typed}) view->node()->mark_volatile_view();
    return typed;
  }

  Tensor copy(const Device& device) const {
    const int64_t width = itemsize(dtype_);
    const int64_t count = symbolic::element_count(shape()).offset();
    // The last axes that are in row-major order already move as one run.
    size_t outer = sizes_.size();
    int64_t run = 1;
    while (outer > 0 && (strides_[outer - 1] == run || sizes_[outer - 1] == 1)) {
      run *= sizes_[--outer];
    }
    std::span bytes(first_, run * width);
    std::vector<std::byte> gathered;
    if (outer > 0) {
      gathered.resize(count * width);
      std::vector<int64_t> element(outer);
      for (int64_t done = 0, offset = 0; done < count; done += run) {
        std::memcpy(&gathered[done * width], first_ + offset * width, run * width);
        for (size_t axis = outer; axis-- > 0;) {
          offset += strides_[axis];
          if (++element[axis] < sizes_[axis]) break;
          offset -= strides_[axis] * std::exchange(element[axis], 0);
        }
      }
      bytes = gathered;
    }
    return from_bytes(bytes, shape(), stored_dtype(bytes), device).astype(dtype_);
  }

 private:
  Shape shape() const { return {sizes_.begin(), sizes_.end()}; }

  /// Kernels take a bool's byte to be 0 or 1. NumPy does not, and a stride may skip other data.
  DType stored_dtype(std::span<const std::byte> bytes) const {
    const auto is_large = [](std::byte byte) { return byte > std::byte{1}; };
    return dtype_ == DType::Bool && std::ranges::any_of(bytes, is_large) ? DType::UInt8 : dtype_;
  }

  const std::byte* first_;
  DType dtype_;
  std::vector<int64_t> sizes_;
  std::vector<int64_t> strides_;
};

template <class Managed>
Tensor take(py::handle capsule, const Device& device, std::optional<bool> copy) {
  auto* const managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::kName));
  PyCapsule_SetName(capsule.ptr(), Managed::kUsedName);
  // A producer's deleter takes the GIL itself, if it needs it.
  std::shared_ptr<const void> owner(managed, &release<Managed>);
  if constexpr (std::is_same_v<Managed, Versioned>) {
    if (managed->version.major != dlpack::Version().major) {
      throw py::buffer_error(message("from_dlpack: the array is in version ",
                                     managed->version.major, " of DLPack, and Quorem reads 1"));
    }
  }
  const dlpack::Array& array = managed->array;
  if (array.device_type != dlpack::kCpu && array.device_type != dlpack::kCudaHost &&
      array.device_type != dlpack::kRocmHost) {
    throw py::buffer_error(message("from_dlpack: the array is on DLPack's device type ",
                                   array.device_type, "; move it to the CPU first"));
  }
  const DType dtype = dtype_of_elements(array.type);
  const Shape shape(array.shape, array.shape + std::max(array.ndim, 0));
  ops::check_shape("from_dlpack", shape);
  if (symbolic::element_count(shape) == 0) return from_bytes({}, shape, dtype, device);
  if (array.data == nullptr) throw py::buffer_error("from_dlpack: the array has no memory");

  const Strided strided(array, dtype);
  const bool is_on_host = device == Device("cpu");
  if (is_on_host && strided.is_aligned() && copy != true) return strided.share(std::move(owner));
  if (copy == false) {
    throw py::value_error(message("from_dlpack: copy=False cannot share an array that is not ",
                                  is_on_host ? "aligned" : "on " + device.name()));
  }
  const WithoutGil unlocked;
  return strided.copy(device);
}

py::object from_capsule(py::handle capsule, const Device& device, py::handle copy) {
  std::optional<bool> wanted;
  if (!copy.is_none()) wanted = copy.cast<bool>();
  if (PyCapsule_IsValid(capsule.ptr(), Versioned::kName) != 0) {
    return sharing(take<Versioned>(capsule, device, wanted));
  }
  if (PyCapsule_IsValid(capsule.ptr(), Legacy::kName) != 0) {
    return sharing(take<Legacy>(capsule, device, wanted));
  }
  throw py::buffer_error("from_dlpack: __dlpack__ gave no DLPack capsule, or one that was used");
}

py::object protocol(const char* name) {
  return py::module_::import("quorem._interchange.dlpack").attr(name);
}

}  // namespace

void bind_dlpack(py::module_& module) {
  py::reinterpret_borrow<py::class_<Tensor>>(module.attr("Tensor"))
      .def(
          "__dlpack__",
          [](py::handle x, Hint<"int | Any"> stream, Hint<"tuple[int, int]"> version,
             Hint<"tuple[enum.Enum | int, int]"> device,
             Hint<"bool"> copy) { return protocol("export")(x, stream, version, device, copy); },
          py::kw_only(), or_none("stream"), or_none("max_version"), or_none("dl_device"),
          or_none("copy"), Stub{"-> Any"},
          "Computes the tensor, and lends its memory read-only in a capsule.")
      .def(
          "__dlpack_device__", [](py::handle x) { return protocol("device_of")(x); },
          Stub{"-> tuple[enum.IntEnum, int]"}, "DLPack's type and number for the tensor's device.");
  module.def("_to_capsule", &to_capsule);
  module.def("_from_capsule", &from_capsule, Stub{"-> Tensor"});
}

}  // namespace quorem::python
