#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "python/bindings/bindings.h"

namespace quorem::python {

struct TensorGuard;

/// The guards of a `jit` trace, which check that the Python state it read is unchanged. Each
/// fetches one value from that of an earlier guard, and tests it. `quorem._jit.guards` writes them,
/// and explains the kinds.
class Guards {
 public:
  enum class Access : uint8_t {
    Argument,
    Constant,
    Item,
    Attribute,
    Names,
    Count,
    Slot,
    Cell,
    Call
  };
  enum class Test : uint8_t { Is, Refers, Equal, Digest, Type, Code, Same, Tensor };
  using Values = absl::InlinedVector<py::object, 8>;

  /// Borrows all that it keeps from `guards`, which must outlive it and stay unchanged.
  explicit Guards(py::handle guards);

  /// Whether every guard passes. Sets `values` to what each one fetched.
  bool hold(py::handle arguments, Values& values) const;
  /// Whether an object that they name is gone, or data that the trace embeds has been replaced.
  /// Runs no Python code.
  bool is_stale() const;

 private:
  struct Guard {
    int parent;
    Access access;
    py::handle key;
    Test test;
    py::handle expected;
    const TensorGuard* tensor;
  };

  bool passes(const Guard& guard, py::handle value, const Values& values) const;

  std::vector<Guard> guards_;
  mutable bool has_old_data_ = false;
};

}  // namespace quorem::python
