#include "quorem/printing.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cmath>
#include <cstring>
#include <ostream>
#include <span>
#include <stdexcept>
#include <utility>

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

using codegen::Literal;

constexpr std::string_view kOpening = "Tensor(";
/// Of a tensor larger than this, or a quantised one, only the elements shown are computed.
constexpr int64_t kMostComputed = int64_t{1} << 24;
/// Magnitudes outside this range call for scientific notation.
constexpr double kSmallestFixed = 1e-4;
constexpr double kLargestFixed = 1e8;

/// Atomic one by one, since a lock would have to be ordered against forks.
struct {
  std::atomic<int64_t> precision = PrintOptions().precision;
  std::atomic<int64_t> threshold = PrintOptions().threshold;
  std::atomic<int64_t> edgeitems = PrintOptions().edgeitems;
  std::atomic<int64_t> linewidth = PrintOptions().linewidth;
  std::atomic<Notation> notation = PrintOptions().notation;
} print_options;

/// The shortest decimal that reads back as a finite float, as `d.ddd` times a power of ten.
struct Decimal {
  int fraction_digits;
  int exponent;
};

Decimal shortest_decimal(const Literal& element) {
  std::array<char, 32> text{};
  for (int digits = 0;; ++digits) {
    char* const end = std::to_chars(text.data(), text.data() + text.size(), element.to_double(),
                                    std::chars_format::scientific, digits)
                          .ptr;
    double read = 0;
    std::from_chars(text.data(), end, read);
    if (Literal::from_double(element.dtype, read) != element) continue;
    return {digits, std::stoi(std::string(std::find(text.data(), end, 'e') + 1, end))};
  }
}

/// The floats in one notation and with one number of decimals, so that their points line up.
std::vector<std::string> float_texts(std::span<const Literal> elements,
                                     const PrintOptions& options) {
  bool has_small = false;
  bool has_large = false;
  int64_t fixed_decimals = 1;
  int64_t scientific_decimals = 1;
  for (const Literal& element : elements) {
    const double magnitude = std::abs(element.to_double());
    if (magnitude == 0 || !std::isfinite(magnitude)) continue;
    const Decimal decimal = shortest_decimal(element);
    has_small =
        has_small || magnitude < Literal::from_double(element.dtype, kSmallestFixed).to_double();
    has_large = has_large || magnitude >= kLargestFixed;
    fixed_decimals = std::max<int64_t>(fixed_decimals, decimal.fraction_digits - decimal.exponent);
    scientific_decimals = std::max<int64_t>(scientific_decimals, decimal.fraction_digits);
  }
  const bool is_scientific = options.notation == Notation::Scientific ||
                             (has_large && options.notation != Notation::Fixed) ||
                             (has_small && options.notation == Notation::Automatic);
  const auto decimals = static_cast<int>(
      std::min(options.precision, is_scientific ? scientific_decimals : fixed_decimals));
  // The greatest float64 has 309 digits before the point.
  std::vector<char> text(decimals + 320);
  std::vector<std::string> texts;
  for (const Literal& element : elements) {
    const double value = element.to_double();
    const char* const end =
        std::to_chars(text.data(), text.data() + text.size(), value,
                      is_scientific ? std::chars_format::scientific : std::chars_format::fixed,
                      decimals)
            .ptr;
    texts.emplace_back(std::isnan(value) ? "nan" : std::string_view(text.data(), end));
  }
  return texts;
}

void align_right(std::vector<std::string>& texts) {
  size_t width = 0;
  for (const std::string& text : texts) width = std::max(width, text.size());
  for (std::string& text : texts) text.insert(0, width - text.size(), ' ');
}

/// The ends of each long axis, with one element between them to stand for the rest.
Tensor edges_of(Tensor x, int64_t edge) {
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const int64_t size = x.shape(axis).offset();
    if ((size - 1) / 2 <= edge) continue;
    x = primitives::concat(
        {primitives::narrow(x, axis, 0, edge + 1), primitives::narrow(x, axis, size - edge, size)},
        axis);
  }
  return x;
}

class Printer {
 public:
  explicit Printer(const Tensor& tensor)
      : abridged_(tensor.size() > options_.threshold),
        tensor_(abridged_ && (tensor.format() || tensor.size() > kMostComputed)
                    ? edges_of(tensor.unnamed(), options_.edgeitems)
                    : tensor),
        bytes_(tensor_.size() * itemsize(tensor_.dtype())) {
    tensor_.read(bytes_);
  }

