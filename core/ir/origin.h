#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/ir/source_line.h"

// Where in the user's program a node came from, for profiles and for errors that a run raises.

namespace quorem::graph {

/// Whether a node computes an op's value, or one of its derivatives.
enum class Pass : uint8_t { Primal, Tangent, Backward };

/// Origins are interned and never freed, so a pointer identifies one. Null is an unknown origin.
struct Origin {
  const SourceLine* line = nullptr;
  /// The op that the user called, or null.
  const char* operation = nullptr;
  /// The named scopes, outermost first and joined by `/`, or null.
  const std::string* scope = nullptr;
  Pass pass = Pass::Primal;
  /// Whether the user's code was given the value, as opposed to one inside an op.
  bool is_result = false;
  /// Whether it was made where `debug_nans` was turned off.
  bool is_exempt = false;
  auto operator<=>(const Origin&) const = default;
};

const Origin* intern(const Origin& origin);
/// The same origin, for a value that the user's code was given.
const Origin* as_result(const Origin* origin);
inline bool is_result(const Origin* origin) { return origin != nullptr && origin->is_result; }

/// `outer/inner`, interned. Either may be missing.
const std::string* join_scopes(const std::string* outer, std::string_view inner);

/// `model.py:12 in scope encoder/0`, or as much of that as is known.
std::string place_of(const Origin* origin);
/// `softmax`, or `the gradient of softmax`. `otherwise` stands for an op that has no name.
std::string operation_of(const Origin* origin, std::string_view otherwise);

/// What a thread's new nodes take their origins from, beside the running line.
struct OriginContext {
  /// The op that is running, or null.
  const char* operation = nullptr;
  /// If not null, the origin of every new node.
  const Origin* fixed = nullptr;
  const std::string* scope = nullptr;
  Pass pass = Pass::Primal;
  bool is_exempt = false;
};
OriginContext& origin_context();

/// The origin of a node that this thread makes now.
const Origin* current_origin();

/// Changes this thread's context for as long as it lives.
class OriginScope {
 public:
  explicit OriginScope(const OriginContext& context);
  /// For a front end's call of an op. `operation` lives as long as the process, or is null for a
  /// function that is no op.
  explicit OriginScope(const char* operation);
  /// For a transform that makes a node again. A null `origin` changes nothing.
  explicit OriginScope(const Origin* origin);
  /// For the derivative of a node.
  OriginScope(const Origin* origin, Pass pass);
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope() { context_ = outer_; }

 private:
  OriginContext& context_ = origin_context();
  OriginContext outer_ = context_;
};

/// While one of these exists, each new node notes its origin, with its line's callers. Otherwise
/// only views, gathers and scatters do, with the line alone.
class OriginRequest {
 public:
  OriginRequest();
  ~OriginRequest();
  OriginRequest(const OriginRequest&) = delete;
  OriginRequest& operator=(const OriginRequest&) = delete;

  static bool exists();
};

}  // namespace quorem::graph
