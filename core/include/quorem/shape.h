#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "quorem/symbolic/movement.h"

namespace quorem {

/// An integer, or an expression over Dims. Integers convert to it.
using Size = symbolic::Index;
using Shape = std::vector<Size>;
/// Two sizes for each axis: a start and a stop, or the elements before and after.
using SizePairs = std::vector<std::pair<Size, Size>>;
/// The sizes of some roles: `{{"h", 8}}`.
using NamedSizes = std::vector<std::pair<std::string, Size>>;

/// A size that is known only to lie from `lower` to `upper`, both included. See `jit`.
class Dim : public Size {
 public:
  /// Throws ShapeError unless `name` is an identifier and `0 <= lower <= upper`.
  Dim(std::string_view name, int64_t lower, int64_t upper);
};

/// One axis, a list of them, or by default all. Negative ones count from the end. A reduction
/// also takes roles: `"h d"`.
class Axes {
 public:
  Axes() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  Axes(int axis) : list_(std::vector<int>{axis}) {}
  Axes(std::initializer_list<int> axes) : list_(axes) {}
  Axes(std::vector<int> axes) : list_(std::move(axes)) {}
  Axes(const char* roles) : Axes({}, roles) {}
  Axes(std::string roles) : Axes({}, std::move(roles)) {}
  // NOLINTEND(google-explicit-constructor)
  /// `sum(x, true)` would sum axis 1.
  template <std::same_as<bool> Flag>
  Axes(Flag) = delete;
  Axes(std::vector<int> axes, std::string roles)
      : list_(std::move(axes)), roles_(std::move(roles)) {}

  // For Quorem's own layers.
  /// Nothing stands for all. Throws RoleError if there are roles.
  const std::optional<std::vector<int>>& list() const;
  const std::optional<std::string>& roles() const { return roles_; }
  /// Those that are given beside the roles.
  Axes without_roles() const { return list_ ? Axes(*list_) : Axes(); }

 private:
  std::optional<std::vector<int>> list_;
  std::optional<std::string> roles_;
};

}  // namespace quorem