  std::string run() && {
    collect(0, 0);
    texts_ = element_texts();
    print(0);
    return std::move(text_);
  }

 private:
  /// Calls `element` with each position that is shown along an axis, and `gap` for the rest.
  void for_each_shown(int axis, const auto& element, const auto& gap) const {
    const int64_t size = tensor_.shape(axis).offset();
    for (int64_t k = 0; k < size; ++k) {
      if (abridged_ && k == options_.edgeitems && size - k > k) {
        gap(k);
        k = size - k - 1;
      } else {
        element(k);
      }
    }
  }

  void collect(int axis, int64_t prefix) {
    if (axis == tensor_.ndim()) return shown_.push_back(prefix);
    const int64_t size = tensor_.shape(axis).offset();
    for_each_shown(axis, [&](int64_t k) { collect(axis + 1, prefix * size + k); }, [](int64_t) {});
  }

  /// Of the elements that are shown. Part 1 is a complex number's imaginary one.
  std::vector<Literal> parts(size_t part) const {
    const DType dtype = real_dtype(tensor_.dtype());
    const size_t width = itemsize(dtype);
    std::vector<Literal> found(shown_.size(), {.dtype = dtype});
    for (size_t k = 0; k < found.size(); ++k) {
      std::memcpy(&found[k].bits, &bytes_[shown_[k] * itemsize(tensor_.dtype()) + part * width],
                  width);
    }
    return found;
  }

  /// All of one width.
  std::vector<std::string> element_texts() const {
    std::vector<std::string> texts;
    if (is_floating(real_dtype(tensor_.dtype()))) {
      texts = float_texts(parts(0), options_);
    } else {
      for (const Literal& element : parts(0)) {
        const char* const truth = element.bits != 0 ? "True" : "False";
        texts.push_back(element.dtype == DType::Bool ? truth : to_string(element));
      }
    }
    align_right(texts);
    if (!is_complex(tensor_.dtype())) return texts;
    std::vector<std::string> imaginary = float_texts(parts(1), options_);
    for (std::string& text : imaginary) text = message(text.starts_with('-') ? "" : "+", text, "j");
    align_right(imaginary);
    for (size_t k = 0; k < texts.size(); ++k) texts[k] += imaginary[k];
    return texts;
  }

  void print(int axis) {
    if (axis == tensor_.ndim()) {
      text_ += texts_[printed_++];
      return;
    }
    text_ += '[';
    for_each_shown(
        axis,
        [&](int64_t k) {
          if (k > 0) separate(axis);
          print(axis + 1);
        },
        [&](int64_t k) {
          if (k > 0) separate(axis);
          text_ += "...";
        });
    text_ += ']';
  }

  void separate(int axis) {
    const int inner_axes = tensor_.ndim() - 1 - axis;
    text_ += ',';
    const size_t width = texts_.empty() ? 0 : texts_.front().size();
    if (inner_axes == 0 &&
        std::cmp_less_equal(text_.size() - line_start_ + width + 2, options_.linewidth)) {
      text_ += ' ';
      return;
    }
    text_ += inner_axes > 1 ? "\n\n" : "\n";
    line_start_ = text_.size();
    text_.append(kOpening.size() + axis + 1, ' ');
  }

  PrintOptions options_ = get_printoptions();
  bool abridged_;
  Tensor tensor_;
  std::vector<std::byte> bytes_;
  /// The row-major position of each element that is shown, and its text.
  std::vector<int64_t> shown_;
  std::vector<std::string> texts_;
  size_t printed_ = 0;
  std::string text_{kOpening};
  size_t line_start_ = 0;
};

}  // namespace

void set_printoptions(const PrintOptions& options) {
  if (std::min({options.precision, options.threshold, options.edgeitems, options.linewidth}) < 0) {
    throw std::invalid_argument(
        "set_printoptions: precision, threshold, edgeitems and linewidth must not be negative");
  }
  print_options.precision = options.precision;
  print_options.threshold = options.threshold;
  print_options.edgeitems = options.edgeitems;
  print_options.linewidth = options.linewidth;
  print_options.notation = options.notation;
}

PrintOptions get_printoptions() {
  return {print_options.precision, print_options.threshold, print_options.edgeitems,
          print_options.linewidth, print_options.notation};
}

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
