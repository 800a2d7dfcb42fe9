#pragma once

#include <string>
#include <string_view>

namespace quorem::graph {

/// A location in the user's program. Locations are interned and never freed, so a pointer
/// identifies one. Null is an unknown location.
struct SourceLine {
  std::string file;
  int line = 0;
  auto operator<=>(const SourceLine&) const = default;
};

const SourceLine* intern_line(std::string_view file, int line);

/// How a front end finds the line that is calling it. It may be called from any thread.
using Locator = const SourceLine* (*)();
void set_locator(Locator locator);

/// The user's line that is running. Null if neither a front end nor a CallerScope knows it.
const SourceLine* current_line();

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

/// While one of these exists, each new node notes the line that made it. Views always do.
class LineRequest {
 public:
  LineRequest();
  ~LineRequest();
  LineRequest(const LineRequest&) = delete;
  LineRequest& operator=(const LineRequest&) = delete;

  static bool exists();
};

}  // namespace quorem::graph
