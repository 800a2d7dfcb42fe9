#pragma once

#include <string>
#include <string_view>

// An error names the op that the user called, and not one that it is composed of.

namespace quorem::ops {

/// Declared first in a composite op. While it lives, errors on this thread name the outermost one.
class OperationScope {
 public:
  /// `name` must outlive it.
  explicit OperationScope(std::string_view name);
  OperationScope(const OperationScope&) = delete;
  OperationScope& operator=(const OperationScope&) = delete;
  ~OperationScope();

 private:
  bool is_outermost_;
};

/// The name of the outermost scope, or else `operation`.
std::string_view called_operation(std::string_view operation);

/// What an error starts with: that name, if there is one, and a colon.
std::string heading(std::string_view operation);

}  // namespace quorem::ops
