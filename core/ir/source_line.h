#pragma once

#include <string>

namespace quorem::graph {

/// A location in the user's program. Locations are interned and never freed, so a pointer
/// identifies one. Null is an unknown location.
struct SourceLine {
  std::string file;
  int line = 0;
  std::string function = {};
  /// The line that called that function, if it was asked for.
  const SourceLine* caller = nullptr;
  auto operator<=>(const SourceLine&) const = default;
};

const SourceLine* intern_line(SourceLine line);

/// How a front end finds the line that is calling it. It may be called from any thread.
using Locator = const SourceLine* (*)(bool with_callers);
void set_locator(Locator locator);

/// The user's line that is running. Null if neither a front end nor a CallerScope knows it.
const SourceLine* current_line(bool with_callers = false);

/// Makes the line of a C++ program that called an op the current one. `file` is a literal. A call
/// from within Quorem changes nothing.
class CallerScope {
 public:
  CallerScope(const char* file, int line);
  ~CallerScope();
  CallerScope(const CallerScope&) = delete;
  CallerScope& operator=(const CallerScope&) = delete;

 private:
  bool is_set_ = false;
};

}  // namespace quorem::graph
