#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/ir/origin.h"
#include "core/ir/program.h"
#include "core/ir/sizes.h"
#include "quorem/tensor.h"

// Taint tracking for NaNs and infinities, element by element.
//
// A float tensor's *blame* is an int64 tensor of its shape. It is zero where the element is finite,
// or only passes on a NaN or an infinity of an input or a constant. Elsewhere it encodes the step
// that made it, and that step's element; an earlier one has a larger code. Blame moves as the
// values do, so what a `where` leaves out blames nobody.

namespace quorem::debugging {

struct Computation;

struct Value {
  Tensor tensor;
  /// How it is computed, if its blame has yet to be derived from that.
  std::shared_ptr<const Computation> computation;
  /// Otherwise its blame, unless that is all zero.
  std::optional<Tensor> blame;
  /// Whether the user's code was given it.
  bool is_result = false;
  /// Whether it has a NaN or an infinity, or else is inside an op that was given one.
  bool follows_non_finite = false;
  /// Whether it is computed from broadcasts alone, and so may be far larger than its sources.
  bool is_broadcast = false;
  /// The longest chain of steps to it from stored values.
  int depth = 0;

  bool is_blameless() const { return computation == nullptr && !blame; }
};

struct Computation {
  const graph::Step* step = nullptr;
  const graph::Origin* origin = nullptr;
  std::vector<Value> operands;
  /// The loops and branches around it, for people to read.
  std::string context;
};

/// Whether a step can give a NaN or an infinity that none of its operands has.
bool can_make_non_finite(const graph::Step& step);
/// Whether each element of the result comes from that same element of each operand.
bool is_pointwise(const graph::Primitive& primitive);

class Blamer {
 public:
  /// `sizes` must outlive it.
  Blamer(const graph::Bindings& sizes, bool blames_infinities)
      : sizes_(sizes), blames_infinities_(blames_infinities) {}

  /// The blame of `value` as a lazy tensor, or nothing if it is all zero.
  std::optional<Tensor> blame(const Value& value);

  /// The error's text, for a result with `origin` whose blame is not all zero.
  std::string explain(const Tensor& blame, const graph::Origin* origin) const;

 private:
  /// A step that a code may name.
  struct Suspect {
    Computation computation;
    Tensor result;
  };
  using Memo = absl::flat_hash_map<const Computation*, std::optional<Tensor>>;

  std::optional<Tensor> derive(const Value& value, Memo& memo);
  /// Makes the step a suspect, and returns the code of each of its elements.
  Tensor accuse(const Value& value);
  std::string describe(const Suspect& suspect, const std::vector<int64_t>& element) const;

  const graph::Bindings& sizes_;
  bool blames_infinities_;
  std::vector<Suspect> suspects_;
};

}  // namespace quorem::debugging
