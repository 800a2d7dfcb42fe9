#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <ostream>

#include "codegen/ir/literal.h"
#include "core/ir/message.h"
#include "core/runtime/graph/node.h"
#include "core/tensor/primitives.h"
#include "core/tensor/reads.h"
#include "core/tensor/roles/roles.h"
#include "core/tensor/tape.h"
#include "quorem/tensor.h"

namespace quorem {
namespace {

constexpr std::string_view kOpening = "Tensor(";
constexpr size_t kLineWidth = 80;
/// A larger tensor shows only the elements at each end of its long axes.
constexpr int64_t kMostShown = 1000;
constexpr int64_t kEdge = 3;
/// Of a tensor larger than this, or a quantised one, only the elements shown are computed.
constexpr int64_t kMostComputed = int64_t{1} << 24;

/// The fewest digits that read back as the same element.
std::string element_text(const codegen::Literal& element) {
  if (element.dtype == DType::Bool) return element.bits != 0 ? "True" : "False";
  const double value = element.to_double();
  if (std::isnan(value)) return "nan";
  if (!codegen::is_half(element.dtype) || std::isinf(value)) return to_string(element);
  std::array<char, 32> text{};
  for (int digits = 1;; ++digits) {
    const char* end = std::to_chars(text.data(), text.data() + text.size(), value,
                                    std::chars_format::general, digits)
                          .ptr;
    double shorter = 0;
    std::from_chars(text.data(), end, shorter);
    if (codegen::Literal::from_double(element.dtype, shorter) == element) {
      return to_string(codegen::Literal::from_double(DType::Float64, shorter));
    }
  }
}

/// The ends of each long axis, with one element between them to stand for the rest.
Tensor edges_of(Tensor x) {
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const int64_t size = x.shape(axis).offset();
    if (size <= 2 * kEdge + 1) continue;
    x = primitives::concat({primitives::narrow(x, axis, 0, kEdge + 1),
                            primitives::narrow(x, axis, size - kEdge, size)},
                           axis);
  }
  return x;
}

class Printer {
 public:
  explicit Printer(const Tensor& tensor)
      : abridged_(tensor.size() > kMostShown),
        tensor_(tensor.size() > (tensor.format() ? kMostShown : kMostComputed)
                    ? edges_of(tensor.unnamed())
                    : tensor),
        bytes_(tensor_.size() * itemsize(tensor_.dtype())) {
    tensor_.read(bytes_);
  }

  std::string run() && {
    // The first pass finds the widest element.
    for (int pass = 0; pass < 2; ++pass) {
      text_ = kOpening;
      line_start_ = 0;
      print(0, 0);
    }
    return std::move(text_);
  }

 private:
  void print(int axis, int64_t prefix) {
    if (axis == tensor_.ndim()) {
      const size_t width = itemsize(tensor_.dtype());
      codegen::Literal element{.dtype = tensor_.dtype()};
      std::memcpy(&element.bits, &bytes_[prefix * width], width);
      const std::string digits = element_text(element);
      width_ = std::max(width_, digits.size());
      text_ += std::string(width_ - digits.size(), ' ') + digits;
      return;
    }
    const int64_t size = tensor_.shape(axis).offset();
    text_ += '[';
    for (int64_t k = 0; k < size; ++k) {
      if (k > 0) separate(axis);
      if (abridged_ && k == kEdge && size > 2 * kEdge) {
        text_ += "...";
        k = size - kEdge - 1;
      } else {
        print(axis + 1, prefix * size + k);
      }
    }
    text_ += ']';
  }

  void separate(int axis) {
    const int inner_axes = tensor_.ndim() - 1 - axis;
    text_ += ',';
    if (inner_axes == 0 && text_.size() - line_start_ + width_ + 2 <= kLineWidth) {
      text_ += ' ';
      return;
    }
    text_ += inner_axes > 1 ? "\n\n" : "\n";
    line_start_ = text_.size();
    text_.append(kOpening.size() + axis + 1, ' ');
  }

  bool abridged_;
  Tensor tensor_;
  std::vector<std::byte> bytes_;
  std::string text_;
  size_t line_start_ = 0;
  size_t width_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  std::string values = message(kOpening, "<traced>");
  if (reads::has_value(tensor)) {
    values =
        tensor.size() == 0 ? message(kOpening, "[]") : Printer(gradients::detached(tensor)).run();
  }
  const std::string device = tensor.device().name();
  const std::optional<BlockFormat> format = tensor.format();
  return message(values, ", shape=", tensor.shape(),
                 tensor.roles() ? message(", roles='", to_string(*tensor.roles()), "'") : "",
                 ", dtype=", tensor.dtype(),
                 format ? message(", format='", to_string(*format), "'") : "",
                 device == "cpu" ? "" : message(", device='", device, "'"), ")");
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  return stream << to_string(tensor);
}

}  // namespace quorem
