#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/products/labelled.h"
#include "core/tensor/operation_scope.h"
#include "quorem/errors.h"
#include "quorem/linear_algebra.h"

namespace quorem {
namespace {

using ops::Labelled;

// A letter's label is its distance from 'A'. The axes of `...` count down from the last label, so
// that they meet from the right, as in broadcasting.
constexpr int kLetterCount = 'z' - 'A' + 1;

/// The subscripts of one operand, or of the result.
struct Term {
  std::vector<int> letters;
  /// How many of the letters come before `...`.
  std::optional<int> ellipsis;

  std::vector<int> labels(int broadcast_count) const {
    std::vector<int> all = letters;
    const auto first = all.insert(all.begin() + ellipsis.value_or(0), broadcast_count, 0);
    std::iota(first, first + broadcast_count, ops::kLabelCount - broadcast_count);
    return all;
  }
};

std::string describe(int label) {
  if (label >= kLetterCount) return "an axis of '...'";
  return {'\'', static_cast<char>('A' + label), '\''};
}

class Einsum {
 public:
  explicit Einsum(std::string_view subscripts) : subscripts_(subscripts) {}

  Tensor apply(const std::vector<Tensor>& operands) {
    const size_t arrow = subscripts_.find("->");
    const std::string left(subscripts_.substr(0, arrow));
    const std::vector<absl::string_view> inputs = absl::StrSplit(left, ',');
    if (inputs.size() != operands.size()) {
      refuse("has subscripts for ", inputs.size(), " operands, but got ", operands.size());
    }
    std::vector<Labelled> factors;
    factors.reserve(operands.size());
    for (size_t k = 0; k < operands.size(); ++k) {
      factors.push_back(label(operands[k], parse({inputs[k].data(), inputs[k].size()}), k));
    }
    const Term output =
        arrow == std::string_view::npos ? implicit_output() : parse(subscripts_.substr(arrow + 2));
    check_output(output);
    return ops::sum_of_products("einsum", std::move(factors), output.labels(broadcast_count_));
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    throw ShapeError(message(ops::heading("einsum"), "'", subscripts_, "' ", parts...));
  }

  Term parse(std::string_view text) const {
    Term term;
    for (size_t k = 0; k < text.size(); ++k) {
      if (absl::ascii_isalpha(text[k])) {
        term.letters.push_back(text[k] - 'A');
      } else if (text.substr(k).starts_with("...") && !term.ellipsis) {
        term.ellipsis = static_cast<int>(term.letters.size());
        k += 2;
      } else if (text[k] != ' ') {
        refuse("has the subscripts '", text, "'; write letters, and at most one '...'");
      }
    }
    return term;
  }

  Labelled label(const Tensor& operand, const Term& term, size_t number) {
    const int spare = operand.ndim() - static_cast<int>(term.letters.size());
    if (spare < 0 || (spare > 0 && !term.ellipsis)) {
      refuse("names ", term.letters.size(), " axes of operand ", number, ", whose shape is ",
             operand.shape(), "; give a letter to each axis, or '...' to the rest");
    }
    broadcast_count_ = std::max(broadcast_count_, spare);
    Labelled factor{operand, term.labels(spare)};
    for (int axis = 0; axis < operand.ndim(); ++axis) {
      note_size(factor.labels[axis], operand.shape(axis), number);
    }
    while (take_diagonal(factor)) {
    }
    return factor;
  }

  void note_size(int label, const Size& size, size_t operand) {
    Size& known = sizes_.at(label);
    if (counts_.at(label)++ == 0 || known == 1) known = size;
    if (size != 1 && !graph::provably_equal(size, known)) {
      refuse("gives ", describe(label), " the size ", known, ", and in operand ", operand,
             " the size ", size, "; sizes must be equal or 1");
    }
  }

  /// Merges two axes that have one label, if there are any.
  bool take_diagonal(Labelled& factor) const {
    auto& [tensor, labels] = factor;
    for (int second = 1; second < tensor.ndim(); ++second) {
      const int label = labels[second];
      const auto first = static_cast<int>(std::ranges::find(labels, label) - labels.begin());
      if (first == second) continue;
      if (!graph::provably_equal(tensor.shape(first), tensor.shape(second))) {
        refuse("takes a diagonal by ", describe(label), " of the sizes ", tensor.shape(first),
               " and ", tensor.shape(second), "; they must be equal");
      }
      tensor = diagonal(tensor, 0, first, second);
      labels.erase(labels.begin() + second);
      labels.erase(labels.begin() + first);
      labels.push_back(label);
      return true;
    }
    return false;
  }

  Term implicit_output() const {
    Term output{.ellipsis = 0};
    for (int letter = 0; letter < kLetterCount; ++letter) {
      if (counts_.at(letter) == 1) output.letters.push_back(letter);
    }
    return output;
  }

  void check_output(const Term& output) const {
    if (broadcast_count_ > 0 && !output.ellipsis) {
      refuse("has no place for the axes of '...'; write '...' in the result too");
    }
    for (const int letter : output.letters) {
      if (counts_.at(letter) == 0)
        refuse("has ", describe(letter), " in the result, but in no operand");
      if (std::ranges::count(output.letters, letter) > 1) {
        refuse("has ", describe(letter), " twice in the result; name each axis once");
      }
    }
  }

  std::string_view subscripts_;
  /// By label.
  std::array<int, ops::kLabelCount> counts_{};
  std::array<Size, ops::kLabelCount> sizes_;
  int broadcast_count_ = 0;
};

}  // namespace

Tensor einsum(std::string_view subscripts, const std::vector<Tensor>& operands) {
  return Einsum(subscripts).apply(operands);
}

}  // namespace quorem
