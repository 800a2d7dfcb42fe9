#include "quorem/tensor.h"

#include <algorithm>
#include <stdexcept>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/runtime/graph/node.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/reads.h"
#include "core/tensor/tape.h"
#include "quorem/errors.h"

namespace quorem {
namespace {

Size make_dim(std::string_view name, int64_t lower, int64_t upper) {
  const auto is_letter = [](unsigned char c) {
    return c == '_' || c >= 0x80 || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
  };
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (name.empty() || is_digit(name.front()) ||
      !std::ranges::all_of(name, [&](char c) { return is_letter(c) || is_digit(c); })) {
    throw ShapeError(message("Dim: the name '", name, "' is not an identifier"));
  }
  if (name.size() > 1 && name.front() == 'i' && std::ranges::all_of(name.substr(1), is_digit)) {
    throw ShapeError(message("Dim: the name '", name, "' is that of a coordinate; choose another"));
  }
  if (name == "True" || name == "False" || name == "and") {
    throw ShapeError(message("Dim: the name '", name, "' is a word of conditions; choose another"));
  }
  if (lower < 0 || lower > upper) {
    throw ShapeError(
        message("Dim: ", name, " from ", lower, " to ", upper, " must have 0 <= lower <= upper"));
  }
  ops::check_shape("Dim", {upper});
  return Size::variable(name, lower, upper);
}

}  // namespace

Dim::Dim(std::string_view name, int64_t lower, int64_t upper)
    : Size(make_dim(name, lower, upper)) {}

const std::optional<std::vector<int>>& Axes::list() const {
  if (!roles_) return list_;
  throw RoleError(message(ops::heading({}), "only a reduction takes a role such as '", *roles_,
                          "'; give its position, which `axis` finds"));
}

Device::Device() : backend_(&backends::default_device()) {}
Device::Device(std::string_view name) : backend_(&backends::find_device(name)) {}
std::string Device::name() const { return backend_->name(); }
std::string Device::description() const { return backend_->description(); }
void Device::synchronize() const { backend_->synchronize(); }

std::vector<Device> devices() {
  std::vector<Device> found;
  for (backends::Device* device : backends::all_devices()) found.emplace_back(*device);
  return found;
}

Tensor& Tensor::operator=(const Tensor& other) & { return *this = Tensor(other); }

Tensor& Tensor::operator=(Tensor&& other) & noexcept {
  if (node_ != nullptr) node_->note_replaced();
  node_ = std::move(other.node_);
  roles_ = std::move(other.roles_);
  return *this;
}

const Shape& Tensor::shape() const { return node_->shape(); }
const Size& Tensor::shape(int axis) const {
  return shape()[ops::resolve_axis("shape", axis, shape())];
}
DType Tensor::dtype() const { return node_->dtype(); }
Device Tensor::device() const { return Device(node_->device()); }
std::optional<BlockFormat> Tensor::format() const { return node_->format(); }
bool Tensor::is_realized() const { return graph::storage(node_)->is_realized(); }

int64_t Tensor::size() const {
  const std::optional<int64_t> count = graph::constant_count(shape());
  if (!count)
    throw ShapeError(message(ops::heading("size"), "the shape ", shape(), " depends on a Dim"));
  return *count;
}

Tensor Tensor::astype(DType dtype) const {
  return primitives::convert(codegen::Operation::Cast, *this, dtype);
}

Tensor Tensor::contiguous() const { return primitives::contiguous(*this); }

Tensor Tensor::to_device(const Device& device) const {
  if (device == this->device()) return *this;
  if (const std::optional<BlockFormat> packed = format()) {
    const Tensor blocks = Tensor(graph::storage(node_)).to_device(device);
    return Tensor(primitives::decode(blocks, *packed).node(), roles_);
  }
  const Tensor here = computed();
  std::vector<std::byte> bytes(size() * itemsize(dtype()));
  if (!bytes.empty()) here.node_->buffer()->read(bytes);
  backends::BufferPointer buffer = device.backend().allocate(bytes.size());
  if (!bytes.empty()) buffer->write(bytes);
  Tensor copy(primitives::input(std::move(buffer), dtype(), shape()).node(), roles_);
  gradients::record(copy, *this, [home = this->device()](const std::vector<Tensor>& cotangents) {
    return std::vector{cotangents.front().to_device(home)};
  });
  return copy;
}

Tensor Tensor::realize() const {
  quorem::realize(std::span(this, 1));
  return *this;
}

Tensor Tensor::computed() const { return reads::computed(*this); }

void Tensor::read(std::span<std::byte> bytes) const {
  gradients::refuse_recorded("read", *this);
  if (format()) return contiguous().read(bytes);
  const Tensor values = computed();
  const int64_t needed = size() * itemsize(dtype());
  if (std::ssize(bytes) != needed) {
    throw std::invalid_argument(message("read: a ", dtype(), " tensor of shape ", shape(), " has ",
                                        needed, " bytes, not ", bytes.size()));
  }
  if (needed > 0) values.node_->buffer()->read(bytes);
}

}  // namespace quorem
