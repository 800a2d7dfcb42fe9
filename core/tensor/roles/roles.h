#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/source_line.h"
#include "quorem/errors.h"
#include "quorem/tensor.h"

namespace quorem::roles {

struct Origin;

/// One digit of an axis's coordinate. It holds `role // stride % size`, of a role that has `whole`
/// values: all of the role, or a fragment.
///
/// A reshape across roles first fuses them into one role, a cut, and then splits that as it would
/// any other. So a cut is undone exactly when its fragments rejoin.
struct Factor {
  /// Empty if it is unknown.
  std::string name;
  Size size;
  Size stride = 1;
  Size whole = size;
  /// Tells apart the fragments of a role that a tensor has twice.
  int instance = 0;
  /// What a cut was fused from. Null once it cannot be undone.
  std::shared_ptr<const std::vector<Factor>> parts;
  /// On the last factor of an axis that was sliced or padded, where the axis came from. It is no
  /// part of what the roles claim.
  std::shared_ptr<const Origin> origin;

  bool is_known() const { return !name.empty(); }
  bool is_fragment() const { return size != whole; }
  bool is_cut() const { return name.ends_with(')'); }
};

/// Slowest first.
using Factors = std::vector<Factor>;

/// The last few lines that gave an axis its roles or its place, the latest first.
class History {
 public:
  /// Notes the line that is running. `verb` is a literal: "packed".
  void record(const char* verb);
  /// `packed at model.py:41, named at model.py:38`, or nothing.
  std::string text() const;

 private:
  struct Event {
    const char* verb = nullptr;
    const graph::SourceLine* line = nullptr;
  };
  std::array<Event, 4> events_;
};

struct Axis {
  /// At least one, and their sizes multiply to the axis's.
  Factors factors;
  History history;
};

/// Held by a Tensor beside its node, and so no part of any program. Null when nothing is known.
struct Roles {
  std::vector<Axis> axes;
  /// The user stated them, so that the tensor is where an index map ends.
  bool declared = false;
};
using RolesPointer = std::shared_ptr<const Roles>;

// Factors.

/// `dividend / divisor`, if that is certain to be whole.
std::optional<Size> quotient(const Size& dividend, const Size& divisor);
Size size_of(std::span<const Factor> factors);
bool any_known(const Factors& factors);
/// Whether both claim the same roles. Factors of size 1 claim nothing.
bool same(const Factors& first, const Factors& second);

/// Removes the slowest `size` values of `factor`, and returns them.
Factor split_off(Factor& factor, const Size& size);
/// Merges neighbours that are unknown or are successive fragments, and undoes each cut that is
/// whole.
Factors rejoin(const Factors& factors);
/// The one role that `factors` make together.
Factor fuse(Factors factors);
/// A cut of `size` values that only remembers which roles went into it.
Factor scramble(const Factors& factors, const Size& size);
/// Whether any is such a cut, or was fused from one.
bool is_scrambled(const Factors& factors);

// Axes.

Axis unknown_axis(const Size& size);
/// The axes of `x`, which are all unknown if it has no roles.
std::vector<Axis> axes_of(const Tensor& x);
RolesPointer make_roles(std::vector<Axis> axes, bool declared = false);
Tensor with_roles(const Tensor& x, std::vector<Axis> axes, bool declared = false);
/// Without the roles of one axis.
Tensor forget(const Tensor& x, int axis);
bool same(const RolesPointer& first, const RolesPointer& second);

/// What two axes of one size say together. Nothing if they disagree.
std::optional<Axis> unify(const Axis& first, const Axis& second);
/// `add: axis 0: expected (b:2 g:2), got (g:2 b:2), packed at model.py:41`, and what to do.
std::string conflict(std::string_view place, const Axis& expected, const Axis& got);

// Text.

/// `h`, `_`, or `(h d)`; with sizes, `(h:8 d:64)`. A fragment is its digit: `m//64`, `m%64`.
std::string to_string(const Factors& factors, bool with_sizes);
/// The axes, with sizes: `b:2 t:5 (h:8 d:64)`.
std::string to_string(const Roles& roles);
/// For the end of a ShapeError's message. Empty if none has roles.
std::string note(const std::vector<Tensor>& tensors);
/// Returns `check()`, and adds the note to a ShapeError that it throws. A tensor may be null.
template <class Check>
auto noting(std::initializer_list<const Tensor*> tensors, const Check& check) try {
  return check();
} catch (const ShapeError& error) {
  std::vector<Tensor> given;
  for (const Tensor* tensor : tensors) {
    if (tensor != nullptr) given.push_back(*tensor);
  }
  throw ShapeError(error.what() + note(given));
}

}  // namespace quorem::roles
