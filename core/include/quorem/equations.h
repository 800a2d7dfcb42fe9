#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "quorem/tensor.h"

namespace quorem {

/// The tensor that a coordinate equation defines: `c[i, j] = sum[k](a[i, k] * b[k, j])`.
/// Several statements, separated by `;`, may define tensors piece by piece and by recurrences. The
/// result is then the tensor of the last.
///
/// `arguments` gives its tensors, sizes and numbers, and the ranges that cannot be inferred. Throws
/// RoleError for malformed text or roles that disagree, and ShapeError for sizes that do not fit.
Tensor let(std::string_view text, const std::vector<std::pair<std::string, Operand>>& arguments,
           Caller caller = {});

/// How a view reads its source.
struct Explanation {
  struct Step {
    /// As a call: `permute(0, 2, 1, 3)`.
    std::string movement;
    /// Of its result.
    Shape shape;
    std::vector<std::string> names;
    /// Empty where it is not known.
    std::string file;
    int line = 0;
  };

  Tensor source;
  /// `let` makes the view of this, given the source as `x`.
  std::string equation;
  std::vector<Step> steps;
  /// The source's coordinates and its address for the view's element `i0`, `i1`, ...
  std::string element;
};

/// Runs nothing. The source is found as by `index_map`.
Explanation explain(const Tensor& view, const std::optional<Tensor>& source = {});
/// The equation, a line for each step, and then the element that is read.
std::string to_string(const Explanation& explanation);

/// Whether two views read the same elements.
struct MapComparison {
  enum class Method : uint8_t { Shapes, NormalForms, Enumeration, Prover };

  /// Nothing if no method could tell.
  std::optional<bool> same;
  /// The last that was tried.
  Method method = Method::Shapes;
  /// An element at which views of one shape differ, and the value there of each Dim.
  std::optional<std::vector<int64_t>> witness;
  NamedSizes sizes;

  /// Throws std::runtime_error if it is undecided.
  explicit operator bool() const;
};

/// Padding counts as one element, whatever its value. Runs nothing, and gives Z3 up to `seconds`.
/// Throws std::invalid_argument unless both are views of one tensor.
MapComparison same_map(const Tensor& first, const Tensor& second, double seconds = 10);

}  // namespace quorem
