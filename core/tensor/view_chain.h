#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "core/runtime/graph/node.h"
#include "quorem/tensor.h"

namespace quorem::runtime {

/// The movements that lead from a source to a view.
struct ViewChain {
  struct Link {
    symbolic::Movement movement;
    /// With the roles that it had when it was next used.
    Tensor result;
    const graph::SourceLine* line;
    /// Null unless the movement pads.
    graph::NodePointer padding;
  };
  enum class Stop : uint8_t { AtNames, AtRoot };

  /// Without a source, it starts at the nearest ancestor that is not a view, was passed to
  /// `realize`, or if `stop` says so, is named. Throws std::invalid_argument if the source is no
  /// such ancestor.
  ViewChain(std::string_view operation, const Tensor& view, const std::optional<Tensor>& wanted,
            Stop stop = Stop::AtNames);

  std::vector<symbolic::Movement> movements() const;

  Tensor source;
  std::vector<Link> links;
};

}  // namespace quorem::runtime
