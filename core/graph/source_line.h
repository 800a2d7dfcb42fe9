#pragma once

#include <string>
#include <string_view>

namespace quorem::graph {

/// A place in the user's program. Each is kept once and for ever, so a pointer stands for it, and
/// null for a place that is unknown.
struct SourceLine {
  std::string file;
  int line = 0;
  auto operator<=>(const SourceLine&) const = default;
};

const SourceLine* intern_line(std::string_view file, int line);

/// How a front end finds the line that is calling it. It may be called from any thread.
using Locator = const SourceLine* (*)();
void set_locator(Locator locator);

/// Null if no front end can tell, as in a C++ program.
const SourceLine* current_line();

/// While one of these exists, each new node notes the line that made it.
class LineRequest {
 public:
  LineRequest();
  ~LineRequest();
  LineRequest(const LineRequest&) = delete;
  LineRequest& operator=(const LineRequest&) = delete;

  static bool exists();
};

}  // namespace quorem::graph
