#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "quorem/block_format.h"
#include "quorem/device.h"
#include "quorem/dtype.h"
#include "quorem/scalar.h"
#include "quorem/shape.h"

namespace quorem {

namespace graph {
class Node;
}

namespace roles {
struct Roles;
}

class Operand;
class Tensor;

/// The line that makes a call, for errors and for `explain`. Leave it to its default.
struct Caller {
  // NOLINTNEXTLINE(google-explicit-constructor)
  Caller(const char* name = __builtin_FILE(), int number = __builtin_LINE())
      : file(name), line(number) {}

  const char* file;
  int line;
};

/// Python's `start:stop:step`.
struct Slice {
  std::optional<Size> start;
  std::optional<Size> stop;
  int64_t step = 1;
};
/// Python's `None` and `...` in a subscript.
struct NewAxis {};
struct Ellipsis {};

/// One entry of a subscript. A tensor holds integer indices, or is a mask of bools.
using Subscript = std::variant<Size, Slice, NewAxis, Ellipsis, Tensor>;

/// A value with a shape and a dtype, computed when it is first read.
///
/// Copies are cheap and independent: assigning to one never changes another. Operations check
/// their arguments at once, and throw ShapeError, DTypeError, IndexError or DeviceError. Several
/// threads may use one tensor, as long as none assigns to that object.
class Tensor {
 public:
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  /// Not to a temporary: `x[0] = y` would change nothing, so it does not compile. See `set`.
  Tensor& operator=(const Tensor& other) &;
  Tensor& operator=(Tensor&& other) & noexcept;
  ~Tensor() = default;

  /// The int64 tensor `0, 1, ..., stop - 1`.
  static Tensor arange(const Size& stop, const Device& device = {});

  const Shape& shape() const;
  /// The size of one axis. A negative axis counts from the end.
  const Size& shape(int axis) const;
  int ndim() const { return static_cast<int>(shape().size()); }
  /// The number of elements. Throws ShapeError if it depends on a Dim.
  int64_t size() const;
  DType dtype() const;
  Device device() const;
  /// How a quantised tensor is stored. What is made from one, even a view, has no format.
  std::optional<BlockFormat> format() const;

  // Views, which copy nothing.

  /// One size may be -1, for whatever is left.
  Tensor reshape(const Shape& shape, Caller caller = {}) const;
  /// Axis `k` of the result is axis `axes[k]`.
  Tensor permute(const std::vector<int>& axes, Caller caller = {}) const;
  Tensor transpose(int first, int second, Caller caller = {}) const;
  /// Repeats axes of size 1 and adds leading ones. A size of -1 keeps its axis.
  Tensor expand(const Shape& shape) const;
  Tensor flip(const Axes& axes = {}) const;
  Tensor shrink(const SizePairs& ranges) const;
  Tensor pad(const SizePairs& widths, const Scalar& value = 0) const;

  // Roles, which say what each axis means: `b t (h d)`. See docs/roles.md.

  /// Adds roles. Throws RoleError if they conflict with those that it has.
  Tensor named(std::string_view pattern, const NamedSizes& sizes = {}, Caller caller = {}) const;
  /// Replaces roles: all of them by a pattern, or some by `old -> new`.
  Tensor rename(std::string_view pattern, const NamedSizes& sizes = {}, Caller caller = {}) const;
  Tensor unnamed() const { return Tensor(node_); }
  /// Throws RoleError unless it has these roles already.
  Tensor expect(std::string_view pattern, const NamedSizes& sizes = {}) const;
  /// The view with its roles in this order. `before -> after` names them first.
  Tensor rearrange(std::string_view pattern, const NamedSizes& sizes = {},
                   Caller caller = {}) const;
  /// For each axis: `b`, `(h d)` or `_`.
  std::vector<std::string> names() const;
  /// The position of the axis that is this role.
  int axis(std::string_view role) const;

  /// NumPy's indexing: `x[{1, Slice{.step = -1}}]`. Tensors of indices are checked when the result
  /// is computed, and other indices at once. A mask is computed at once.
  Tensor operator[](const std::vector<Subscript>& subscripts) const;
  template <std::convertible_to<Size> Position>
  Tensor operator[](const Position& position) const {
    return (*this)[{Size(position)}];
  }
  template <std::same_as<Tensor> Indices>
  Tensor operator[](const Indices& indices) const {
    return (*this)[std::vector<Subscript>{indices}];
  }
  /// `x[subscripts] = values`, which are broadcast and cast. Changes this object alone. Of
  /// equal indices the last wins. Outside `jit`, tensors of indices are checked at once.
  void set(const std::vector<Subscript>& subscripts, const Operand& values) &;

  Tensor astype(DType dtype) const;
  /// The same values, given a buffer of their own when they are computed.
  Tensor contiguous() const;
  /// Computes the tensor and copies it, unless it is there already.
  Tensor to_device(const Device& device) const;

  /// Computes the values now, and lets go of what they were computed from. A quantised tensor
  /// stays in its format.
  Tensor realize() const;
  bool is_realized() const;

  /// Computes the tensor and copies out its elements in row-major order.
  void read(std::span<std::byte> bytes) const;
  /// The elements in row-major order, cast to T.
  template <Element T>
  std::vector<T> tolist() const {
    std::vector<std::conditional_t<std::same_as<T, bool>, uint8_t, T>> values(size());
    computed().astype(dtype_of<T>()).read(std::as_writable_bytes(std::span(values)));
    if constexpr (std::same_as<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }
  /// The only element, cast to T.
  template <Element T>
  T item() const {
    return reshape({}).tolist<T>()[0];
  }

  // For Quorem's own layers.
  explicit Tensor(std::shared_ptr<graph::Node> node,
                  std::shared_ptr<const roles::Roles> roles = nullptr)
      : node_(std::move(node)), roles_(std::move(roles)) {}
  const std::shared_ptr<const roles::Roles>& roles() const { return roles_; }
  const std::shared_ptr<graph::Node>& node() const { return node_; }

 private:
  Tensor computed() const;

  std::shared_ptr<graph::Node> node_;
  std::shared_ptr<const roles::Roles> roles_;
};

/// A tensor or a number.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(Tensor tensor) : value_(std::move(tensor)) {}
  template <std::convertible_to<Scalar> T>
  Operand(const T& number) : value_(Scalar(number)) {}
  // NOLINTEND(google-explicit-constructor)

  // For Quorem's own layers.
  /// One of the two is null.
  const Tensor* tensor() const { return std::get_if<Tensor>(&value_); }
  const Scalar* scalar() const { return std::get_if<Scalar>(&value_); }

 private:
  std::variant<Tensor, Scalar> value_;
};

/// Computes several tensors in one plan, so that they share work.
void realize(std::span<const Tensor> tensors);
template <std::same_as<Tensor>... Tensors>
void realize(const Tensor& first, const Tensors&... rest) {
  const Tensor tensors[] = {first, rest...};
  realize(tensors);
}

/// Values, shape and dtype. Computes the tensor, unless `jit` is tracing it.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace quorem
